"""Measures the figures of docs/reference/simulator.md and docs/reference/off-policy.md.

python benchmarks/simulator.py speed|fidelity|returns|sensitivity|coverage STORE [AS_OF] [POLICY ...]
"""

import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from movielens_assets import EpisodeDataset, build, evaluate, load_episodes
from movielens_assets.cluster import ray_session
from movielens_assets.evaluation.acting import draw_columns, offer_probabilities
from movielens_assets.evaluation.options import BASELINES, Acting, Assumptions, SimulationOptions
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.exports.simulated_log import write_simulated_log
from movielens_assets.simulator.fidelity import Fidelity
from movielens_assets.simulator.rollouts import Trial

RARE = 20  # A rare movie has at most this many ratings.
SENSITIVITY_VISITS = 1000
LOGS = 40
LOG_VISITS = 600
TRUTH_VISITS = 20_000


def speed(episodes: EpisodeDataset) -> None:
    """Time the environment alone, with its observations, masks and resets, on offers from the log."""
    start = time.process_time()
    logged = episodes.simulator().logged.steps.actions
    print(f"Fitted or opened in {time.process_time() - start:.1f} CPU s")
    for count in (1, 64, 256):
        env = episodes.make_env(count)
        offers = np.random.default_rng(0).choice(logged, (300, count))
        env.reset(seed=0)
        env.step(offers[0])  # which imports SciPy
        env.reset(seed=0)
        steps = 0
        ended = 0
        wall, cpu = time.perf_counter(), time.process_time()
        for actions in offers:
            steps += count - ended  # a row that only resets makes no step
            ended = np.logical_or(*env.step(actions)[2:4]).sum()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"num_envs={count:<4}{steps / wall:8,.0f} steps a second {steps / cpu:8,.0f} a CPU second")


def fidelity(episodes: EpisodeDataset) -> None:
    print(Fidelity.of(episodes.simulator(), episodes.holdout()))


def rare_favourites(episodes: EpisodeDataset) -> Policy:
    """Make the policy that would fool a simulator that trusts a mean of a few ratings."""
    steps = episodes.simulator().logged.steps
    counts = np.bincount(steps.actions, minlength=episodes.state_space.action_count)
    means = np.bincount(steps.actions, steps.rewards, len(counts)) / np.maximum(counts, 1)
    return lambda batch: np.tile(np.where(counts <= RARE, means, -np.inf), (len(batch), 1))


def returns(episodes: EpisodeDataset, *trained: str) -> None:
    policies = {name: name for name in (*BASELINES, *trained, "oracle")}
    result = evaluate(
        episodes, policies | {"rare favourites": rare_favourites(episodes)}, protocol="simulator"
    )
    print(result.against(trained[0]) if trained else result)
    shown = evaluate(episodes, ["markov", *trained[:1]], protocol="simulator", show_refusals=True)
    print("With the refusals shown:", {name: round(each["return"], 2) for name, each in shown.scores.items()})


def sensitivity(episodes: EpisodeDataset, *names: str) -> None:
    changes = [{"simulator_seed": seed} for seed in range(3)]
    for name, value in Assumptions().for_log(episodes).model_dump().items():
        changes += [{name: type(value)(value * factor)} for factor in (0.5, 2)]
    for change in changes:
        scores = evaluate(episodes, names, protocol="simulator", visits=SENSITIVITY_VISITS, **change).scores
        print(change, "  ".join(f"{name} {scores[name]['return']:.2f}" for name in names), flush=True)


def coverage(episodes: EpisodeDataset) -> None:
    """Count how often off-policy intervals cover the true value, over many simulated logs.

    The logger is a softmax of popularity, and the target is a softmax of the movies' mean rewards.
    """
    simulator = episodes.simulator()
    steps = simulator.logged.steps
    encoder = episodes.encoders.movie_encoder
    counts = np.bincount(steps.actions, minlength=len(encoder.movie_ids) + 1) + 1

    def from_table(scores: np.ndarray) -> Policy:
        """Make a policy that works in any log's store, which has other codes for the same movies."""
        return lambda batch: np.tile(
            scores[[0, *encoder.encode(batch.space.encoders.movie_encoder.movie_ids)]], (len(batch), 1)
        )

    logger = from_table(np.log(counts))
    target = from_table(8 * np.bincount(steps.actions, steps.rewards, len(counts)) / counts)
    options = SimulationOptions(visits=LOG_VISITS, temperature=1, epsilon=0.5)
    trial = Trial(simulator, options, newcomers=True)

    long_trial = replace(trial, options=options.model_copy(update={"visits": TRUTH_VISITS}), seed=LOGS)
    random = np.random.default_rng(0)
    rewards = []
    for step in long_trial.roll_out(logger):
        probabilities = offer_probabilities(target, step.before.states, Acting(temperature=1))
        offers = draw_columns(probabilities, random.random(len(step.numbers)))
        rewards.append(simulator.expected_rewards(step.before, offers[:, None], options))
    truth = np.concatenate(rewards).mean()

    covered = Counter()
    sizes = []
    with ray_session(), tempfile.TemporaryDirectory() as folder:
        for seed in range(LOGS):
            log, store = Path(folder, f"log-{seed}"), Path(folder, f"store-{seed}")
            times = write_simulated_log(replace(trial, seed=seed), "logger", logger, log)["timestamp"]
            middle = str(np.datetime64(int(np.median(times)), "s").astype("datetime64[M]"))
            found = evaluate(
                build(log, store, middle), {"it": target}, protocol="off-policy", temperature=1
            ).scores["it"]
            covered.update(
                key for key in ("ips", "snips", "dr") if found[f"{key}_low"] <= truth <= found[f"{key}_high"]
            )
            sizes.append((found["steps"], found["ess"]))
    print(f"True value {truth:.4f}, covered in {dict(covered)} of {LOGS} logs")
    print("Mean held-out steps {:,.0f}, effective {:,.0f}".format(*np.mean(sizes, axis=0)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, fidelity, returns, sensitivity, coverage)}
    if len(sys.argv) < 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](load_episodes(*sys.argv[2:4]), *sys.argv[4:])
