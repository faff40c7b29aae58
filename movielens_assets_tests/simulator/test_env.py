"""The environment, against Gymnasium's checker, the stored episodes, and the trainers that use it."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

from movielens_assets import MovieLensError, evaluate
from movielens_assets.simulator.env import ENV_ID
from movielens_assets.simulator.visits import Visits
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, write_log

pytestmark = pytest.mark.filterwarnings("ignore:.*infinity")


@pytest.mark.parametrize("options", [{}, {"flat": True}, {"zipcode": True, "newcomers": True}])
def test_gymnasiums_checker_passes(september, options):
    check_env(september.make_env(**options))


def test_it_has_the_datasets_spaces_and_begins_in_the_users_last_state(september):
    env = september.make_env()
    assert (env.observation_space, env.action_space) == (september.observation_space, september.action_space)
    assert september.make_env(flat=True).observation_space == september.preprocessor.output_space
    episode = september[7]
    observation, info = env.reset(options={"user_id": episode.user_id})
    assert data_equivalence(
        observation, {name: part[-1] for name, part in sorted(september.observations(episode).items())}
    )
    assert set(np.flatnonzero(info["action_mask"] == 0)) == {0, *episode.actions}
    assert env.states.new_visit.all()


def test_replaying_logged_visits_gives_the_stored_states(september, simulator):
    logged, steps = simulator.logged, simulator.logged.steps
    for episode in (september[number] for number in range(0, len(september), 40)):
        expected = september.observations(episode)
        (start,) = np.unique(steps.user_start[steps.user_ids[steps.user] == episode.user_id])
        pauses = np.diff(episode.timestamps, prepend=0, append=2**40)
        for t in range(len(episode)):
            row = np.array([start + t])
            if pauses[t] > 1800:
                visits = Visits.beginning(simulator.space.before(steps, row), logged.before(row))
            # The users' own memory, too, is the one that the model was fitted on.
            assert data_equivalence(vars(visits.memory), vars(logged.before(row)))
            visits = simulator.advance(
                visits, episode.actions[[t]], episode.ratings[[t]], np.array([True]), pauses[t + 1] == 0
            )
            found = visits.states.observations
            np.testing.assert_array_equal(found["genres"][0], episode.obs[t + 1, 4:])
            for name, values in expected.items():
                np.testing.assert_array_equal(found[name][0], values[t + 1])


def test_a_refusal_enters_the_state_and_wears_out_patience(september):
    env = september.make_env(acceptance=1e-12, patience=3)
    _, info = env.reset(seed=0)
    offered = np.flatnonzero(info["action_mask"])[:3]
    results = [env.step(action) for action in offered]
    assert [result[1:4] for result in results] == [(0, False, False), (0, False, False), (0, True, False)]
    observation, *_, info = results[-1]
    assert observation["recent_actions"][-3:].tolist() == offered.tolist()
    assert not observation["recent_rewards"][-3:].any()
    assert not info["action_mask"][offered].any()
    assert env.rated_states.histories[0].tolist() == env.states.histories[0][:-3].tolist()
    assert env.rated_states.new_visit.all()
    with pytest.raises(ResetNeeded):
        env.step(1)


def test_a_seen_movie_is_refused_even_by_the_most_willing(september):
    env = september.make_env(num_envs=50, acceptance=1 - 1e-12, max_steps=2)
    observations, _ = env.reset(seed=0)
    assert not env.step(observations["recent_actions"][:, -1])[4]["taken"].any()
    _, rewards, terminated, truncated, infos = env.step(env.action_masks().argmax(axis=1))
    assert infos["taken"].all()
    np.testing.assert_array_equal(rewards, (infos["rating"] - 1) / 4)
    assert (terminated ^ truncated).all()


def test_acceptance_is_the_chance_for_a_movie_of_typical_appeal(simulator):
    visits = simulator.begin(np.arange(20))
    picks = simulator.picks(visits)[1]
    chances = simulator.taking_probabilities(visits, np.tile(np.arange(picks.shape[1]), (20, 1)), 0.3)
    log_odds = np.log(chances / (1 - chances), where=picks > 0, out=np.zeros_like(chances))
    np.testing.assert_allclose((picks * log_odds).sum(axis=1), np.log(0.3 / 0.7), atol=1e-3)


def test_the_batched_form_resets_ended_rows_and_agrees_with_evaluate(september):
    env = september.make_env(num_envs=400)
    env.reset(seed=1)
    returns, is_first, ended = np.zeros(400), np.ones(400, bool), np.zeros(400, bool)
    noise = np.random.default_rng(0)
    while is_first.any():
        actions = (noise.random(env.action_masks().shape) * env.action_masks()).argmax(axis=1)
        observations, rewards, terminated, truncated, _ = env.step(actions)
        assert observations in env.observation_space
        np.testing.assert_array_equal(env.states.new_visit, ended)
        np.testing.assert_array_equal(observations["recent_actions"][~ended, -1], actions[~ended])
        assert not (rewards[ended].any() or terminated[ended].any())
        returns += rewards * is_first
        ended = terminated | truncated
        is_first &= ~ended
    expected = evaluate(september, ["random"], protocol="simulator", visits=1000).scores["random"]["return"]
    assert returns.mean() == pytest.approx(expected, abs=4 * returns.std() / 20)


def vector_envs(episodes, **options):
    """Our vector environment, and Gymnasium's own over three single ones. Nobody takes an offer in them."""
    options |= {"store": episodes.store.url, "acceptance": 1e-12}
    return [
        gymnasium.make_vec(ENV_ID, 3, vectorization_mode=mode, **options)
        for mode in ("vector_entry_point", "sync")
    ]


def test_reset_mask_resets_the_rows_that_gymnasiums_vector_environment_does(september):
    traces = []
    for env in vector_envs(september, patience=2):
        env.reset(options={"user_id": 1})
        trace = [env.step([1, 2, 3])]
        for mask in ([True, False, False], [False, True, False]):
            observations, infos = env.reset(options={"reset_mask": np.array(mask), "user_id": 2})
            assert infos["_action_mask"].tolist() == infos["_user_id"].tolist() == mask
            assert infos["user_id"][mask] == 2
            trace += [(observations,), env.step([4, 5, 6])]
        # The last row has begun another visit by itself, whose user each environment draws in its own way.
        traces.append(
            [(each[0]["recent_actions"][:2].tolist(), np.array(each[1:4]).tolist()) for each in trace]
        )
    assert traces[0] == traces[1]


def test_reset_mask_needs_visits_to_go_on_with(september):
    with pytest.raises(ResetNeeded):
        september.make_env(2).reset(options={"reset_mask": np.array([True, False])})


@pytest.mark.parametrize(("limit", "patience"), [(2, 6), (3, 3), (5, 2), (-1, 4)])
def test_max_episode_steps_ends_visits_as_gymnasiums_time_limit_does(september, limit, patience):
    endings = []
    for env in vector_envs(september, max_episode_steps=limit, patience=patience):
        env.reset(seed=0)
        endings.append([env.step([step] * 3)[2:4] for step in range(1, 9)])
    np.testing.assert_array_equal(*endings)
    assert np.any(endings[0])


@pytest.mark.slow
def test_it_is_made_by_its_id_without_dagster_ray_or_torch(september):
    program = (
        f"import gymnasium, sys; env = gymnasium.make({ENV_ID!r}, store={september.store.url!r}); "
        "print(env.reset(seed=3)[1]['user_id'], env.step(5)[1]); "
        "print({'dagster', 'ray', 'torch'} & set(sys.modules))"
    )
    env = gymnasium.make(ENV_ID, store=september.store.url)
    expected = f"{env.reset(seed=3)[1]['user_id']} {env.step(5)[1]}\nset()\n"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == expected


@pytest.mark.parametrize("options", [{}, {"zipcode": True}])
def test_minari_recovers_it(september, tmp_path, monkeypatch, options):
    minari = pytest.importorskip("minari", reason="needs the minari extra")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(september.export("minari", tmp_path / "out", **options)))
    dataset = minari.load_dataset("synthetic-2023-09-v0")
    env = dataset.recover_environment(patience=2)
    assert (env.observation_space, env.action_space) == (dataset.observation_space, dataset.action_space)
    assert env.reset(seed=0)[0] in dataset.observation_space
    assert env.assumptions.patience == 2


@pytest.mark.slow
def test_d3rlpys_evaluator_runs(september):
    d3rlpy = pytest.importorskip("d3rlpy", reason="needs the d3rlpy extra")
    env, bc = september.make_env(flat=True, acceptance=0.99), d3rlpy.algos.DiscreteBCConfig().create()
    d3rlpy.seed(0)
    env.reset(seed=0)
    bc.build_with_env(env)
    assert d3rlpy.metrics.EnvironmentEvaluator(env, n_trials=10)(bc, september.to_d3rlpy()) > 0


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda episodes: episodes.make_env(acceptance=1), "acceptance can't be 1.*less than 1"),
        (lambda episodes: episodes.make_env(patience=0), "patience can't be 0"),
        (lambda episodes: episodes.make_env(patients=1), "no option patients"),
        (lambda episodes: episodes.make_env(2, max_episode_steps=0), "max_episode_steps must be"),
        (lambda episodes: episodes.make_env(2).reset(options={"reset_mask": [0, 1]}), "must be 2 booleans"),
        (lambda episodes: episodes.make_env(simulator_seed=-1), "seed must be a whole number"),
        (lambda episodes: episodes.make_env().reset(options={"user_id": "x"}), "User x is not among"),
        (lambda episodes: [env := episodes.make_env(), env.reset(), env.step(10**6)], "Action"),
        (lambda episodes: [env := episodes.make_env(3), env.reset(), env.step([1])], "Expected 3 actions"),
    ],
)
def test_mistakes_are_named(september, attempt, message):
    with pytest.raises(MovieLensError, match=message):
        attempt(september)


def test_a_tiny_log_of_clicks_with_text_ids_runs_until_no_movie_is_left(tmp_path):
    rows = [("ann", f"m{n}", 1, JANUARY_2001 + n * DAY) for n in range(3)] + [("bo", "m0", 1, JANUARY_2001)]
    episodes = build_plain(tmp_path / "store", write_log(tmp_path / "log", rows), session_gap_minutes=30)
    env = episodes.make_env(acceptance=1e-9)
    observation, info = env.reset(options={"user_id": "bo"})
    assert not observation["recent_actions"].any()  # under this recipe, a visit begins an episode
    assert [env.step(action)[2] for action in np.flatnonzero(info["action_mask"])] == [False, True]
    result = evaluate(episodes, ["random", "oracle"], protocol="simulator", visits=50, acceptance=0.99)
    assert result.per_user.set_index("user_id")["return"].gt(0).groupby(level=0).all().to_dict() == {
        "ann": False,
        "bo": True,
    }
