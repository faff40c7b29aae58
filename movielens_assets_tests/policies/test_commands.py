import base64
import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import dagster as dg
import pandas as pd
import pytest

from movielens_assets import load_episodes
from movielens_assets.common.errors import MovieLensError
from movielens_assets.defs.instance import open_instance
from movielens_assets.store import Store
from movielens_assets_tests.building import build_plain, run_command
from movielens_assets_tests.exports.exporting import run_without
from movielens_assets_tests.policies.making import invoke

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def refusal(store, *arguments):
    with pytest.raises(MovieLensError) as error:
        invoke(*arguments, "--store", store)
    return str(error.value)


def commands_in(page):
    """The lines of the page's code block that goes from `build demo` to `recommend`."""
    blocks = (ROOT / page).read_text(encoding="utf-8").split("```")[1::2]
    (block,) = [block for block in blocks if "build demo" in block and "movielens-assets recommend" in block]
    return [
        shlex.split(line, comments=True) for line in re.findall(r"^\S*movielens-assets (.*)", block, re.M)
    ]


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    """The store and each command's result, after the lines that the manual gives."""
    pytest.importorskip("torch", reason="needs the rllib extra")
    folder = tmp_path_factory.mktemp("walk")
    results = {}
    for words in commands_in("docs/how-to/train.md"):
        briefly = ["--updates", 20, "--width", 8, "--learning-rate", 0.05] if words[0] == "train" else []
        results[words[0]] = run_command(*words, *briefly, cwd=folder)
    return folder / "movielens-store" / "demo", results


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    return build_plain(tmp_path_factory.mktemp("untrained"), "demo", "2023-11").store.url


def test_the_readme_gives_the_lines_that_are_tested():
    store = ["--store", "movielens-store/trial"]  # which the manual's page gives through MOVIELENS_STORE
    assert commands_in("README.md") == [[*words, *store] for words in commands_in("docs/how-to/train.md")]


def test_from_build_to_recommend(walked):
    _, results = walked
    assert list(results) == ["build", "train", "evaluate", "recommend"]
    assert re.search(r"^bc +3 +0\.\d+ ± 0\.\d+", results["evaluate"].stdout, re.M)
    assert re.search(r"\d+ test users.*% name a movie", results["evaluate"].stdout, re.S)
    assert len(re.findall(r"^\d+ .*\(synthetic\)", results["recommend"].stdout, re.M)) == 10
    for result in results.values():
        assert "synthetic" in result.stdout.lower()
        assert all(re.search(r": \d+%$", line) for line in result.stderr.splitlines()), result.stderr


def test_the_report_has_bands_and_final_scores(walked):
    folder, results = walked
    with open_instance(Store(folder)) as instance:
        metadata = instance.get_latest_materialization_event(
            dg.AssetKey("training_report")
        ).asset_materialization.metadata
    logs = folder.parents[1] / re.search(r"logs +movielens-assets signals (.*)", results["train"].stdout)[1]
    finals = pd.concat(pd.read_csv(log).tail(1) for log in logs.glob("seed-*/*.csv"))["holdout/hr_at_10"]

    (row,) = [r.data for r in metadata["final_scores"].records if r.data["signal"] == "holdout/hr_at_10"]
    assert [float(row[name]) for name in ("mean", "std", "n")] == pytest.approx(
        [finals.mean(), finals.std(), 3], abs=1e-4
    )
    chart = ElementTree.fromstring(base64.b64decode(re.search(r"base64,(.*)\)", metadata["chart"].value)[1]))
    band = chart.find("{*}polygon").get("points").split()
    assert band[:20] != band[:19:-1]
    curves = pd.read_csv(next(Path(metadata["path"].value).parent.glob("curves-*.csv")))
    assert set(curves["n"]) == {3}
    assert (curves.query("signal == 'holdout/hr_at_10'")["std"] > 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "99999"], "User 99999 has no episode"),
        (["recommend", "1", "--seed", "3"], "seeds 0 to 2"),
        (["recommend", "1", "--algorithm", "marwil"], "train --as-of 2023-11 --algorithm marwil --store "),
    ],
)
def test_recommend_names_what_is_missing(walked, arguments, message):
    assert message in refusal(walked[0], *arguments)


def test_json_is_only_the_scores_and_baselines_need_no_torch(untrained):
    scores = json.loads(run_without(["torch"], "evaluate", "--json", "--store", untrained).stdout)
    assert list(scores) == ["popularity", "markov"]
    assert 0 < scores["markov"]["ndcg_at_10"] < scores["markov"]["hr_at_10"] < 1
    assert (
        "pip install 'movielens-assets[rllib]'"
        in run_without(["torch"], "train", "--store", untrained).stderr
    )


def test_leave_last_out_is_labelled(untrained):
    assert (
        "LEAKS THE FUTURE" in invoke("evaluate", "--protocol", "leave-last-out", "--store", untrained).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "1"], "movielens-assets train --as-of 2023-11"),
        (["evaluate", "--trained-on", "2023-01"], "No policy was trained on 2023-01"),
        (["train", "--gamma", "1.5"], "gamma must be from 0 to 1"),
        (["train", "--updates", "0"], "updates must be at least 1"),
    ],
)
def test_mistakes_get_a_message(untrained, arguments, message):
    assert message in refusal(untrained, *arguments)


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_the_candidate_layout_is_refused_with_the_reason(tmp_path, command):
    build_plain(tmp_path, "demo", "2023-01", observation="candidate")
    assert "every action is 1" in refusal(tmp_path, command)


def test_the_newest_month_trains_without_a_holdout_and_says_how_to_get_one(tmp_path):
    pytest.importorskip("torch", reason="needs the rllib extra")
    build_plain(tmp_path, "demo")
    assert "90/10 split is 2023-11" in invoke("train", "--updates", 2, "--store", tmp_path).stderr
    assert "90/10 split is 2023-11" in refusal(tmp_path, "evaluate")


def test_evaluate_builds_a_missing_month_with_the_recorded_recipe(tmp_path):
    build_plain(tmp_path, "demo", seed=3)
    scores = json.loads(run_command("evaluate", "--as-of", "2023-10", "--json", "--store", tmp_path).stdout)
    assert list(scores) == ["popularity", "markov"]
    assert load_episodes(tmp_path, "2023-10").recipe.seed == 3
