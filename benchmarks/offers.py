"""Measures how well `q` learns from logs of offers, and how well an episode's return is estimated.

python benchmarks/offers.py clicks KUAIRAND [AS_OF [UNTIL]]
python benchmarks/offers.py earnings ML_100K
python benchmarks/offers.py returns ML_100K

The figures are in docs/reference/policies.md and docs/reference/off-policy.md. Run it from the repository's
root, with OMP_NUM_THREADS=1.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from movielens_assets import EpisodeDataset, evaluate, load_episodes
from movielens_assets.evaluation.options import SimulationOptions
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.observations.batch import Batch
from movielens_assets.simulator.rollouts import Trial

SEEDS = 3
MAX_STEPS = 30
LOG_VISITS = 20_000
TRUTH_VISITS = 10_000
# The simulated log spans ten months. This snapshot has about a fifth of its visits, and holds out the rest.
EARLY_SNAPSHOT = "1997-07"


def command(*arguments: object) -> float:
    """Run a subcommand, and return the CPU seconds that it took."""
    program = Path(sys.executable).with_name("movielens-assets")
    before = os.times()
    subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def clicks(folder: Path, source: str, as_of: str = "2022-05-05", until: str | None = None) -> None:
    """Train `q` with its defaults on KuaiRand, and score it on the later days."""
    build = ["build", source, "--period", "day", "--as-of", as_of, "--set", "context_columns=tab"]
    command(*build, "--store", folder)
    holdout = ["--until", until] if until else []
    seconds = command("train", *holdout, "--store", folder)
    command("train", "--seeds", SEEDS, *holdout, "--store", folder)

    result = evaluate(load_episodes(folder), ["q", "mean_reward", "popularity"], until=until)
    print(f"The command trained one seed in {seconds:.0f} CPU seconds.")
    print(result.against("mean_reward").text(["all"]))


def by_popularity(batch: Batch) -> np.ndarray:
    """Act as the logger: at temperature 1, offer movies in proportion to their ratings in the snapshot."""
    return np.tile(np.log(_counts(batch.space.episodes)), (len(batch), 1))


_counted: dict[str, np.ndarray] = {}


def _counts(episodes: EpisodeDataset) -> np.ndarray:
    """Count each action's steps, once for each snapshot. Action 0 gets 1, and is never allowed."""
    if episodes.version not in _counted:
        _counted[episodes.version] = np.bincount(episodes.to_pandas()["action"]).clip(min=1)
    return _counted[episodes.version]


def simulated_log(folder: Path, source: str, *build_flags: str) -> tuple[EpisodeDataset, EpisodeDataset]:
    """Build ML-100K, let the logger act in its simulator, and build that log. Return both snapshots."""
    real, log, logged = folder / "real", folder / "log", folder / "logged"
    command("build", source, "--as-of", "1998-03", "--store", real)
    acting = ["--policy", "benchmarks.offers:by_popularity", "--temperature", 1, "--epsilon", 0]
    command("simulate", log, *acting, "--episodes", LOG_VISITS, "--max-steps", MAX_STEPS, "--store", real)
    command("build", log, *build_flags, "--set", "rating_range=[1,5]", "--store", logged)
    return load_episodes(real), load_episodes(logged)


def earnings(folder: Path, source: str) -> None:
    """Train `q` and `bc` on a simulated log, and compare what they earn in the simulator that wrote it."""
    real, logged = simulated_log(folder, source)
    policies = {}
    for algorithm in ("q", "bc"):
        command("train", "--algorithm", algorithm, "--seeds", SEEDS, "--store", logged.store.url)
        policies[algorithm] = [logged.policy(algorithm, seed) for seed in range(SEEDS)]

    options = {"protocol": "simulator", "max_steps": MAX_STEPS, "show_refusals": True}
    print(f"The log has {logged.steps:,} offers.")
    print(evaluate(real, policies, **options).against("bc"))
    print(evaluate(real, {"logger": by_popularity}, temperature=1, **options).verdict)


def returns(folder: Path, source: str) -> None:
    """Compare the estimated returns of policies, near the logger and far from it, with simulated ones."""
    real, logged = simulated_log(folder, source, "--as-of", EARLY_SNAPSHOT)
    counts = _counts(real)
    steps = real.to_pandas()
    mean_rewards = np.bincount(steps["action"], steps["reward"]) / counts

    def from_table(scores: np.ndarray) -> Policy:
        """Make a policy that works in both stores, which have other codes for the same movies."""

        def policy(batch: Batch) -> np.ndarray:
            actions = real.encoders.movie_encoder.encode(batch.space.encoders.movie_encoder.movie_ids)
            return np.tile(scores[np.append(0, actions)], (len(batch), 1))

        return policy

    logger = from_table(np.log(counts))
    cases = {
        "The logger": (logger, {"temperature": 1}),
        "The logger at temperature 0.8": (logger, {"temperature": 0.8}),
        "The logger with 10% uniform offers": (logger, {"temperature": 1, "epsilon": 0.1}),
        "The logger, tilted to good ratings": (
            from_table(np.log(counts) + 2 * mean_rewards),
            {"temperature": 1},
        ),
        "The logger at temperature 0.5": (logger, {"temperature": 0.5}),
        "Uniform": (logger, {"epsilon": 1}),
        "Greedy: the logger's likeliest movie": (logger, {}),
    }
    simulator = real.simulator()
    print("| Policy | Simulated return | `return_wpdis` | Error | `return_ess` | Warning |")
    for name, (policy, acting) in cases.items():
        options = SimulationOptions(visits=TRUTH_VISITS, max_steps=MAX_STEPS, show_refusals=True, **acting)
        simulated = Trial(simulator, options, seed=1, newcomers=True).totals(policy)[:, 0]
        truth = f"{simulated.mean():.2f} ± {simulated.std() / len(simulated) ** 0.5:.2f}"
        found = evaluate(logged, {name: policy}, protocol="off-policy", **acting).scores[name]
        estimate = "Withheld | "
        if found["return_wpdis"] is not None:
            estimate = "{return_wpdis:.2f} [{return_wpdis_low:.2f}, {return_wpdis_high:.2f}] | ".format(
                **found
            )
            estimate += f"{found['return_wpdis'] / simulated.mean() - 1:+.0%}"
        warning = found["warning"] or found["return_wpdis_withheld"] or ""
        print(f"| {name} | {truth} | {estimate} | {found['return_ess']:,.0f} | {warning} |", flush=True)
    print(f"The holdout has {found['episodes']:,} episodes and {found['steps']:,} steps.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clicks, earnings, returns)}
    if len(sys.argv) < 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1]](Path(scratch), *sys.argv[2:])
