"""Estimates a policy's reward per step from a log that another policy made.

A step's weight w is the policy's probability of the logged action, divided by the logged propensity. With
the reward r, the bias model's prediction q for the logged action, and its mean v under the policy:

    ips   = mean(w * r)
    snips = sum(w * r) / sum(w)
    dr    = mean(v + w * (r - q))
    ess   = sum(w) ** 2 / sum(w ** 2)

The return of whole episodes is estimated from the same weights, in `returns.py`.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.hints import set_keys
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.acting import offer_probabilities
from movielens_assets.evaluation.biases import Biases
from movielens_assets.evaluation.bootstrap import Bootstrap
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
from movielens_assets.evaluation.reliability import COUNT, WEIGHT, effective_size, reason_for_doubt
from movielens_assets.evaluation.result import WITHHELD, Estimates, Evaluation
from movielens_assets.evaluation.returns import RETURN, WeightedEpisodes, estimate_return
from movielens_assets.evaluation.sample import sampled_histories
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps

# Each user's sums have the five columns of `reliability`, and then these two.
_GAIN, _ROBUST = 5, 6
_METRICS = ("ips", "snips", "dr")
_NUMERATORS = [_GAIN, _GAIN, _ROBUST]
_DENOMINATORS = [COUNT, WEIGHT, COUNT]


class WeighedSteps(NamedTuple):
    """This is what one policy makes of some users' held-out steps.

    Attributes:
        sums: The sums that `reward_estimates` needs, with a row for each user.
        episodes: The episodes that `estimate_return` needs.
    """

    sums: Array
    episodes: WeightedEpisodes


def require_propensities(episodes: EpisodeReader) -> None:
    """Refuse a log that doesn't say with what probability each movie was offered."""
    if not episodes.has_propensities:
        raise PolicyError(
            "This log has no propensities (the chance with which each movie was offered), so nothing can "
            "correct for what its users were shown. The protocol simulator needs none.",
            set_keys("If the log has such a column, build it", "columns.propensity=NAME"),
        )


def estimate_off_policy(space: StateSpace, policies: NamedPolicies, options: EvaluationOptions) -> Evaluation:
    """Estimate each policy's reward per step, and its return, on a holdout that has propensities."""
    holdout = space.episodes
    earlier = sampled_histories(StateSpace(holdout.snapshot))
    biases = Biases.fit(earlier, earlier.rows, space.action_count)

    # Each seed of each policy has a list of parts.
    parts: dict[str, list[list[WeighedSteps]]] = {name: [[] for _ in policies[name]] for name in policies}
    user_parts: list[Array] = []
    logged_reward = 0.0
    for steps in scored_histories(space):
        logged_reward += float(steps.rewards[steps.rows].sum(dtype=np.float64)) / holdout.steps
        first_user = sum(map(len, user_parts))
        user_parts.append(steps.user_ids[np.unique(steps.user[steps.rows])])
        for name, seeds in policies.items():
            with naming_the_policy(name):
                for seed, of_seed in zip(seeds, parts[name], strict=True):
                    of_seed.append(weigh_steps(seed, options, space, steps, biases, first_user))
    user_ids = np.concatenate(user_parts)

    bootstrap = Bootstrap(len(user_ids))
    estimates = {}
    facts = {}
    user_tables = []
    for name in policies:
        sums = [np.concatenate([part.sums for part in of_seed]) for of_seed in parts[name]]
        episodes = [WeightedEpisodes.joined([part.episodes for part in of_seed]) for of_seed in parts[name]]
        returns, reasons = zip(
            *(estimate_return(each, options.gamma, bootstrap) for each in episodes), strict=True
        )
        estimates[name] = over_seeds([reward_estimates(each, bootstrap) for each in sums]) | over_seeds(
            returns
        )
        warnings = [reason_for_doubt(each, bootstrap, "steps") for each in sums]
        episode_count = episodes[0].count
        facts[name] = {
            "users": len(user_ids),
            "steps": holdout.steps,
            "episodes": episode_count,
            "logged_reward": logged_reward,
            "warning": next(filter(None, warnings), None),
            RETURN + WITHHELD: next(filter(None, reasons), None),
        }
        means = np.mean(sums, axis=0)
        user_tables.append(
            user_means(name, "all", user_ids, _METRICS, means[:, _NUMERATORS], means[:, _DENOMINATORS])
        )

    description = (
        f"Off-policy estimates of the reward per step, from {holdout.steps:,} held-out steps {holdout.span}, "
        f"by {len(user_ids):,} users. They hold the logged states fixed: what a policy's offers would do to "
        f"later steps is not counted. The return does count that. It is from the {episode_count:,} episodes "
        f"that begin in the holdout, with gamma={options.gamma:g}. A policy {options.describe_acting()}. "
        f"The logging policy earned {logged_reward:.6f} per step."
    )
    return Evaluation(
        protocol=options.protocol,
        as_of=holdout.as_of,
        description=labelled(description, holdout),
        steps={"all": holdout.steps},
        estimates=estimates,
        facts=facts,
        user_table=pa.concat_tables(user_tables),
        settings={name: getattr(options, name) for name in (*Acting.model_fields, "gamma")},
    )


def weigh_steps(
    policy: Policy, acting: Acting, space: StateSpace, steps: Steps, biases: Biases, first_user: int = 0
) -> WeighedSteps:
    """Weigh the held-out steps for one policy. Users who have any are numbered from `first_user`."""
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
    columns = (np.ones(len(rows)), weights, weights**2, np.abs(gains), gains**2, gains, robust)
    sums = np.column_stack([np.bincount(users, column) for column in columns])
    return WeighedSteps(sums, WeightedEpisodes.of(steps, weights, first_user + users))


def reward_estimates(sums: Array, bootstrap: Bootstrap) -> Estimates:
    """Turn the users' sums into the three estimates and the effective sample size."""
    ratios = bootstrap.ratios(sums[:, _NUMERATORS], sums[:, _DENOMINATORS])
    estimates = {("all", metric): ratio for metric, ratio in zip(_METRICS, ratios, strict=True)}

    return estimates | {("all", "ess"): effective_size(sums, bootstrap)}
