"""Off-policy estimates: a policy's reward per step, from a log that another policy made."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.acting import Acting
from movielens_assets.evaluation.biases import Biases
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate
from movielens_assets.evaluation.options import EvaluationOptions
from movielens_assets.evaluation.protocols import Seeds, naming, over_seeds, user_means
from movielens_assets.evaluation.ranking import Policy, dense_runs
from movielens_assets.evaluation.result import Estimates, Evaluation
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps

FEWEST_STEPS, FEWEST_REWARDS = 100, 30  # effective ones, below which an interval can't be trusted
# The columns of each user's sums. A weight is the policy's chance of the logged action over its propensity.
STEPS, WEIGHT, WEIGHT_SQUARED, REWARD, REWARD_SIZE, REWARD_SQUARED, ROBUST = range(7)
_METRICS = ("ips", "snips", "dr")
_ABOVE, _BELOW = [REWARD, REWARD, ROBUST], [STEPS, WEIGHT, STEPS]


def off_policy(episodes: EpisodeReader, policies: Seeds, options: EvaluationOptions) -> Evaluation:
    if not episodes.has_propensities:
        raise PolicyError(
            "This log has no propensities (the chance with which each movie was offered), so nothing can "
            "correct for what its users were shown. If it has such a column, build with --set "
            "columns.propensity=NAME. Otherwise use the simulator: evaluate --protocol simulator."
        )
    holdout, acting = episodes.holdout(options.until), Acting.of(options)
    if holdout.steps == 0:
        raise PolicyError(holdout.advice)
    space, earlier = StateSpace(holdout), sampled_histories(StateSpace(episodes))
    biases = Biases.fit(earlier, earlier.rows, space.action_count)
    parts: dict[str, list[Array]] = {name: [] for name in policies}
    user_ids, done = [], 0
    for steps in space.histories():
        report("Scoring", done, holdout.steps)
        done += len(steps.rows)
        user_ids.append(steps.user_ids)
        for name, seeds in policies.items():
            with naming(name):
                parts[name].append(
                    np.array([weighted_sums(seed, acting, space, steps, biases) for seed in seeds])
                )
    report("Scoring", done, holdout.steps)

    ids, sums = np.concatenate(user_ids), {name: np.concatenate(each, axis=1) for name, each in parts.items()}
    bootstrap = Bootstrap(len(ids))
    doubts = {
        name: next(filter(None, (_doubt(seed, bootstrap) for seed in seeds)), None)
        for name, seeds in sums.items()
    }
    description = (
        f"Off-policy estimates of the reward per step, from {done:,} held-out steps {holdout.span}, by "
        f"{len(ids):,} users. They hold the logged states fixed: what a policy's offers would do to later "
        f"steps is not counted. A policy {acting}."
    )
    return Evaluation(
        options.protocol,
        episodes.as_of,
        "Synthetic data. " * episodes.synthetic + description,
        {"all": done},
        {
            name: over_seeds([reward_estimates(seed, bootstrap) for seed in seeds])
            for name, seeds in sums.items()
        },
        {name: {"users": len(ids), "steps": done, "warning": doubt} for name, doubt in doubts.items()},
        pa.concat_tables(
            user_means(
                name, "all", ids, _METRICS, *(seeds.mean(axis=0)[:, columns] for columns in (_ABOVE, _BELOW))
            )
            for name, seeds in sums.items()
        ),
        settings=asdict(acting),
    )


def weighted_sums(policy: Policy, acting: Acting, space: StateSpace, steps: Steps, biases: Biases) -> Array:
    """A row for each user, with the columns `STEPS` to `ROBUST`."""
    assert steps.propensities is not None
    rows, states = steps.rows, space.before(steps, steps.rows)
    logged, modelled = [], []
    for run in dense_runs(states):
        chances = acting.chances(policy, run)
        chances[:, 0] = 0  # a movie that the snapshot hasn't seen, or nothing to offer
        logged.append(chances[np.arange(len(run)), steps.actions[run.end]])
        modelled.append(chances @ np.column_stack([biases.movies, np.ones(space.action_count)]))
    weights, rewards = np.concatenate(logged) / steps.propensities[rows], steps.rewards[rows]
    offsets, (of_movies, offered) = biases.user_offsets(states), np.vstack(modelled).T
    robust = (
        of_movies + offered * offsets + weights * (rewards - biases.movies[steps.actions[rows]] - offsets)
    )
    gains = weights * rewards
    columns = np.ones(len(rows)), weights, weights**2, gains, np.abs(gains), gains**2, robust
    return np.column_stack([np.bincount(steps.user[rows], each, len(steps.user_ids)) for each in columns])


def reward_estimates(sums: Array, bootstrap: Bootstrap) -> Estimates:
    found = dict(zip(_METRICS, bootstrap.ratios(sums[:, _ABOVE], sums[:, _BELOW]), strict=True))
    share, mean = bootstrap.ratios(sums[:, [WEIGHT, WEIGHT]], sums[:, [WEIGHT_SQUARED, STEPS]])
    value, draws = (
        np.nan_to_num(sums[:, STEPS].sum() * each)
        for each in (share.value * mean.value, share.draws * mean.draws)
    )
    return {
        ("all", metric): each for metric, each in (found | {"ess": Estimate(float(value), draws)}).items()
    }


def _doubt(sums: Array, bootstrap: Bootstrap) -> str | None:
    totals = sums.sum(axis=0)
    steps, rewarded = (
        totals[size] ** 2 / (totals[square] or 1)
        for size, square in ((WEIGHT, WEIGHT_SQUARED), (REWARD_SIZE, REWARD_SQUARED))
    )
    if steps < FEWEST_STEPS:
        return f"An effective sample size of {steps:.0f} is too small to conclude anything."
    if rewarded < FEWEST_REWARDS:
        return f"It rests on about {rewarded:.0f} rewarded steps: too few to conclude anything."
    (mean,) = bootstrap.ratios(sums[:, [WEIGHT]], sums[:, [STEPS]])
    if abs(mean.value - 1) > max(0.05, 3 * np.std(mean.draws)):
        return (
            f"Its weights average {mean.value:.2f}, and should average 1. It offers movies that the logging "
            "policy never would, or the propensities are wrong, so its estimates are biased."
        )
    return None
