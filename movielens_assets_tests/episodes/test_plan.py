import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import StoreError
from movielens_assets.episodes.part import write_part
from movielens_assets.episodes.plan import EpisodePlan
from movielens_assets_tests.building import build_plain, plan_for


def test_building_the_plan_processes_no_rows(tmp_path):
    made = plan_for(tmp_path, "demo", "2023-12")
    for run in tmp_path.glob("assets/rating_runs/*/run-*"):
        run.unlink()
    plan = EpisodePlan(made.users, made.movies, made.context, made.ratings, made.recipe)
    assert plan.version == made.version
    context, buckets = plan.tasks()
    with pytest.raises(StoreError, match=r"run-00000.* is missing"):
        write_part(context, buckets[0])


@pytest.mark.parametrize("fault", ["lost part", "time backwards"])
def test_parts_that_dont_add_up_are_not_published(tmp_path, fault):
    plan = plan_for(tmp_path, "demo", "2023-12", bucket_rows=20_000)
    context, buckets = plan.tasks()
    first, second = (write_part(context, bucket) for bucket in buckets)
    second = (
        None if fault == "lost part" else replace(second, counts=second.counts + Counter(steps_backwards=1))
    )
    with pytest.raises(StoreError, match="Nothing was published"):
        plan.manifest([first, second])


def test_only_keys_that_matter_change_the_version(tmp_path):
    def version(**keys):
        return build_plain(tmp_path, "demo", **keys).version

    assert version(unknown_ids="keep") == version(rating_range=[1, 5]) == version()
    assert version(ties="file", seed=1) == version(ties="file")
    changes = [
        {},
        {"seed": 1},
        {"ties": "file"},
        {"same_time": "visible"},
        {"ties": "movie_id"},
        {"history_length": 9},
        {"ending": "terminated"},
        {"observation": "candidate"},
        {"min_user_ratings": 30},
        {"min_movie_ratings": 30},
        {"session_gap_minutes": 5},
        {"rating_range": [0, 5]},
    ]
    assert len({version(**keys) for keys in changes}) == len(changes)


def test_snapshots_and_versions_open_by_name(tmp_path):
    old = build_plain(tmp_path, "demo", "2023-03")
    new = build_plain(tmp_path, "demo", "2023-03", seed=1)
    latest = build_plain(tmp_path, "demo")
    assert load_episodes(tmp_path).version == latest.version
    assert load_episodes(tmp_path, "2023-03").version == new.version
    assert load_episodes(tmp_path, version=old.version[:8]).recipe.seed == 0
    assert "synthetic" in repr(latest)
    for options, message in [
        ({"as_of": "2023-02"}, "2023-03, 2023-12"),
        ({"version": "xyz"}, "no version 'xyz'"),
    ]:
        with pytest.raises(StoreError, match=message):
            load_episodes(tmp_path, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "program",
    [
        "import movielens_assets as m; d = m.load_episodes(sys.argv[1]); list(d); d.encoders.versions; "
        "d.encoders.movie_encoder.decode([1])",
        "import movielens_assets.episodes.part",
        "from movielens_assets.cli.main import main; main(['--help'], standalone_mode=False)",
    ],
)
def test_reader_workers_and_help_import_nothing_heavy(tmp_path, program):
    build_plain(tmp_path, "demo")
    program = f"import sys; {program}; print('heavy:', {{'dagster', 'ray', 'pandas'}} & set(sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith("heavy: set()\n")
