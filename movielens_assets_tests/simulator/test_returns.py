"""`evaluate --protocol simulator`, and the asset."""

import json

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from movielens_assets import MovieLensError, evaluate
from movielens_assets.defs.factory import build_definitions
from movielens_assets.evaluation.acting import Acting
from movielens_assets.evaluation.baselines import Baselines
from movielens_assets.evaluation.result import Evaluation
from movielens_assets.simulator.assumptions import Assumptions
from movielens_assets.simulator.rollouts import Trial
from movielens_assets_tests.building import QUIET, run_command

pytestmark = pytest.mark.slow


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
    trial = Trial(september.simulator(), 1, Assumptions(acceptance=1e-12), Acting())
    assert len({step.actions[0] for step in trial.run(Baselines(september.state_space)["markov"])}) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 3}, "Only the protocol simulator takes patience"),
        ({"policies": ["oracle"]}, "runs only in the simulator"),
        ({"protocol": "simulator", "until": "2023-11"}, "no holdout"),
        ({"protocol": "simulator", "visits": 0}, "visits must be"),
        ({"protocol": "simulator", "epsilon": 2}, "epsilon must be"),
        ({"protocol": "off-policy"}, "no propensities.*--protocol simulator"),
    ],
)
def test_mistakes_are_named(september, options, message):
    with pytest.raises(MovieLensError, match=message):
        evaluate(september, **options)


def test_the_command_labels_every_output_as_simulated(september, tmp_path):
    options = ["--protocol", "simulator", "--episodes", 50, "--patience", 2, "--policy", "random"]
    done = run_command(
        "evaluate", *options, "--json", "--csv", tmp_path / "scores.csv", "--store", september.store.url
    )
    scores = json.loads(done.stdout)["random"]
    assert scores["return_low"] < scores["return"] < scores["return_high"]
    assert (scores["simulated"], scores["patience"], scores["acceptance"]) == (True, 2, 0.25)
    assert pd.read_csv(tmp_path / "scores.csv").eval("simulated and patience == 2").all()

    store = september.store
    kept = Evaluation.open(store, "evaluation", store.current_version("evaluation", "2023-09"))
    assert kept.scores == {"random": scores}
    assert all(words in repr(kept) for words in ("SIMULATED", "patience=2", "Simulated return", "50 visits"))
    assert store.current_version("simulator", "2023-09") == scores["simulator"]


def test_the_asset_shows_its_fidelity_report(september, simulator):
    job = build_definitions(store=september.store.url).resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(
        QUIET, partition_key="2023-09", asset_selection=[dg.AssetKey("simulator")]
    )
    metadata = result.asset_materializations_for_node("simulator")[0].metadata
    assert metadata["version"].value == simulator.model.version
    assert metadata["rating_log_loss"].value < metadata["bias_model_log_loss"].value
    assert all("image/svg" in metadata[name].value for name in ("calibration", "ratings", "visit lengths"))
    assert "patience=6" in metadata["assumed by default"].value
