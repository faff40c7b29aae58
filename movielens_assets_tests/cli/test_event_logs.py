"""A real click log, from its file to recommendations."""

import json

import pandas as pd
import pytest

from movielens_assets_tests.building import run_command


@pytest.mark.slow
@pytest.mark.realdata
def test_a_policy_beats_popularity_on_the_next_days_clicks(tmp_path, real_data):
    pytest.importorskip("torch", reason="needs the rllib extra")
    where = ["--store", tmp_path / "store", "--as-of", "2014-04-05"]
    run_command("build", real_data / "interaction-logs" / "yoochoose", "--period", "day", *where)
    run_command("train", "--updates", 60, *where)
    scores = json.loads(run_command("evaluate", "--json", *where).stdout)
    assert scores["bc"]["hr_at_10_low"] > scores["popularity"]["hr_at_10_high"]
    run_command("recommend", 3, "--out", tmp_path / "lists.csv", *where)
    lists = pd.read_csv(tmp_path / "lists.csv")
    assert len(lists) == 10 and lists.title.isna().all()
