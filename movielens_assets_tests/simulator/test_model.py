"""The user model: what it learns, what it never sees, and how it is kept."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from movielens_assets.evaluation import sample
from movielens_assets.evaluation.acting import draw_columns
from movielens_assets.simulator import fidelity
from movielens_assets.simulator.fidelity import OWN_STARTS, REAL, SAME_STARTS, Fidelity
from movielens_assets.simulator.model import UserModel
from movielens_assets.simulator.regression import Regression
from movielens_assets_tests.building import build_plain, write_log


def test_the_regression_finds_known_chances():
    random = np.random.default_rng(0)
    features = np.column_stack([random.normal(5, 2, (20_000, 2)), np.ones(20_000)])
    chances = softmax(features @ [[0, 0.5, -0.3], [0, -0.2, 0.4], [0, -1, 0]], axis=1)
    fitted = Regression.fit(features, draw_columns(chances, random.random(20_000)), 3)
    assert np.abs(fitted.probabilities(features) - chances).mean() < 0.01


def test_draws_follow_the_weights_across_blocks():
    weights = np.zeros(200, np.float32)
    weights[[1, 63, 64, 199]] = 1, 2, 3, 4
    columns = draw_columns(np.tile(weights, (1000, 1)), (np.arange(1000) + 0.5) / 1000)
    np.testing.assert_array_equal(np.bincount(columns), weights * 100)


def test_its_users_resemble_the_demos_later_ones(september, simulator):
    report = Fidelity.of(simulator, september.holdout())
    for own, rival in report.log_losses.values():
        assert (own - rival).interval[1] < 0
    later = september.holdout().to_pandas()
    pauses = later.groupby("user_id").timestamp.diff().fillna(np.inf)
    lengths = (pauses > 1800).cumsum().value_counts()
    assert sorted(report.visits[REAL].lengths) == sorted(lengths)
    for name in (SAME_STARTS, OWN_STARTS):
        assert report.visits[name].ratings.mean() == pytest.approx(later.rating.mean(), abs=0.15)
        assert np.median(report.visits[name].lengths) == pytest.approx(lengths.median(), abs=1)


@pytest.mark.slow
@pytest.mark.realdata
def test_its_users_resemble_those_of_ml_1m(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(fidelity, "_OWN_VISITS", 1)  # These long visits are not checked here.
    episodes = build_plain(tmp_path, real_data / "movielens" / "ml-1m", "2000-12")
    report = Fidelity.of(episodes.simulator(), episodes.holdout())
    own, rival = report.log_losses["rating", "bias model"]
    assert (own - rival).interval[1] < 0
    real, simulated = report.visits[REAL], report.visits[SAME_STARTS]
    assert simulated.ratings.mean() == pytest.approx(real.ratings.mean(), abs=0.15)
    assert np.median(simulated.lengths) == pytest.approx(np.median(real.lengths), abs=1)


def test_what_happens_in_a_visit_changes_all_three_parts(simulator):
    model, start = simulator.model, simulator.begin(np.arange(50)).memory
    everyone, offered = np.ones(50, bool), np.full((50, 1), 9)
    pleased, annoyed, other = (
        start.then(np.full(50, action), np.full(50, reward), everyone)
        for action, reward in [(3, 1.0), (3, 0.0), (40, 1.0)]
    )
    assert np.abs(model.taste.logits(pleased) - model.taste.logits(other)).max() > 0.5
    means = [
        model.rating.probabilities(memory, offered) @ model.rating.levels.ratings
        for memory in (pleased, annoyed)
    ]
    assert (means[0] - means[1]).mean() > 0.02
    late = replace(pleased, position=pleased.position + 11)  # the demo's visits have 4 to 13 ratings
    assert model.leaving.probabilities(pleased).mean() < 0.02 < 0.3 < model.leaving.probabilities(late).mean()


def test_later_ratings_change_nothing_and_a_stored_model_is_the_same(
    september, simulator, demo_folder, tmp_path
):
    ratings = pd.read_csv(demo_folder / "ratings.dat", sep=":", header=None, usecols=[0, 2, 4, 6])
    folder = write_log(tmp_path / "log", ratings[ratings[6] < pd.Timestamp("2023-10").timestamp()].to_numpy())
    for name in ("movies.dat", "users.dat"):
        (folder / name).write_bytes((demo_folder / name).read_bytes())
    shorter = build_plain(tmp_path / "store", folder).simulator().model
    assert shorter.version == simulator.model.version

    memory, actions = simulator.begin(np.arange(9)).memory, np.arange(18).reshape(9, 2)
    stored = UserModel.open(september.store, "simulator", shorter.version)
    np.testing.assert_allclose(shorter.taste.logits(memory), stored.taste.logits(memory), atol=1e-3)
    np.testing.assert_allclose(
        shorter.rating.probabilities(memory, actions), stored.rating.probabilities(memory, actions), atol=1e-4
    )
    np.testing.assert_allclose(
        shorter.leaving.probabilities(memory), stored.leaving.probabilities(memory), atol=1e-4
    )


def test_a_large_log_is_sampled_by_whole_users(september, monkeypatch):
    monkeypatch.setattr(sample, "MOST_STEPS", september.steps // 4)
    steps = sample.sampled_histories(september.state_space)
    assert len(steps) == pytest.approx(september.steps / 4, rel=0.3)
    lengths = {episode.user_id: len(episode) for episode in september}
    assert np.bincount(steps.user).tolist() == [lengths[user] for user in steps.user_ids]
