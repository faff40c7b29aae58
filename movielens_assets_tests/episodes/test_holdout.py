import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from movielens_assets import evaluate
from movielens_assets.common.errors import PolicyError, StoreError
from movielens_assets.common.periods import period_end
from movielens_assets.dataset import EpisodeDataset
from movielens_assets_tests.building import DAY, JANUARY_2001, as_lists, build_plain, write_log
from movielens_assets_tests.evaluation.plain import tangled_ratings, write_tangled

FEBRUARY = JANUARY_2001 + 31 * DAY
MOVIES = [(1, "A", "Action"), (2, "B", "Drama"), (3, "C", "Drama"), (4, "D", "Action")]


@pytest.mark.parametrize(
    ("until", "keys"), [(None, {}), ("2001-02", {"session_gap_minutes": 60 * 24 * 10, "history_length": 3})]
)
def test_is_the_rest_of_the_later_episodes_in_the_snapshots_codes(tmp_path, until, keys):
    source = write_tangled(tmp_path / "log", tangled_ratings())
    snapshot, whole = (
        build_plain(tmp_path / "store", source, month, 300, **keys) for month in ("2001-01", until)
    )
    holdout, known = snapshot.holdout(until), snapshot.action_space.n
    going_on = [episode for episode in whole if episode.timestamps[-1] >= period_end("2001-01")]

    for found, episode in zip(holdout, going_on, strict=True):
        first = np.searchsorted(episode.timestamps, period_end("2001-01"))
        expected = {name: value[first:] if np.ndim(value) else value for name, value in vars(episode).items()}
        expected["actions"] = np.where(expected["actions"] < known, expected["actions"], 0)
        np.testing.assert_equal(vars(found), expected)
        observed = {name: values[first:] for name, values in whole.observations(episode).items()}
        observed["recent_actions"] *= observed["recent_actions"] < known
        np.testing.assert_equal(holdout.observations(found), observed)
    frame = holdout.to_pandas()
    assert len(holdout) == len(going_on)
    assert holdout.steps == len(frame) == whole.steps - snapshot.steps
    assert holdout.holdout_counts.unseen_steps == (frame.action == 0).sum() > 0
    assert holdout.holdout_counts.new_users == whole.manifest.users - snapshot.manifest.users > 0
    joined, counts = as_lists(holdout), holdout.holdout_counts
    histories = pa.concat_tables(holdout.history_tables())
    assert as_lists(holdout.of_user(holdout[-1].user_id))[-1] == joined[-1]

    assert pq.read_schema(holdout.files[0]) == pq.read_schema(snapshot.files[0])
    assert len(pd.read_parquet(holdout.folder)) == len(holdout)
    # A stored holdout is read from its own files, so it needs no rating.
    for sorted_run in tmp_path.glob("store/assets/rating_runs/*/*.arrows"):
        sorted_run.unlink()
    stored = EpisodeDataset.open(snapshot.store, "holdout_episodes", holdout.version)
    assert (as_lists(stored), as_lists([stored[-1]]), stored.holdout_counts) == (joined, joined[-1:], counts)
    assert pa.concat_tables(stored.history_tables()) == histories


def test_a_stored_one_keeps_its_histories_when_later_ratings_shift_the_buckets(tmp_path):
    def last_observations(ratings):
        log = write_log(tmp_path / "log", ratings, MOVIES)
        holdout = build_plain(tmp_path / "store", log, "2001-01", bucket_rows=4).holdout("2001-02")
        holdout.save(holdout.store, "holdout_episodes")
        return holdout.observations(holdout[-1])

    ratings = [(user, n + 1, 3, time) for user in range(6) for n, time in enumerate((JANUARY_2001, FEBRUARY))]
    later = [(user, movie, 3, FEBRUARY + 40 * DAY) for user in range(6) for movie in (3, 4)]
    np.testing.assert_equal(last_observations(ratings), last_observations(ratings + later))


def test_a_stored_one_is_refused_once_the_ratings_go_on(tmp_path):
    ratings = [(1, 1, 2, JANUARY_2001), (1, 2, 4, FEBRUARY)]
    first = build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings), "2001-01").holdout()
    first.save(first.store, "holdout_episodes")
    build_plain(tmp_path / "store", write_log(tmp_path / "log", [*ratings, (1, 3, 4, FEBRUARY + 1)]))
    with pytest.raises(StoreError, match="older than the ratings"):
        EpisodeDataset.open(first.store, "holdout_episodes", first.version)


def test_later_ratings_use_the_snapshots_scale_and_escape_its_minimums(tmp_path):
    ratings = [(1, 1, 2, JANUARY_2001), (1, 2, 4, FEBRUARY - 1), (1, 3, 5, FEBRUARY), (2, 1, 1, FEBRUARY)]
    source = write_log(tmp_path / "log", ratings, MOVIES)
    known, new = build_plain(tmp_path / "store", source, "2001-01", min_user_ratings=2).holdout()

    assert (known.movie_ids.tolist(), known.actions.tolist(), known.rewards.tolist()) == ([3], [0], [1.5])
    np.testing.assert_allclose(known.obs, [[1 / 2, 1 / 2], [1 / 3, 2 / 3]])
    assert (new.actions.tolist(), new.rewards.tolist(), new.obs.tolist()) == ([1], [-0.5], [[0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("counts", "advice"),
    [([5, 13, 1, 1], r"split is 2001-02 \(90%"), ([3], "All ratings are from")],
)
def test_with_nothing_after_it_names_the_month_for_a_split(tmp_path, counts, advice):
    ratings = [
        (user, 1, 3, JANUARY_2001 + month * 31 * DAY) for month, n in enumerate(counts) for user in range(n)
    ]
    dataset = build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings))
    with pytest.raises(PolicyError, match=advice):
        evaluate(dataset)
    assert list(dataset.holdout()) == []
    pd.testing.assert_frame_equal(dataset.holdout().to_pandas(), dataset.to_pandas().head(0))
