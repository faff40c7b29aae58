"""Every way to get a state gives what a plain pandas reference knows strictly before that state's time."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import PolicyError
from movielens_assets.observations import ObservationPreprocessor
from movielens_assets.observations.batch import Batch
from movielens_assets.policies.inputs import StateReader
from movielens_assets_tests.building import DAY
from movielens_assets_tests.maintenance.upkeep import command
from movielens_assets_tests.observations.known import (
    LAST_DAY,
    SNAPSHOT,
    build_shop,
    known_states,
    served_states,
)
from movielens_assets_tests.shop import EVENTS, SECOND, START, random_shop

# These round when they are summed in float32, so a state must not just subtract what is still to come.
ROUNDING_EVENTS = {"impression": 0.1, "click": 0.3, "purchase": 19.99}
CASES = {
    "ratings": ({}, {"repeats": "exclude"}),
    "undated": ({"dated": False}, {"same_time": "visible"}),
    "slates": ({"requests": True}, {"session_gap_minutes": 45}),
    "credit": ({"events": True}, {"events": EVENTS, "session_gap_minutes": 20}),
    "credit and slates": ({"events": True, "requests": True}, {"events": EVENTS, "credit_minutes": 45}),
}


@pytest.fixture(scope="module", params=[(name, seed) for name in CASES for seed in range(2)], ids=str)
def case(request, tmp_path_factory):
    name, seed = request.param
    kind, keys = CASES[name]
    shop = random_shop(seed, **kind)
    snapshot = build_shop(tmp_path_factory.mktemp("shop"), shop, **keys)
    return SimpleNamespace(shop=shop, snapshot=snapshot, has_credit="events" in keys)


@pytest.fixture(scope="module", params=["snapshot", "holdout"])
def window(request, case):
    """Episodes, and the reference's state before each of their steps."""
    if request.param == "snapshot":
        return case.snapshot, known_states(case.shop, case.snapshot, SNAPSHOT)
    holdout = case.snapshot.holdout()
    return holdout, known_states(case.shop, holdout, LAST_DAY)


def all_states(episodes):
    return [episodes.state_space.before(steps, steps.rows) for steps in episodes.histories()]


def assert_same_parts(found, expected):
    assert set(found) == set(expected[0]["parts"])
    for name, values in found.items():
        wanted = np.array([state["parts"][name] for state in expected], np.float32)
        np.testing.assert_array_equal(values.reshape(wanted.shape), wanted, err_msg=name)


def assert_holds(batches, expected):
    parts = [batch.observations for batch in batches]
    assert_same_parts({name: np.concatenate([each[name] for each in parts]) for name in parts[0]}, expected)
    for name in ("histories", "history_rewards", "allowed"):
        found = [row.tolist() for batch in batches for row in getattr(batch, name)]
        assert found == [state[name] for state in expected], name
    sums = np.concatenate([batch.reward_sums() for batch in batches])
    np.testing.assert_allclose(sums, [sum(state["history_rewards"]) for state in expected], atol=1e-9)
    for batch in batches:
        np.testing.assert_array_equal(batch.allows(np.arange(batch.action_count)[None]), batch.allowed)


def test_batches_hold_what_was_known(window, case):
    episodes, expected = window
    batches = all_states(episodes)

    assert_holds(batches, expected)
    assert_holds([Batch.concatenate(batches)[::-1]], expected[::-1])
    if case.has_credit and not episodes.is_holdout:
        assert any(len(batch.unsettled_ratings.rows) for batch in batches)


def test_only_steps_with_the_same_state_share_a_state_number(window):
    episodes, expected = window
    numbers = np.concatenate([steps.state_numbers[steps.rows] for steps in episodes.histories()])
    users = np.concatenate([batch.user_ids for batch in all_states(episodes)])
    shared = np.flatnonzero((np.diff(numbers) == 0) & (np.diff(users) == 0))
    assert [str(expected[row]) for row in shared] == [str(expected[row + 1]) for row in shared]


def test_a_step_forward_brings_no_later_feedback(window):
    episodes, expected = window
    batches = [batch.then(np.ones(len(batch)), np.ones(len(batch))) for batch in all_states(episodes)]
    rewards = [row.tolist() for batch in batches for row in batch.history_rewards]
    for found, state in zip(rewards, expected, strict=True):
        assert found[: len(state["history_rewards"])] == state["history_rewards"]


def test_observations_equal_the_stored_states_with_the_final_ones(window):
    episodes, _ = window
    for episode in episodes:
        observations = episodes.observations(episode)
        stored = episodes.state_space.layout.parts_of_stored(episode.obs, episodes.observation_names)
        for name, values in stored.items():
            np.testing.assert_array_equal(observations[name], values, err_msg=name)
        assert observations["recent_rewards"][-1, -1] == episode.rewards[-1]
        assert {name: values[-1] for name, values in observations.items()} in episodes.observation_space


def test_a_networks_inputs_hold_what_was_known(window):
    episodes, expected = window
    space = episodes.state_space
    reader = StateReader(space.layout, space.encoders, reads_time=True, longest_history=6)
    inputs = [reader.read(batch)[np.arange(len(batch))] for batch in all_states(episodes)]
    rewards = [([0] * 6 + state["history_rewards"])[-6:] for state in expected]

    assert np.concatenate([each.last_rewards(6) for each in inputs]).tolist() == rewards
    sums = np.concatenate([each.reward_sums() for each in inputs])
    np.testing.assert_allclose(sums, np.sum(rewards, axis=1), atol=1e-9)


def test_the_exports_hold_what_was_known(window, tmp_path):
    episodes, expected = window
    parts = {name: np.array([state["parts"][name] for state in expected]) for name in expected[0]["parts"]}
    flat = episodes.preprocessor.transform_batch(parts)

    folder = episodes.export("rllib", tmp_path / "out", action_mask=True)

    exported = pd.read_parquet(folder)
    np.testing.assert_array_equal(np.stack(exported.obs), flat)
    masks = np.array([state["allowed"] for state in expected])
    masks[exported.index, exported.actions] = True
    np.testing.assert_array_equal(np.stack(exported.action_mask), masks)
    goes_on = np.flatnonzero(exported.t.diff() == 1)
    np.testing.assert_array_equal(np.stack(exported.new_action_mask)[goes_on - 1], masks[goes_on])
    saved = ObservationPreprocessor.from_json((folder / "_about" / "preprocessor.json").read_text())
    np.testing.assert_array_equal(saved.transform_batch(parts), flat)
    assert np.abs(flat[:, episodes.preprocessor.columns["cart"]]).max() < 2


def test_users_are_served_with_their_latest_profile_and_stock(case):
    context = {"device": "TV", "cart": "12.5", "hour": 99}
    expected = served_states(case.shop, case.snapshot, SNAPSHOT, {"device": "tv", "cart": 12.5})
    assert_holds([case.snapshot.states().with_context(context)], expected)


def changed_from(shop, cut, random):
    """Redraw, drop and add to all that is dated at or after a time, but for the steps of that very time."""
    log = shop.log
    is_step = log.event == "impression" if "event" in log else True
    is_kept = (log.time < cut) | ((log.time == cut) & is_step)
    later = log[~is_kept].sample(frac=1.2, replace=True, random_state=random)
    for column in later.columns.difference(["time", "user_id"]):
        later[column] = random.permutation(later[column].to_numpy())
    if "event" in log:
        later.loc[later.time == cut, "event"] = "purchase"
    later = later.drop_duplicates(["user_id", "movie_id", "time", *later.columns.intersection(["event"])])

    def changed_table(table):
        # An id's first row counts at its own time.
        is_first = table.valid_from == table.groupby(table.columns[0]).valid_from.transform("min")
        is_later = (table.valid_from > cut) | ((table.valid_from == cut) & ~is_first)
        table = table.copy()
        for column in table.columns[2:]:
            table.loc[is_later, column] = random.permutation(table[column].to_numpy())[: is_later.sum()]
        return table

    return replace(
        shop,
        log=pd.concat([log[is_kept], later]),
        users=changed_table(shop.users),
        movies=changed_table(shop.movies),
    )


@pytest.mark.parametrize("seed", range(4))
def test_nothing_dated_at_or_after_a_state_changes_it_or_any_fit(tmp_path, seed):
    shop = random_shop(seed, events=True, requests=True, rows=400)
    cut = START + (2 * DAY + 1) * SECOND
    other = changed_from(shop, cut, np.random.default_rng(seed))
    first, second = (
        build_shop(tmp_path / name, each, events=ROUNDING_EVENTS, rating_range="raw")
        for name, each in (("first", shop), ("second", other))
    )

    def states_up_to_the_cut(snapshot):
        found = set()
        holdout = snapshot.holdout()
        for steps in holdout.histories():
            batch = holdout.state_space.before(steps, steps.rows[steps.times[steps.rows] <= cut])
            views = [batch.flat, batch.histories, batch.history_rewards, batch.allowed, batch.new_visit]
            views += [batch.user_ids, batch.time]
            found |= {str([view[row].tolist() for view in views]) for row in range(len(batch))}
        return found

    assert states_up_to_the_cut(first) == states_up_to_the_cut(second)
    assert len(states_up_to_the_cut(first)) > 10
    assert first.preprocessor.to_state() == second.preprocessor.to_state()
    assert not first.holdout().to_pandas().reward.equals(second.holdout().to_pandas().reward)


@pytest.fixture(scope="module")
def plain_shop(tmp_path_factory):
    return build_shop(tmp_path_factory.mktemp("plain"), random_shop(0))


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"devise": "tv"}, "The context has device, hour, cart here, and no 'devise'"),
        ({"cart": "full"}, "cart must be a finite number, not 'full'"),
    ],
)
def test_a_context_that_cant_be_meant_is_refused(plain_shop, context, message):
    with pytest.raises(PolicyError, match=message):
        plain_shop.states().with_context(context)


def test_empty_values_of_a_context_are_unknown(plain_shop):
    states = plain_shop.states()
    for empty in (None, "", np.nan, pd.NA):
        np.testing.assert_array_equal(states.with_context({"device": empty, "cart": empty}).flat, states.flat)


def test_the_stored_rows_are_exported_with_their_unknown_numbers(plain_shop, tmp_path):
    folder = plain_shop.export("sample-batches", tmp_path / "out", stored_obs=True)
    lines = [
        json.loads(line) for file in sorted(folder.glob("*.json")) for line in file.read_text().splitlines()
    ]
    stored = np.concatenate([episode.obs[:-1] for episode in plain_shop])
    np.testing.assert_array_equal(np.concatenate([line["obs"] for line in lines], dtype=np.float32), stored)
    assert np.isnan(stored).any()


def test_a_window_on_a_later_snapshots_files_gives_the_same_though_a_part_is_empty(tmp_path):
    shop = random_shop(0, events=True, rows=600)
    # The first three users come only on the last day.
    is_early = (shop.log.user_id <= 3) & (shop.log.time < START + 2 * DAY * SECOND)
    shop.log.loc[is_early, "time"] = START + (2 * DAY + np.arange(is_early.sum())) * SECOND
    alone = build_shop(tmp_path / "alone", shop, events=EVENTS)
    for day in (SNAPSHOT, LAST_DAY):
        build_shop(tmp_path, shop, day, events=EVENTS)
    command("prune", "--store", tmp_path / "store")
    window = load_episodes(tmp_path / "store", SNAPSHOT)
    assert 0 in [len(window.read_part(number)) for number in range(window.part_count)]

    assert_holds(all_states(window), known_states(shop, window, SNAPSHOT))
    assert window.preprocessor.to_state() == alone.preprocessor.to_state()
    folders = [
        each.export("rllib", tmp_path / str(n), action_mask=True) for n, each in enumerate((window, alone))
    ]
    pd.testing.assert_frame_equal(*map(pd.read_parquet, folders))
    assert window.simulator().user_ids.tolist() == [4, 5, 6]
