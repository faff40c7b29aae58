"""The how-to page on logs of offers runs as written, and ends with a policy that beats the logger."""

import json
import re
import shlex
from pathlib import Path

import pytest

from movielens_assets_tests.building import run_command

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "offers.md"


@pytest.mark.slow
def test_the_pages_policy_earns_more_than_the_logger(tmp_path, monkeypatch):
    pytest.importorskip("torch", reason="needs the rllib extra")
    text = PAGE.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOVIELENS_STORE", "shop")
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", text)), {})
    build, train, *questions = map(shlex.split, re.findall(r"(?m)^movielens-assets (.*)", text))

    run_command(*build)
    run_command(*train)
    ranked, greedy, exploring, listed = (
        json.loads(run_command(*words, "--json").stdout) for words in questions
    )

    assert ranked["q - mean_reward"]["auc_low"] > 0
    assert greedy["q"]["ips_low"] > 3 * greedy["q"]["logged_reward"]
    assert greedy["q"]["ips_low"] < 6 < greedy["q"]["ips_high"]
    assert greedy["q"]["return_wpdis"] is None
    assert exploring["q"]["return_wpdis_low"] > 4 * exploring["q"]["logged_reward"]
    assert listed[0]["movie_id"] == "earbuds"
