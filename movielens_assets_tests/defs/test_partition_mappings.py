"""A user's asset gets the partitions that its mapping names, also in the same run as its upstream."""

import dagster as dg
import pytest

from movielens_assets import EpisodeDataset, load_episodes
from movielens_assets.cluster import ensure_ray
from movielens_assets.definitions import build_definitions
from movielens_assets.encoders import MovieEncoder
from movielens_assets_tests.building import DAY, JANUARY_2001, QUIET, write_log

pytestmark = pytest.mark.slow
PREVIOUS = dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)
LAST_TWO = dg.TimeWindowPartitionMapping(start_offset=-1)


def test_the_previous_partition_and_several(tmp_path):
    ensure_ray()
    log = write_log(tmp_path / "log", [(1, 7, 4, JANUARY_2001), (1, 8, 3, JANUARY_2001 + 40 * DAY)])
    ours = build_definitions(log, tmp_path / "store", first_month="2001-01")
    snapshots, seen = ours.resolve_assets_def("episodes").partitions_def, {}

    def mapped(mapping):
        return {
            "encoder": dg.AssetIn("movie_encoder", partition_mapping=mapping),
            "built": dg.AssetIn("episodes", partition_mapping=mapping),
        }

    @dg.asset(partitions_def=snapshots, ins=mapped(PREVIOUS))
    def previous(context, encoder: MovieEncoder | None, built: EpisodeDataset | None) -> None:
        seen["previous", context.partition_key] = encoder and (encoder.movie_ids, built.as_of)

    @dg.asset(partitions_def=snapshots, ins=mapped(LAST_TWO))
    def several(context, encoder, built: dict[str, EpisodeDataset]) -> None:
        seen["several", context.partition_key] = encoder, {key: each.steps for key, each in built.items()}

    for period in ("2001-01", "2001-02"):
        selection = dg.AssetSelection.assets(previous, several).upstream()
        assets = [*ours.assets, previous, several]
        dg.materialize(assets, QUIET, resources=ours.resources, selection=selection, partition_key=period)

    encoders = {
        key: load_episodes(tmp_path / "store", key).encoders.movie_encoder for key in ("2001-01", "2001-02")
    }
    assert seen == {
        ("previous", "2001-01"): None,
        ("previous", "2001-02"): ([7], "2001-01"),
        ("several", "2001-01"): (encoders["2001-01"], {"2001-01": 1}),
        ("several", "2001-02"): (encoders, {"2001-01": 1, "2001-02": 2}),
    }
