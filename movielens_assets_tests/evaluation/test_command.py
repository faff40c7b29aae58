import base64
import io
import json
import re
from xml.etree import ElementTree

import dagster as dg
import pandas as pd
import pytest
from click.testing import CliRunner

from movielens_assets import evaluate, load_episodes
from movielens_assets.cli.evaluate import command
from movielens_assets.defs.instance import open_instance
from movielens_assets_tests.building import build_plain, run_command

pytestmark = pytest.mark.slow


def test_a_function_in_the_current_folder_is_scored_printed_saved_and_charted(tangled, tmp_path):
    episodes = tangled[0]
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

    printed = run_command("evaluate", *options, *files, cwd=tmp_path).stdout

    policies = {"mine:first": lambda batch: -batch.allowed.cumsum(axis=1), "knn": "knn"}
    expected = evaluate(episodes, policies, (5, 10), "2001-02")
    table = pd.concat([expected.table, expected.difference("mine:first", "knn")], ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), table)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "users.parquet"), expected.per_user)
    cells = [
        f"{row.value:.4f} [{row.low:.4f}, {row.high:.4f}]"
        for row in table.query("policy == 'knn' and metric == 'hr_at_5'").head(2).itertuples()
    ]
    assert re.search(r"^HR@5 +Seeds +all \(\d+ steps\) +new_visit \(\d+ steps\)", printed, re.M)
    assert re.search(f"^knn +- +{' +'.join(map(re.escape, cells))}$", printed, re.M)

    with open_instance(episodes.store) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("evaluation"))
    shown = event.asset_materialization.metadata
    assert ["HR@5", "knn", "-", *cells] in [
        [row.data[column.name] for column in shown["preview"].schema.columns]
        for row in shown["preview"].records
    ]
    chart = ElementTree.parse(
        io.BytesIO(base64.b64decode(re.search(r"base64,(.*)\)", shown["chart"].value)[1]))
    )
    assert len(chart.findall("{*}circle")) == 4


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

    scores = json.loads(run_command("evaluate", *arguments).stdout)

    periods = {"2001-01": "2001-02", "2001-02": "2001-03"}
    assert scores == {
        name: evaluate(load_episodes(store, name), until=end).scores for name, end in periods.items()
    }
    assert pd.read_csv(tmp_path / "walk.csv")["as_of"].unique().tolist() == list(periods)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--from 2001-01", "Give both --from and --to"),
        ("--from 2001-02 --to 2001-01", "the earlier snapshot first"),
        ("--from 2001-01 --to 2001-02 --until 2001-03", "by themselves"),
        ("--k ten", "not a valid integer"),
        ("--csv no/such/table.csv", "There is no folder"),
    ],
)
def test_mistakes_get_a_message_before_any_work(arguments, message):
    assert message in CliRunner().invoke(command, arguments).stderr
