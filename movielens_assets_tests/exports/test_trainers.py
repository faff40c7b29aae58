"""The real trainers learn from the exports, set up as docs/how-to/export.md shows."""

import re
from pathlib import Path

import numpy as np
import pytest

from movielens_assets import evaluate
from movielens_assets.cluster import ray_session
from movielens_assets.evaluation.adapters import from_d3rlpy
from movielens_assets.exports import build
from movielens_assets.exports.options import ExportOptions
from movielens_assets_tests.building import build_plain
from movielens_assets_tests.exports.exporting import export

pytestmark = pytest.mark.slow
DOCS = (Path(__file__).parents[2] / "docs" / "how-to" / "export.md").read_text(encoding="utf-8")


def run_example(marker, names=None):
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", DOCS, re.S) if marker in block]
    names = dict(names or {})
    exec(code, names)
    return names


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))  # RLlib keeps results there
    return tmp_path


def test_marwils_value_targets_are_the_exported_returns(january, workplace):
    pytest.importorskip("torch", reason="needs the rllib extra")
    import pandas as pd
    from ray.rllib.algorithms.marwil import MARWILConfig
    from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
    from ray.rllib.offline.offline_prelearner import OfflinePreLearner

    export("rllib", january, workplace / "transitions")
    rows = pd.read_parquet("transitions").head(40)
    spaces = january.preprocessor.output_space, january.action_space
    config = MARWILConfig().environment(observation_space=spaces[0], action_space=spaces[1])
    run_example("returns_to_go", {"config": config})
    spec: MultiRLModuleSpec = config.get_multi_rl_module_spec(spaces={"default_policy": spaces})
    config.rl_module(rl_module_spec=spec)

    batch = OfflinePreLearner(config=config, spaces=spaces)({name: np.stack(rows[name]) for name in rows})

    targets = np.asarray(batch["default_policy/value_targets"])[np.asarray(batch["default_policy/loss_mask"])]
    np.testing.assert_allclose(np.sort(targets), np.sort(rows["returns_to_go"]), atol=1e-4)


@pytest.mark.realdata
def test_d3rlpys_stock_bc_learns_from_ml_100k(real_data, workplace):
    pytest.importorskip("d3rlpy", reason="needs the d3rlpy extra")
    import torch

    episodes = build_plain("movielens-store/trial", real_data / "movielens" / "ml-100k", "1998-03")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # its threads wait for each other, so any other process would stall them all
    try:
        bc = run_example("DiscreteBCConfig()")["bc"]
    finally:
        torch.set_num_threads(threads)

    result = evaluate(episodes, {"bc": from_d3rlpy(bc), "markov": "markov"})
    assert result.scores["bc"]["hr_at_10"] >= 0.16
    assert result.against("markov").scores["bc - markov"]["hr_at_10_low"] > 0


def test_ray_writes_the_same_files(tmp_path, monkeypatch):
    here, there = (build_plain(tmp_path / name, "demo", "2023-01", bucket_rows=12_000) for name in "ab")
    kinds = ("rllib", "sample-batches")
    expected = [build.build_export(kind, here.state_space, ExportOptions(), pytest.fail) for kind in kinds]
    monkeypatch.setattr(build, "RAY_FROM_STEPS", 0)
    starts = []
    with ray_session():
        found = [
            build.build_export(kind, there.state_space, ExportOptions(), lambda: starts.append(1))
            for kind in kinds
        ]
    assert found == expected
    assert len(starts) == 2
