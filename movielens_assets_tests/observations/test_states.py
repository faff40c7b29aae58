"""One definition of a state: stored, in a batch, in the holdout, stepped forward, and served."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from movielens_assets.common.errors import StoreError
from movielens_assets.observations.batch import Batch
from movielens_assets_tests.building import build_plain
from movielens_assets_tests.evaluation.plain import FEBRUARY, plain_steps, tangled_ratings, write_tangled

RECIPES = {
    "default": {},
    "visible": {"same_time": "visible", "history_length": 3},
    "sessions": {"session_gap_minutes": 30, "history_length": 200},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_tangled(tmp_path_factory.mktemp("log"), tangled_ratings())


@pytest.fixture(scope="module", params=RECIPES)
def episodes(request, source, tmp_path_factory):
    return build_plain(
        tmp_path_factory.mktemp("states"),
        source,
        bucket_rows=300,
        repeats="exclude",
        **RECIPES[request.param],
    )


def rows_of(batch):
    """All that a policy can read, for each row."""
    views = [batch.flat, batch.histories, batch.history_rewards, batch.allowed, batch.new_visit]
    views += [batch.observations[name] for name in sorted(batch.observations)]
    return [[np.asarray(view[row]).tolist() for view in views] for row in range(len(batch))]


def all_states(episodes):
    return Batch.concatenate(
        [episodes.state_space.before(steps, steps.rows) for steps in episodes.histories()]
    )


def test_a_batch_holds_what_was_known_before_each_step(episodes):
    batch, encoder = all_states(episodes), episodes.encoders.movie_encoder
    steps = list(plain_steps(episodes, hidden=episodes.recipe.same_time == "hidden"))
    codes = np.arange(batch.action_count)

    assert batch.user_ids.tolist() == [step.user for step in steps]
    assert batch.new_visit.tolist() == [step.new_visit for step in steps]
    assert [encoder.decode(known).tolist() for known in batch.histories] == [step.known for step in steps]
    allowed = [(codes > 0) & ~np.isin(encoder.decode(codes), step.known) for step in steps]
    np.testing.assert_array_equal(batch.allowed, allowed)
    np.testing.assert_array_equal(batch.allows(codes[None]), allowed)


def test_a_batch_equals_the_stored_states(episodes):
    batch, stored = all_states(episodes), np.concatenate([episode.obs[:-1] for episode in episodes])
    own = [episodes.observations(episode) for episode in episodes]
    for name, values in batch.space.layout.parts_of_stored(stored, episodes.observation_names).items():
        np.testing.assert_array_equal(batch.observations[name], values)
    for name, values in batch.observations.items():
        np.testing.assert_array_equal(values, np.concatenate([each[name][:-1] for each in own]))
    np.testing.assert_array_equal(
        np.concatenate([each["genres"] for each in own]),
        np.concatenate([episode.obs[:, 4:] for episode in episodes]),
    )


def test_single_steps_replay_the_log(episodes):
    space, steps = episodes.state_space, next(episodes.histories())
    rows, times = np.flatnonzero(steps.new_visit), np.append(steps.timestamps, -1)
    state, goes_on, compared = space.before(steps, rows), np.ones(len(rows), bool), 0
    while (goes_on := goes_on & np.isin(rows + 1, np.flatnonzero(~steps.new_visit))).any():
        same_time = times[rows + 1] == times[rows]
        state = state.then(steps.actions[rows], steps.ratings[rows], taken=goes_on, same_time=same_time)
        rows = rows + goes_on
        assert rows_of(state) == rows_of(space.before(steps, rows))
        compared += goes_on.sum()
    assert compared > 30


def test_serving_starts_from_the_final_state(episodes):
    last = {episode.user_id: episode for episode in episodes}
    users = list(last)[::-3]
    served = episodes.states(users)
    for name, values in served.observations.items():
        np.testing.assert_array_equal(values, [episodes.observations(last[user])[name][-1] for user in users])

    wholes = [episodes.of_user(user) for user in users]
    columns = (
        [np.concatenate([getattr(each, name) for each in whole]) for whole in wholes]
        for name in ("actions", "ratings")
    )
    strangers = episodes.state_space.of_histories(*columns, served.profiles)
    assert rows_of(strangers) == rows_of(replace(served, episode_start=served.start))
    assert episodes.states("12").user_ids.tolist() == [12]
    assert rows_of(served[1]) == rows_of(served)[1:2]
    assert episodes.states().user_ids.tolist() == list(last)
    with pytest.raises(StoreError, match="User 77, 78 has no episode"):
        episodes.states([users[0], 77, 78])


def test_histories_longer_than_the_catalogue_have_the_same_mask(episodes):
    space = episodes.state_space
    batch = space.of_histories([[2, 3] * 200, [4] * 100], [[5] * 400, [5] * 100])
    assert [np.flatnonzero(~row).tolist() for row in batch.allowed] == [[0, 2, 3], [0, 4]]


@pytest.fixture(scope="module")
def january(source, tmp_path_factory):
    return build_plain(tmp_path_factory.mktemp("january"), source, "2001-01", repeats="exclude")


@pytest.mark.parametrize("seed", range(5))
def test_no_rating_at_or_after_a_steps_time_changes_its_row_or_any_fit(january, tmp_path, seed):
    """Each user's ratings from a time of their own on are redrawn, dropped and added to."""
    random, ratings = np.random.default_rng(seed), tangled_ratings()
    cuts = ratings[ratings.timestamp >= FEBRUARY].groupby("user_id").sample(random_state=seed)
    cut_of_user = cuts.set_index("user_id").timestamp
    is_later = ratings.timestamp >= ratings.user_id.map(cut_of_user)
    later = ratings[is_later].sample(frac=1.5, replace=True, random_state=seed)
    later = pd.concat([cuts, later.assign(timestamp=later.timestamp + random.choice([0, 0, 7], len(later)))])
    later = later.assign(
        movie_id=random.integers(1, 61, len(later)), rating=random.integers(1, 6, len(later))
    )
    changed = pd.concat([ratings[~is_later], later]).drop_duplicates(["user_id", "movie_id", "timestamp"])
    other = build_plain(
        tmp_path / "store", write_tangled(tmp_path / "log", changed), "2001-01", repeats="exclude"
    )

    def rows_up_to_the_cut(episodes):
        holdout = episodes.holdout()
        steps, rows = holdout.to_pandas(), rows_of(all_states(holdout))
        kept = np.flatnonzero(steps.timestamp <= steps.user_id.map(cut_of_user))
        return {(steps.user_id[row], steps.timestamp[row], str(rows[row])) for row in kept}

    assert rows_up_to_the_cut(other) == rows_up_to_the_cut(january)
    assert len(rows_up_to_the_cut(other)) > 2 * len(cuts)
    assert other.encoders == january.encoders
    np.testing.assert_array_equal(other.movie_vectors, january.movie_vectors)
