"""Runs the two ranking protocols, holdout and leave-last-out, and holds what all protocols share."""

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
from movielens_assets.evaluation.options import LEAVE_LAST_OUT, SLICES, EvaluationOptions
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.evaluation.result import Estimates, Evaluation
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps, last_of_each

# Each name has one policy, or one for each seed of its training.
NamedPolicies = Mapping[str, Sequence[Policy]]


def rank_next_movies(space: StateSpace, policies: NamedPolicies, options: EvaluationOptions) -> Evaluation:
    """Score every step of a holdout or, under leave-last-out, each user's last step in a snapshot."""
    negatives = options.sampled_negatives
    tallies = {
        name: [Tally(seed, space, options.k, negatives) for seed in seeds] for name, seeds in policies.items()
    }
    user_parts = []
    unseen_steps = 0
    for steps in scored_histories(space):
        rows = last_of_each(steps.user_start) if options.protocol == LEAVE_LAST_OUT else steps.rows
        user_parts.append(steps.user_ids[np.unique(steps.user[rows])])
        unseen_steps += int((steps.actions[rows] == 0).sum())
        for name, seeds in tallies.items():
            with naming_the_policy(name):
                for tally in seeds:
                    tally.add(steps, rows)
    user_ids = np.concatenate(user_parts)

    # Every tally has counted the same steps.
    first_tally = next(iter(tallies.values()))[0]
    steps_of_user = {slice_name: first_tally.steps_of_users(slice_name) for slice_name in SLICES}
    sizes = {slice_name: int(counts.sum()) for slice_name, counts in steps_of_user.items()}
    facts: dict[str, object] = {"users": len(user_ids), "steps": sizes["all"]}
    if options.protocol == LEAVE_LAST_OUT:
        facts |= {"leaks_future": True, "negatives": negatives or "all"}
        description = _describe_leave_last_out(space, len(user_ids), negatives)
    else:
        facts["unseen_share"] = unseen_steps / sizes["all"]
        new_users = int(np.count_nonzero(steps_of_user["new_users"]))
        description = _describe_holdout(space, len(user_ids), new_users, unseen_steps)
    if space.episodes.log_kind == "offers":
        rewarded_steps = int(first_tally.sums("all")[1][:, 0].sum())
        if rewarded_steps == 0:
            raise PolicyError(
                f"None of the {sizes['all']:,} offers to test on earned a reward, so no policy can do better "
                "than another. Test an earlier snapshot, whose holdout is longer."
            )
        facts["rewarded_steps"] = rewarded_steps
        description += (
            f" The steps are offers, and only the {rewarded_steps:,} that earned a reward are ranked. AUC is "
            "the chance that such an offer scores above one that earned none."
        )

    bootstrap = Bootstrap(len(user_ids))
    estimates = {}
    user_tables = []
    for name, seeds in tallies.items():
        estimates[name] = over_seeds([tally.estimates(bootstrap) for tally in seeds])
        for slice_name in SLICES:
            sums, counts = np.mean([tally.sums(slice_name) for tally in seeds], axis=0)
            user_tables.append(user_means(name, slice_name, user_ids, first_tally.metrics, sums, counts))
    return Evaluation(
        protocol=options.protocol,
        as_of=space.episodes.as_of,
        description=labelled(description, space.episodes),
        steps=sizes,
        estimates=estimates,
        facts=dict.fromkeys(tallies, facts),
        user_table=pa.concat_tables(user_tables),
    )


def _describe_holdout(space: StateSpace, users: int, new_users: int, unseen_steps: int) -> str:
    holdout = space.episodes
    candidates = "all" if space.repeats else "all unrated"
    return (
        f"{holdout.steps:,} held-out steps {holdout.span}, by {users:,} test users ({new_users:,} new), each "
        f"ranked against {candidates} movies. {unseen_steps / holdout.steps:.1%} name a movie that the "
        "snapshot hasn't seen, and count as misses."
    )


def _describe_leave_last_out(space: StateSpace, users: int, negatives: int | None) -> str:
    if negatives:
        candidates = f"{negatives} uniformly sampled"
    elif space.repeats:
        candidates = "all"
    else:
        candidates = "all unrated"
    return (
        "Leave-last-out LEAKS THE FUTURE: other users' later ratings are trained on. Use it only to "
        f"compare with papers. The last rating of {users:,} test users as of {space.episodes.as_of}, each "
        f"ranked against {candidates} movies, with same_time={space.episodes.recipe.same_time}."
    )


def scored_histories(space: StateSpace) -> Iterator[Steps]:
    """Yield the histories of each part that has steps to score, and report the progress."""
    done = 0
    for steps in space.histories():
        report("Scoring", done, space.episodes.steps)
        if len(steps.rows):
            yield steps
        done += len(steps.rows)
    report("Scoring", done, space.episodes.steps)


def labelled(description: str, episodes: EpisodeReader) -> str:
    """Start a result's description with a notice if its data is synthetic."""
    return f"Synthetic data. {description}" if episodes.synthetic else description


@contextmanager
def naming_the_policy(name: str) -> Iterator[None]:
    """Add the policy's name to any `PolicyError` that is raised inside."""
    try:
        yield
    except PolicyError as error:
        raise PolicyError(f"Can't score {name}. {error.problem}", *error.hints) from None


def over_seeds(seeds: Sequence[Estimates]) -> Estimates:
    """Average all the estimates of one policy's seeds."""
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
    """Make the rows of `Evaluation.per_user` for one policy and slice.

    `sums` and `counts` have a row for each user and a column for each metric. The first column of `counts`
    must have each user's number of `unit`, and a user with none gets no row.
    """
    users = np.flatnonzero(counts[:, 0])
    with np.errstate(invalid="ignore"):
        means = sums[users] / counts[users]
    repeated = to_arrow(np.zeros(len(users), np.int8))
    return table_of(
        policy=strings([policy]).take(repeated),
        slice=strings([slice_name]).take(repeated),
        user_id=to_arrow(user_ids).take(to_arrow(users)),
        **{unit: counts[users, 0].astype(np.int64)},
        **dict(zip(metrics, means.T, strict=True)),
    )
