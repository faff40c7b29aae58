"""Defines what a policy is, and finds the few best actions that one offers in each state."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from movielens_assets.common.arrays import Array
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.threads import THREADS, map_in_threads
from movielens_assets.observations.batch import Batch

_SCORES_AT_ONCE = 4_000_000
_MOST_SCORES = 16_000_000
_SCORES_FOR_A_THREAD = 2_000_000
_FEWEST_ROWS = 128
_MOST_ROWS = 2048

# A policy returns scores with a row for each state and a column for each action. Higher is better, and
# minus infinity means never.
Policy = Callable[[Batch], ArrayLike]
# A shortlist is some actions and their scores, each with a row for each state.
Shortlist = tuple[Array, Array]


@runtime_checkable
class Shortlisting(Protocol):
    """Such a policy can find its best actions without scoring them all. Several threads may ask at once."""

    def shortlist(self, batch: Batch, count: int) -> Shortlist:
        """Return distinct allowed actions that include each row's `count` best, padded with -inf scores."""


@runtime_checkable
class ScoringOffers(Protocol):
    """Such a policy can score one action in each state, without scoring them all."""

    def score_offers(self, batch: Batch, actions: Array) -> Array:
        """Return the score of each row's action, whether or not it is allowed."""


def offer_scores(policy: Policy, batch: Batch, actions: Array) -> Array:
    """Return the policy's score for each row's action. No mask applies, since these offers were made."""
    size = _MOST_ROWS if isinstance(policy, ScoringOffers) else rows_at_once(batch)
    scores = np.empty(len(batch))
    for rows in row_slices(len(batch), size):
        chunk = batch[rows]
        if isinstance(policy, ScoringOffers):
            scores[rows] = policy.score_offers(chunk, actions[rows])
        else:
            of_all_actions = _checked_scores(policy, chunk)
            _refuse_nan(of_all_actions, chunk)
            scores[rows] = of_all_actions[np.arange(len(chunk)), actions[rows]]
    return scores


def scores_of(policy: Policy, batch: Batch) -> Array:
    """Return the policy's checked scores as a new array, with -inf for every action that isn't allowed."""
    scores = _checked_scores(policy, batch).copy()
    _refuse_nan(scores, batch)
    batch.rule_out(scores)
    return scores


def top_actions(policy: Policy, batch: Batch, k: int = 10) -> Shortlist:
    """Find a policy's best allowed actions in each state.

    Args:
        policy: Any callable from a batch to scores.
        batch: The states, such as those of `episodes.states()`.
        k: The length of each list.

    Returns:
        The actions and their scores, best first, with a row for each state. A list for which fewer than `k`
        actions are left ends in action 0.

    Example:
        ```python
        actions, scores = top_actions(policy, episodes.states([1, 2]), k=10)
        movie_ids = episodes.encoders.movie_encoder.decode(actions)
        ```
    """
    actions, scores = zip(*top_lists(policy, batch, k), strict=True)
    return np.concatenate(actions), np.concatenate(scores)


def top_lists(policy: Policy, batch: Batch, k: int) -> Iterator[Shortlist]:
    """Yield `top_actions` for one chunk of rows after another. Only the calling thread calls the policy."""
    if isinstance(policy, Shortlisting):
        return _shortlists(policy, batch, k)
    return (_top_of_scores(_checked_scores(policy, chunk), chunk, k) for chunk in dense_chunks(batch))


def _shortlists(policy: Shortlisting, batch: Batch, k: int) -> Iterator[Shortlist]:
    def top(chunk: Batch) -> Shortlist:
        return _best_first(*policy.shortlist(chunk, k), k)

    if len(batch) <= rows_at_once(batch):
        yield top(batch)
        return
    # Each thread gets as many chunks, and multiplies on its own core, where BLAS would use them all.
    chunk_count = THREADS * math.ceil(len(batch) / (THREADS * _MOST_ROWS))
    slices = row_slices(len(batch), math.ceil(len(batch) / chunk_count))
    with threadpool_limits(1, "blas"):
        yield from map_in_threads(top, (batch[rows] for rows in slices))


def dense_chunks(batch: Batch) -> Iterator[Batch]:
    """Split a batch into chunks that are small enough to hold a score for every action."""
    return (batch[rows] for rows in row_slices(len(batch), rows_at_once(batch)))


def rows_at_once(batch: Batch) -> int:
    """Return for how many of the batch's rows all actions should be scored in one call."""
    return rows_of_width(batch.action_count)


def rows_of_width(width: int) -> int:
    """Return how many rows of this many scores should be held at once."""
    # A network reads every movie's embedding once for each call, so calls are kept large while they fit.
    fewest = min(_FEWEST_ROWS, math.ceil(_MOST_SCORES / width))
    return min(max(fewest, _SCORES_AT_ONCE // width), _MOST_ROWS)


def row_slices(count: int, size: int) -> list[slice]:
    """Split `count` rows into slices of `size`. No rows give one empty slice."""
    return [slice(first, first + size) for first in range(0, max(count, 1), size)]


def _top_of_scores(scores: Array, batch: Batch, k: int) -> Shortlist:
    def top(rows: slice) -> Shortlist:
        return _top_allowed(scores[rows], batch[rows], k)

    parts = row_slices(len(batch), max(1, _SCORES_FOR_A_THREAD // batch.action_count))
    if len(parts) == 1:
        return top(parts[0])
    actions, best = zip(*map_in_threads(top, parts), strict=True)
    return np.concatenate(actions), np.concatenate(best)


def _top_allowed(scores: Array, batch: Batch, k: int) -> Shortlist:
    # The scores are masked in place and then put back, since a policy may keep them and a copy is slow.
    masked = batch.ruled_out()
    kept = [scores[index] for index in masked]
    try:
        for index in masked:
            scores[index] = -np.inf
        actions = highest(scores, k)
        best = np.take_along_axis(scores, actions, axis=1)
    finally:
        for index, values in zip(masked, kept, strict=True):
            scores[index] = values
    # NaN sorts highest, so if there is one, it is among the best scores or the masked ones.
    if any(np.isnan(values).any() for values in (best, *kept)):
        _refuse_nan(scores, batch)
    return _best_first(actions, best, k)


def _checked_scores(policy: Policy, batch: Batch) -> Array:
    """Call the policy, and refuse a result that isn't a number for each state and action."""
    result = policy(batch)
    if hasattr(result, "detach"):  # It is a torch tensor.
        result = result.detach().cpu()
    expected = f"an array of shape ({len(batch)}, {batch.action_count})"
    meaning = "a row for each state of the batch, and a column for each action, code 0 included"
    try:
        scores = np.asarray(result)
    except ValueError:
        raise PolicyError(f"A policy must return {expected}: {meaning}. Its rows differ in length.") from None
    if scores.dtype.kind not in "biuf":
        found = f"{scores.dtype} values" if scores.ndim else type(result).__name__
        raise PolicyError(f"A policy must return numbers, as {expected}, not {found}.")
    if scores.shape != (len(batch), batch.action_count):
        raise PolicyError(f"A policy must return {expected}: {meaning}. It returned shape {scores.shape}.")
    return np.require(scores, np.result_type(scores.dtype, np.float32), ["C_CONTIGUOUS", "WRITEABLE"])


def _refuse_nan(scores: Array, batch: Batch) -> None:
    if np.isnan(scores.max(initial=0)):
        row, action = np.argwhere(np.isnan(scores))[0]
        raise PolicyError(
            f"A policy returned NaN, first for user {batch.user_ids[row]} and action {action}. "
            "To rule an action out, give it -inf."
        )


def _best_first(actions: Array, scores: Array, k: int) -> Shortlist:
    """Sort each row, and cut or pad it to `k` columns. Among equal scores, the lower action comes first."""
    missing = k - actions.shape[1]
    if missing > 0:
        actions = np.pad(actions, [(0, 0), (0, missing)])
        scores = np.pad(scores, [(0, 0), (0, missing)], constant_values=-np.inf)
    order = np.lexsort((actions, -scores))[:, :k]
    actions = np.take_along_axis(actions, order, axis=1)
    scores = np.take_along_axis(scores, order, axis=1)
    return np.where(scores > -np.inf, actions, 0), scores


def highest(scores: Array, count: int) -> Array:
    """Return the columns of each row's `count` highest scores, in no order.

    They lie in the `count` groups of columns whose maxima are highest, and maxima are far cheaper to find
    than a partition of the whole row.
    """
    rows, width = scores.shape
    groups = math.isqrt(count * width)
    if groups <= count or rows == 0:
        return np.argsort(scores, axis=1)[:, -count:]
    size = width // groups
    maxima = scores[:, : size * groups].reshape(rows, size, groups).max(axis=1)
    members = np.argpartition(maxima, -count, axis=1)[:, -count:, None] + np.arange(size) * groups
    ungrouped = np.tile(np.arange(size * groups, width), (rows, 1))
    candidates = np.hstack([members.reshape(rows, -1), ungrouped])
    best = np.argpartition(np.take_along_axis(scores, candidates, axis=1), -count, axis=1)[:, -count:]
    return np.take_along_axis(candidates, best, axis=1)
