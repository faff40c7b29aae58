import base64
import io
import json
import re
from xml.etree import ElementTree

import click
import dagster as dg
import pandas as pd
import pytest

from movielens_assets import MovieLensError, evaluate, load_episodes
from movielens_assets.defs.instance import open_instance
from movielens_assets.defs.launch import open_launcher
from movielens_assets_tests.building import build_plain, run_command
from movielens_assets_tests.evaluation.invoking import invoke


@pytest.mark.slow
def test_a_function_in_the_current_folder_is_scored_printed_saved_and_charted(crowd, tmp_path):
    episodes = crowd
    (tmp_path / "mine.py").write_text("def first(batch):\n    return -batch.allowed.cumsum(axis=1)\n")
    options = [
        "--policy",
        "mine:first",
        "--against",
        "knn",
        "--k",
        "5,10",
        "--until",
        "2001-02",
        "--as-of",
        "2001-01",
    ]
    files = ["--csv", "table.csv", "--per-user", "users.parquet", "--store", episodes.store.url]

    printed = run_command("evaluate", *options, *files, cwd=tmp_path, env={"COLUMNS": "80"}).stdout

    policies = {"mine:first": lambda batch: -batch.allowed.cumsum(axis=1), "knn": "knn"}
    expected = evaluate(episodes, policies, (5, 10), "2001-02")
    table = pd.concat([expected.table, expected.difference("mine:first", "knn")], ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), table)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "users.parquet"), expected.per_user)
    cells = [
        f"{row.value:.4f} [{row.low:.4f}, {row.high:.4f}]"
        for row in table.query("policy == 'knn' and metric == 'hr_at_5'").head(2).itertuples()
    ]
    assert printed.splitlines()[0] == expected.verdict
    assert max(map(len, printed.splitlines())) <= 80
    assert re.search(r"^HR@5 +Seeds +all \(\d+ steps\) +new_visit \(\d+ steps\)", printed, re.M)
    assert re.search(f"^knn +- +{' +'.join(map(re.escape, cells))}$", printed, re.M)

    with open_instance(episodes.store) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("evaluation"))
    shown = event.asset_materialization.metadata
    assert ["HR@5", "knn", "-", *cells] in [
        [row.data[column.name] for column in shown["preview"].schema.columns]
        for row in shown["preview"].records
    ]
    images = re.findall(r"base64,(.*)\)", shown["chart"].value)
    charts = [ElementTree.parse(io.BytesIO(base64.b64decode(image))) for image in images]
    assert [len(chart.findall("{*}circle")) for chart in charts] == [2, 2]
    assert shown["verdict"].value == expected.verdict


@pytest.mark.slow
def test_walking_forward_tests_each_snapshot_on_the_next_period(tangled, tmp_path):
    store = build_plain(tmp_path / "store", tangled[0].store.info().source, "2001-01").store.url
    arguments = [
        "--from",
        "2001-01",
        "--to",
        "2001-02",
        "--json",
        "--csv",
        tmp_path / "walk.csv",
        "--store",
        store,
    ]

    scores = json.loads(invoke("evaluate", *arguments))

    periods = {"2001-01": "2001-02", "2001-02": "2001-03"}
    assert scores == {
        name: evaluate(load_episodes(store, name), until=end).scores for name, end in periods.items()
    }
    assert pd.read_csv(tmp_path / "walk.csv")["as_of"].unique().tolist() == list(periods)


def test_run_config_may_have_null_for_a_default_and_an_outdated_holdout_is_refused(tangled, tmp_path):
    source = tangled[0].store.info().source
    episodes = build_plain(tmp_path, source, "2001-01")
    nulls = dict.fromkeys(["negatives", "temperature", "epsilon", "visits", "acceptance", "max_steps"])
    config = {
        "holdout_episodes": {"until": "2001-02"},
        "evaluation": {"k": [5], "policies": ["knn"], **nulls},
    }
    with (
        dg.DagsterInstance.ephemeral() as instance,
        open_launcher(episodes.store, instance=instance) as launcher,
    ):
        result = launcher.materialize(episodes, list(config), config)["evaluation"]
        assert result.scores == evaluate(episodes, ["knn"], 5, "2001-02").scores

        rebuilt = build_plain(tmp_path, source, "2001-01", history_length=3)
        with pytest.raises(MovieLensError, match=r"holdout_episodes.*Materialize it again"):
            launcher.materialize(rebuilt, ["evaluation"], {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--from 2001-01", "Give both --from and --to"),
        ("--from 2001-02 --to 2001-01", "the earlier snapshot first"),
        ("--from 2001-01 --to 2001-02 --until 2001-03", "by themselves"),
        ("--patience 3", "Only the protocol simulator takes patience"),
        ("--protocol simulator --hide-refusals --episodes 0", "visits can't be 0"),
        ("--k ten", "not a valid integer"),
        ("--csv no/such/table.csv", "There is no folder"),
    ],
)
def test_mistakes_get_a_message_before_any_work(arguments, message):
    with pytest.raises((click.UsageError, MovieLensError), match=message):
        invoke("evaluate", *arguments.split())
