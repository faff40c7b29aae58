"""The ranking protocols: the holdout, and leave-last-out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, strings, table_of, to_arrow
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.progress import report
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate
from movielens_assets.evaluation.metrics import Tally
from movielens_assets.evaluation.options import LEAVE_LAST_OUT, SAMPLED_NEGATIVES, SLICES, EvaluationOptions
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.evaluation.result import Estimates, Evaluation
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import last_of_each

Seeds = Mapping[str, Sequence[Policy]]  # by name: a policy, or one for each seed of a training run


def on_holdout(episodes: EpisodeReader, policies: Seeds, options: EvaluationOptions) -> Evaluation:
    holdout = episodes.holdout(options.until)
    if holdout.steps == 0:
        raise PolicyError(holdout.advice)
    return _rank_next_movies(StateSpace(holdout), policies, options)


def leave_last_out(episodes: EpisodeReader, policies: Seeds, options: EvaluationOptions) -> Evaluation:
    return _rank_next_movies(StateSpace(episodes), policies, options)


def _rank_next_movies(space: StateSpace, policies: Seeds, options: EvaluationOptions) -> Evaluation:
    """Score a holdout's every step or, with leave-last-out, each user's last step in a snapshot."""
    episodes, leaves_last = space.episodes, options.protocol == LEAVE_LAST_OUT
    sampled = options.negatives or SAMPLED_NEGATIVES
    negatives = sampled if leaves_last and isinstance(sampled, int) else None
    tallies = {
        name: [Tally(seed, space, options.k, negatives) for seed in seeds] for name, seeds in policies.items()
    }
    user_ids, unseen, done = [], 0, 0
    for steps in space.histories():
        report("Scoring", done, episodes.steps)
        done += len(steps.rows)
        rows = last_of_each(steps.user_start) if leaves_last else steps.rows
        user_ids.append(steps.user_ids)
        unseen += int((steps.actions[rows] == 0).sum())
        for name, seeds in tallies.items():
            with naming(name):
                for tally in seeds:
                    tally.add(steps, rows)
    report("Scoring", done, episodes.steps)

    first, ids = next(iter(tallies.values()))[0], np.concatenate(user_ids)
    steps_of_user = {name: first.sums(name)[1][:, 0].astype(np.int64) for name in SLICES}
    sizes = {name: int(counts.sum()) for name, counts in steps_of_user.items()}
    facts: dict[str, object] = {"users": len(ids), "steps": sizes["all"]}
    if episodes.is_holdout:
        facts["unseen_share"] = unseen / sizes["all"]
        description = (
            f"{sizes['all']:,} held-out steps {episodes.span}, by {len(ids):,} test users "
            f"({np.count_nonzero(steps_of_user['new_users']):,} new), each ranked against all "
            f"{'' if space.repeats else 'unrated '}movies. {unseen / sizes['all']:.1%} name a movie that the "
            "snapshot hasn't seen, and count as misses."
        )
    else:
        facts |= {"leaks_future": True, "negatives": negatives or "all"}
        rivals = f"{negatives} uniformly sampled" if negatives else "all" if space.repeats else "all unrated"
        description = (
            "Leave-last-out LEAKS THE FUTURE: other users' later ratings are trained on. Use it only to "
            f"compare with papers. The last rating of {len(ids):,} test users as of {episodes.as_of}, each "
            f"ranked against {rivals} movies, with same_time={episodes.recipe.same_time}."
        )
    bootstrap = Bootstrap(len(ids))
    return Evaluation(
        options.protocol,
        episodes.as_of,
        "Synthetic data. " * episodes.synthetic + description,
        sizes,
        {
            name: over_seeds([tally.estimates(bootstrap) for tally in seeds])
            for name, seeds in tallies.items()
        },
        dict.fromkeys(tallies, facts),
        pa.concat_tables(
            user_means(name, part, ids, first.metrics, *np.mean([each.sums(part) for each in seeds], axis=0))
            for name, seeds in tallies.items()
            for part in SLICES
        ),
    )


@contextmanager
def naming(policy: str) -> Iterator[None]:
    """Say which policy a complaint is about."""
    try:
        yield
    except PolicyError as error:
        raise PolicyError(f"Can't score {policy}. {error}") from None


def over_seeds(seeds: Sequence[Estimates]) -> Estimates:
    return {key: Estimate.over_seeds([estimates[key] for estimates in seeds]) for key in seeds[0]}


def user_means(
    policy: str,
    slice_name: str,
    user_ids: Array,
    metrics: Sequence[str],
    sums: Array,
    counts: Array,
    unit: str = "steps",
) -> pa.Table:
    """Rows of `Evaluation.per_user`. The first column of `counts` has each user's steps or visits."""
    users = np.flatnonzero(counts[:, 0])
    with np.errstate(invalid="ignore"):
        means = sums[users] / counts[users]
    each = to_arrow(np.zeros(len(users), np.int8))
    return table_of(
        policy=strings([policy]).take(each),
        slice=strings([slice_name]).take(each),
        user_id=to_arrow(user_ids).take(to_arrow(users)),
        **{unit: counts[users, 0].astype(np.int64)},
        **dict(zip(metrics, means.T, strict=True)),
    )
