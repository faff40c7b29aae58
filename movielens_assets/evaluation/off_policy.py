"""Estimates a policy's reward per step from a log that another policy made.

A step's weight w is the policy's probability of the logged action, divided by the logged propensity. With
the reward r, the bias model's prediction q for the logged action, and its mean v under the policy:

    ips   = mean(w * r)
    snips = sum(w * r) / sum(w)
    dr    = mean(v + w * (r - q))
    ess   = sum(w) ** 2 / sum(w ** 2)
"""

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.hints import set_keys
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.acting import offer_probabilities
from movielens_assets.evaluation.biases import Biases
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate
from movielens_assets.evaluation.options import Acting, EvaluationOptions
from movielens_assets.evaluation.protocols import (
    NamedPolicies,
    labelled,
    naming_the_policy,
    over_seeds,
    scored_histories,
    user_means,
)
from movielens_assets.evaluation.ranking import Policy, dense_chunks
from movielens_assets.evaluation.result import Estimates, Evaluation
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps

# An estimate that rests on fewer effective steps, or effective rewarded steps, gets a warning.
_FEWEST_STEPS = 100
_FEWEST_REWARDS = 30

# These are the columns of each user's sums. A gain is a weight times a reward.
_STEPS, _WEIGHT, _WEIGHT_SQUARED, _GAIN, _GAIN_SIZE, _GAIN_SQUARED, _ROBUST = range(7)
_METRICS = ("ips", "snips", "dr")
_NUMERATORS = [_GAIN, _GAIN, _ROBUST]
_DENOMINATORS = [_STEPS, _WEIGHT, _STEPS]


def require_propensities(episodes: EpisodeReader) -> None:
    """Refuse a log that doesn't say with what probability each movie was offered."""
    if not episodes.has_propensities:
        raise PolicyError(
            "This log has no propensities (the chance with which each movie was offered), so nothing can "
            "correct for what its users were shown. The protocol simulator needs none.",
            set_keys("If the log has such a column, build it", "columns.propensity=NAME"),
        )


def estimate_off_policy(space: StateSpace, policies: NamedPolicies, options: EvaluationOptions) -> Evaluation:
    """Estimate each policy's reward per step on a holdout that has propensities."""
    holdout = space.episodes
    earlier = sampled_histories(StateSpace(holdout.snapshot))
    biases = Biases.fit(earlier, earlier.rows, space.action_count)

    parts: dict[str, list[Array]] = {name: [] for name in policies}
    user_parts = []
    for steps in scored_histories(space):
        user_parts.append(steps.user_ids[np.unique(steps.user[steps.rows])])
        for name, seeds in policies.items():
            with naming_the_policy(name):
                parts[name].append(np.array([weighted_sums(s, options, space, steps, biases) for s in seeds]))
    user_ids = np.concatenate(user_parts)

    bootstrap = Bootstrap(len(user_ids))
    estimates = {}
    facts = {}
    user_tables = []
    for name in policies:
        sums = np.concatenate(parts[name], axis=1)  # It is indexed by seed, by user and by column.
        estimates[name] = over_seeds([reward_estimates(of_seed, bootstrap) for of_seed in sums])
        warnings = filter(None, (_warning(of_seed, bootstrap) for of_seed in sums))
        facts[name] = {"users": len(user_ids), "steps": holdout.steps, "warning": next(warnings, None)}
        means = sums.mean(axis=0)
        user_tables.append(
            user_means(name, "all", user_ids, _METRICS, means[:, _NUMERATORS], means[:, _DENOMINATORS])
        )

    description = (
        f"Off-policy estimates of the reward per step, from {holdout.steps:,} held-out steps {holdout.span}, "
        f"by {len(user_ids):,} users. They hold the logged states fixed: what a policy's offers would do to "
        f"later steps is not counted. A policy {options.describe_acting()}."
    )
    return Evaluation(
        protocol=options.protocol,
        as_of=holdout.as_of,
        description=labelled(description, holdout),
        steps={"all": holdout.steps},
        estimates=estimates,
        facts=facts,
        user_table=pa.concat_tables(user_tables),
        settings={name: getattr(options, name) for name in Acting.model_fields},
    )


def weighted_sums(policy: Policy, acting: Acting, space: StateSpace, steps: Steps, biases: Biases) -> Array:
    """Return the sums that `reward_estimates` needs, with a row for each user who has held-out steps."""
    assert steps.propensities is not None
    rows = steps.rows
    states = space.before(steps, rows)
    reward_and_one = np.column_stack([biases.movies, np.ones(space.action_count)])
    of_logged_action = []
    expectations = []
    for chunk in dense_chunks(states):
        probabilities = offer_probabilities(policy, chunk, acting)
        probabilities[:, 0] = 0  # Action 0 is a movie that the snapshot hasn't seen, or no offer at all.
        of_logged_action.append(probabilities[np.arange(len(chunk)), steps.actions[chunk.end]])
        expectations.append(probabilities @ reward_and_one)
    expected_movie_reward, offer_probability = np.vstack(expectations).T

    weights = np.concatenate(of_logged_action) / steps.propensities[rows]
    rewards = steps.rewards[rows]
    offsets = biases.user_offsets(states)
    errors = rewards - biases.movies[steps.actions[rows]] - offsets
    robust = expected_movie_reward + offer_probability * offsets + weights * errors
    gains = weights * rewards

    _, users = np.unique(steps.user[rows], return_inverse=True)
    columns = (np.ones(len(rows)), weights, weights**2, gains, np.abs(gains), gains**2, robust)
    return np.column_stack([np.bincount(users, column) for column in columns])


def reward_estimates(sums: Array, bootstrap: Bootstrap) -> Estimates:
    """Turn the users' `weighted_sums` into the three estimates and the effective sample size."""
    ratios = bootstrap.ratios(sums[:, _NUMERATORS], sums[:, _DENOMINATORS])
    estimates = {("all", metric): ratio for metric, ratio in zip(_METRICS, ratios, strict=True)}

    # As a product of two ratios, the effective sample size is that of a log with this many steps.
    evenness, mean_weight = bootstrap.ratios(sums[:, [_WEIGHT, _WEIGHT]], sums[:, [_WEIGHT_SQUARED, _STEPS]])
    steps = sums[:, _STEPS].sum()
    size = np.nan_to_num(steps * evenness.value * mean_weight.value)
    estimates["all", "ess"] = Estimate(float(size), steps * evenness.draws * mean_weight.draws)
    return estimates


def _warning(sums: Array, bootstrap: Bootstrap) -> str | None:
    """Say why the estimates from these sums can't be trusted, if so."""
    totals = sums.sum(axis=0)
    effective_steps = totals[_WEIGHT] ** 2 / (totals[_WEIGHT_SQUARED] or 1)
    if effective_steps < _FEWEST_STEPS:
        return f"An effective sample size of {effective_steps:.0f} is too small to conclude anything."

    effective_rewards = totals[_GAIN_SIZE] ** 2 / (totals[_GAIN_SQUARED] or 1)
    if effective_rewards < _FEWEST_REWARDS:
        return f"It rests on about {effective_rewards:.0f} rewarded steps: too few to conclude anything."

    mean_weight = totals[_WEIGHT] / totals[_STEPS]
    weights, steps = bootstrap.resampled_sums(sums[:, [_WEIGHT, _STEPS]])
    if abs(mean_weight - 1) > max(0.05, 3 * np.std(weights / steps)):
        return (
            f"Its weights average {mean_weight:.2f}, and should average 1. It offers movies that the logging "
            "policy never would, or the propensities are wrong, so its estimates are biased."
        )
    return None
