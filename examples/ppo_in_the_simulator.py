"""Trains RLlib's PPO in the demo's simulator, scores it, and draws its seeds' learning curves.

    python examples/ppo_in_the_simulator.py [ITERATIONS] [SEEDS]

It needs the `rllib` extra. The default run is short, and only shows that PPO learns. Its curves lie below
its final score, because stock PPO explores and ignores the action mask, and `evaluate` does neither.
"""

import json
import sys
from pathlib import Path

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from movielens_assets import build, evaluate, signals
from movielens_assets.cluster import ray_session
from movielens_assets.evaluation.adapters import from_rllib
from movielens_assets.observations.connector import PreprocessObservations
from movielens_assets.simulator.env import ENV_ID, env_spec

iterations = int(sys.argv[1]) if len(sys.argv) > 1 else 16
seeds = int(sys.argv[2]) if len(sys.argv) > 2 else 2
torch.set_num_threads(1)

with ray_session():  # RLlib would otherwise start a stock Ray
    episodes = build("demo", "movielens-store/ppo", as_of="2023-02")
    state = episodes.preprocessor.to_state()
    config = (
        PPOConfig()
        .environment(ENV_ID, env_config=env_spec(episodes).kwargs)
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=50,
            gym_env_vectorize_mode="vector_entry_point",
            env_to_module_connector=lambda env, spaces, device: PreprocessObservations(state=state),
        )
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[256], fcnet_activation="relu"))
        .training(
            lr=0.003,
            gamma=0.5,
            lambda_=0.5,
            clip_param=0.4,
            train_batch_size_per_learner=1000,
            minibatch_size=250,
            num_epochs=4,
            use_kl_loss=False,
        )
    )
    policies = []
    for seed in range(seeds):
        ppo = config.debugging(seed=seed).build_algo()
        log = Path(f"ppo-runs/seed-{seed}.jsonl")
        log.parent.mkdir(exist_ok=True)
        with log.open("w") as file:
            for _ in range(iterations):
                result = ppo.train()["env_runners"]
                row = {
                    "steps": result["num_env_steps_sampled_lifetime"],
                    "simulated_return": result["episode_return_mean"],
                }
                print(json.dumps(row, default=float), file=file, flush=True)
        policies.append(from_rllib(ppo.get_module()))
        ppo.stop()

scores = evaluate(
    episodes, {"ppo": policies, "random": "random"}, protocol="simulator", visits=500, show_refusals=True
)
scores = scores.against("random")
print(scores)
signals.write_page(signals.load_groups({"ppo": "ppo-runs"}), "ppo.html", title="PPO in the simulator")
print("\nOpen ppo.html, or follow a longer run with: movielens-assets signals ppo-runs --serve")
assert scores.scores["ppo - random"]["return_low"] > 0, "PPO should have learned to beat random"
