"""`evaluate --protocol simulator`, and the asset."""

import json

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from movielens_assets import MovieLensError, evaluate
from movielens_assets.defs.instance import open_instance
from movielens_assets.evaluation.baselines import Baselines
from movielens_assets.evaluation.options import SimulationOptions
from movielens_assets.evaluation.result import Evaluation
from movielens_assets.simulator.rollouts import Trial
from movielens_assets_tests.evaluation.invoking import invoke


def test_better_policies_earn_more_and_rare_favourites_do_not(september):
    movies = september.to_pandas().groupby("action").reward.agg(["size", "mean"])
    means = np.full(september.action_space.n, -np.inf)
    rare = movies[movies["size"] <= movies["size"].quantile(0.3)]
    means[rare.index] = rare["mean"]
    policies = {name: name for name in ("random", "popularity", "oracle")}
    result = evaluate(
        september,
        policies | {"rare": lambda batch: np.tile(means, (len(batch), 1))},
        protocol="simulator",
        visits=300,
    )
    for better, worse in [("oracle", "popularity"), ("popularity", "random"), ("popularity", "rare")]:
        assert result.difference(better, worse).set_index("metric").low["return"] > 0


def test_every_policy_meets_the_same_users_and_luck(september):
    def rank(batch):
        return np.tile(-np.arange(batch.action_count), (len(batch), 1))

    policies = {"one": rank, "between": "random", "same": lambda batch: 2 * rank(batch)}
    result = evaluate(september, policies, protocol="simulator", visits=100)
    assert result.scores["one"] == result.scores["same"] != result.scores["between"]
    visits = result.per_user.pivot(index="user_id", columns="policy", values="visits")
    assert visits.nunique(axis=1).eq(1).all()
    assert visits["one"].sum() == 100


def test_a_policy_that_learned_from_ratings_goes_down_its_list_after_a_refusal(september):
    def lengths_asked_with(**options):
        lengths = []

        def policy(batch):
            lengths.append(len(batch.histories[0]))
            return np.tile(np.arange(batch.action_count), (len(batch), 1))

        evaluate(september, {"it": policy}, protocol="simulator", visits=1, acceptance=1e-12, **options)
        return np.diff(lengths).tolist()

    assert lengths_asked_with() == [0] * 5
    assert lengths_asked_with(show_refusals=True) == [1] * 5
    trial = Trial(september.simulator(), SimulationOptions(visits=1, acceptance=1e-12))
    assert len({step.actions[0] for step in trial.roll_out(Baselines(september.state_space)["markov"])}) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 3}, "Only the protocol simulator takes patience"),
        ({"policies": ["oracle"]}, "runs only in the simulator"),
        ({"protocol": "simulator", "until": "2023-11"}, "no holdout"),
        ({"protocol": "simulator", "visits": 0}, "visits can't be 0"),
        ({"protocol": "simulator", "epsilon": 2}, "epsilon can't be 2"),
        ({"protocol": "off-policy"}, "no propensities.*protocol simulator.*columns.propensity=NAME"),
    ],
)
def test_mistakes_are_named(september, options, message):
    with pytest.raises(MovieLensError, match=message):
        evaluate(september, **options)


@pytest.fixture(scope="module")
def command_run(september, tmp_path_factory):
    """The command's JSON and CSV, and what the UI then shows of the simulator."""
    csv = tmp_path_factory.mktemp("simulated-scores") / "scores.csv"
    options = ["--protocol", "simulator", "--episodes", 90, "--patience", 2, "--policy", "random"]
    printed = invoke("evaluate", *options, "--json", "--csv", csv, "--store", september.store.url)
    with open_instance(september.store) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("simulator"))
    return json.loads(printed)["random"], pd.read_csv(csv), event.asset_materialization.metadata


def test_the_command_labels_every_output_as_simulated(september, command_run):
    scores, table, _ = command_run
    assert scores["return_low"] < scores["return"] < scores["return_high"]
    assert (scores["simulated"], scores["patience"], scores["acceptance"]) == (True, 2, 0.25)
    assert table.eval("simulated and patience == 2").all()

    store = september.store
    kept = Evaluation.open(store, "evaluation", store.current_version("evaluation", "2023-09"))
    assert kept.scores == {"random": scores}
    assert all(
        words in " ".join(repr(kept).split())
        for words in ("SIMULATED", "patience=2", "Simulated return", "90 visits")
    )
    assert store.current_version("simulator", "2023-09") == scores["simulator"]


def test_the_asset_shows_its_fidelity_report(simulator, command_run):
    _, _, metadata = command_run
    assert metadata["version"].value == simulator.model.version
    assert metadata["rating_log_loss"].value < metadata["bias_model_log_loss"].value
    assert all("image/svg" in metadata[name].value for name in ("calibration", "ratings", "visit lengths"))
    assert "patience=6" in metadata["assumed by default"].value
