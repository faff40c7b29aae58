import numpy as np
import pytest

from movielens_assets.episodes.stored import split_episodes
from movielens_assets.months import month_end
from movielens_assets.observations.layout import Layout
from movielens_assets.observations.steps import Steps
from movielens_assets.policies.options import PolicyError
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, write_log
from movielens_assets_tests.policies.making import holdout_of, scores_of

FEBRUARY = JANUARY_2001 + 31 * DAY
MOVIES = [(1, "A", "Action"), (2, "B", "Drama"), (3, "C", "Drama"), (4, "D", "Action")]


def held_out(dataset):
    return [episode for table in holdout_of(dataset).tables() for episode in split_episodes(table)]


@pytest.mark.parametrize("keys", [{}, {"session_gap_minutes": 60 * 24 * 40, "history_length": 3}])
def test_is_the_rest_of_the_whole_logs_episodes_in_the_snapshots_codes(tmp_path, keys):
    snapshot = build_plain(tmp_path, "demo", "2023-10", bucket_rows=12_000, **keys)
    whole = build_plain(tmp_path, "demo", bucket_rows=12_000, **keys)
    holdout, known = holdout_of(snapshot), snapshot.action_space.n

    expected = {name: [] for name in ("actions", "rewards", "rated", *snapshot.observation_space)}
    rated = {}
    for episode in whole:
        later, earlier = episode.timestamps >= month_end("2023-10"), rated.setdefault(episode.user_id, [])
        actions = np.where(episode.actions < known, episode.actions, 0)
        columns = {name: values[:-1] for name, values in whole.observations(episode).items()}
        columns["recent_actions"] = np.where(columns["recent_actions"] < known, columns["recent_actions"], 0)
        for name, values in (columns | {"actions": actions, "rewards": episode.rewards}).items():
            expected[name] += values[later].tolist()
        expected["rated"] += [sorted({*earlier, *actions[:t]}) for t in np.flatnonzero(later)]
        earlier += actions.tolist()

    found = {name: [] for name in expected}
    for steps in map(Steps.of, holdout.tables()):
        rows = steps.rows
        columns = Layout.of(snapshot).observe(steps, rows)
        for name, values in (
            columns | {"actions": steps.actions[rows], "rewards": steps.rewards[rows]}
        ).items():
            found[name] += values.tolist()
        found["rated"] += [np.flatnonzero(row).tolist() for row in steps.rated_before(rows, known)]
    assert found == expected
    assert holdout.steps == whole.steps - snapshot.steps
    assert holdout.manifest.unseen_steps == expected["actions"].count(0) > 0
    assert holdout.manifest.new_users == whole.manifest.users - snapshot.manifest.users


def test_later_ratings_use_the_snapshots_scale_and_escape_its_minimums(tmp_path):
    ratings = [(1, 1, 2, JANUARY_2001), (1, 2, 4, FEBRUARY - 1), (1, 3, 5, FEBRUARY), (2, 1, 1, FEBRUARY)]
    source = write_log(tmp_path / "log", ratings, MOVIES)
    known, new = held_out(build_plain(tmp_path / "store", source, "2001-01", min_user_ratings=2))

    assert (known.movie_ids.tolist(), known.actions.tolist(), known.rewards.tolist()) == ([3], [0], [1.5])
    np.testing.assert_allclose(known.obs, [[1 / 2, 1 / 2], [1 / 3, 2 / 3]])
    assert (new.actions.tolist(), new.rewards.tolist(), new.obs.tolist()) == ([1], [-0.5], [[0, 0], [1, 0]])


def test_a_state_does_not_depend_on_its_own_step(tmp_path):
    states = []
    for movie, stars in [(3, 1), (4, 5)]:
        ratings = [(1, 1, 2, JANUARY_2001), (1, 2, 4, FEBRUARY), (1, movie, stars, FEBRUARY + 1)]
        dataset = build_plain(tmp_path / f"{movie}", write_log(tmp_path / "log", ratings, MOVIES), "2001-01")
        (steps,) = map(Steps.of, holdout_of(dataset).tables())
        states.append(dataset.preprocessor.transform_batch(Layout.of(dataset).observe(steps, steps.rows)))
    np.testing.assert_array_equal(*states)


@pytest.mark.parametrize(
    ("counts", "advice"),
    [([5, 13, 1, 1], r"split is 2001-02 \(90%.*--as-of 2001-02"), ([3], "All ratings are from")],
)
def test_with_nothing_after_it_names_the_month_for_a_split(tmp_path, counts, advice):
    ratings = [
        (user, 1, 3, JANUARY_2001 + month * 31 * DAY) for month, n in enumerate(counts) for user in range(n)
    ]
    dataset = build_plain(tmp_path / "store", write_log(tmp_path / "log", ratings))
    with pytest.raises(PolicyError, match=advice):
        scores_of(dataset)
