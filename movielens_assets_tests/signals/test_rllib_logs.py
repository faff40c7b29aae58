import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from movielens_assets.signals import available_axes, list_warnings, load_groups
from movielens_assets_tests.signals.logs import curves_of, points_of

TRAIN = """
import sys
from movielens_assets.cluster import ray_session

with ray_session(lean=False):
    from ray import tune
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0).debugging(seed=0)
    config.training(train_batch_size_per_learner=128, num_epochs=1)
    config.evaluation(evaluation_interval=2, evaluation_duration=1)
    run = tune.RunConfig(storage_path=sys.argv[1], stop={"training_iteration": 2}, verbose=0)
    tune.Tuner("PPO", param_space=config, run_config=run).fit()
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("torch"), reason="the rllib extra is not installed")
def test_a_log_that_the_installed_rllib_writes(tmp_path):
    subprocess.run([sys.executable, "-c", TRAIN, tmp_path], check=True, timeout=600)
    [trial] = [path.parent for path in tmp_path.rglob("result.json")]
    results = map(json.loads, (trial / "result.json").read_text().splitlines())
    returns = {r["num_env_steps_sampled_lifetime"]: r["env_runners"]["episode_return_mean"] for r in results}

    groups = load_groups(tmp_path)
    assert available_axes(groups) == ["steps", "episodes", "iterations", "time"]
    assert list_warnings(groups) == []
    for path in (tmp_path, trial / "progress.csv"):
        assert points_of(path, "env_runners/episode_return_mean") == returns
    from_events = points_of(trial / "events.*", "ray/tune/env_runners/episode_return_mean")
    assert list(from_events.values()) == pytest.approx(list(returns.values()))
    # The first result had no evaluation, so only result.json has it.
    curves = curves_of(tmp_path)
    assert curves["evaluation/env_runners/episode_return_mean"].x.tolist() == [256]
    assert not [name for name in curves if name == "pid" or name.startswith(("config/", "ray/tune/"))]
