"""A refused movie is not offered again in its visit, even where the log has repeats."""

import numpy as np
import pytest

from movielens_assets import evaluate
from movielens_assets.evaluation.baselines import Baselines
from movielens_assets.evaluation.options import SimulationOptions
from movielens_assets.simulator.rollouts import Oracle, Trial
from movielens_assets_tests.building import build_plain, write_log
from movielens_assets_tests.evaluation.plain import tangled_ratings


@pytest.fixture(scope="module")
def repeating(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeating")
    return build_plain(folder / "store", write_log(folder / "log", tangled_ratings()), repeats="allow")


@pytest.mark.parametrize("acting", [{}, {"epsilon": 0.5}, {"temperature": 0.01, "show_refusals": True}])
@pytest.mark.parametrize("name", ["popularity", "markov", "oracle"])
def test_no_policy_offers_a_refused_movie_again(repeating, name, acting):
    policy = Oracle() if name == "oracle" else Baselines(repeating.state_space)[name]
    trial = Trial(repeating.simulator(), SimulationOptions(visits=40, acceptance=0.4, **acting))
    refused, taken, repeats = set(), set(), 0
    for step in trial.roll_out(policy):
        for offer, is_taken in zip(
            zip(step.numbers, step.actions, strict=True), step.answers.taken, strict=True
        ):
            assert offer not in refused
            repeats += offer in taken
            (taken if is_taken else refused).add(offer)
    assert refused
    assert repeats


@pytest.mark.parametrize("name", ["popularity", "markov", "knn"])
def test_a_shortlist_makes_the_same_offers_as_scores_for_every_movie(repeating, name):
    policy = Baselines(repeating.state_space)[name]
    trial = Trial(repeating.simulator(), SimulationOptions(visits=60))
    for quick, dense in zip(trial.roll_out(policy), trial.roll_out(policy.__call__), strict=True):
        np.testing.assert_array_equal(quick.actions, dense.actions)
        np.testing.assert_array_equal(quick.propensities, dense.propensities)


def test_the_environment_masks_a_refused_movie_until_the_visit_ends(repeating):
    env = repeating.make_env(acceptance=1e-12, patience=1000)
    _, info = env.reset(seed=0)
    movies = np.flatnonzero(info["action_mask"])
    for count, action in enumerate(movies, 1):
        _, _, terminated, _, info = env.step(action)
        np.testing.assert_array_equal(np.flatnonzero(info["action_mask"]), movies[count:])
        assert terminated == (count == len(movies))
    assert env.reset()[1]["action_mask"].sum() == len(movies)


def test_even_the_most_willing_user_refuses_a_movie_again(repeating):
    simulator = repeating.simulator()
    actions = np.full(5, 3)
    visits = simulator.advance(simulator.begin(np.arange(5)), actions, np.ones(5), np.arange(5) < 2)
    probabilities = simulator.taking_probabilities(visits, actions[:, None], 1 - 1e-12)
    np.testing.assert_allclose(probabilities[:, 0], [1, 1, 0, 0, 0], atol=1e-6)


@pytest.mark.realdata
def test_a_good_policy_beats_popularity_on_yoochoose(real_data, tmp_path):
    source = real_data / "interaction-logs" / "yoochoose" / "yoochoose-clicks-100k_train_full.txt"
    episodes = build_plain(tmp_path, source, "2014-04-03", period="day")
    result = evaluate(episodes, ["popularity", "markov"], protocol="simulator", visits=1000)
    assert episodes.allows_repeats
    assert result.against("popularity").scores["markov - popularity"]["return_low"] > 0.2
