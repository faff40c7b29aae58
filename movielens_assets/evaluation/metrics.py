"""Computes the metrics of logged steps: where a policy ranks their movies and, for offers, the AUC."""

from collections.abc import Sequence

import numpy as np

from movielens_assets.common.arrays import Array, spans
from movielens_assets.evaluation.auc import estimate_auc
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate
from movielens_assets.evaluation.liked import is_liked, is_rewarded
from movielens_assets.evaluation.options import SLICES
from movielens_assets.evaluation.ranking import Policy, dense_chunks, offer_scores, scores_of, top_lists
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps

AUC = "auc"

# Each user's sums start with two counts of steps. The metrics follow, each a mean over one of those counts.
_STEPS, _LIKED_STEPS, _FIRST_METRIC = range(3)
_DENOMINATORS = {"hr": _STEPS, "ndcg": _STEPS, "mrr": _STEPS, "liked_hr": _LIKED_STEPS}


def metric_name(kind: str, k: int) -> str:
    """Name a metric for lists of length `k`, as in `hr_at_10`. Coverage at 10 is plain `coverage`."""
    return "coverage" if (kind, k) == ("coverage", 10) else f"{kind}_at_{k}"


class Tally:
    """A tally adds up one policy's ranking metrics over test steps, for each user.

    The true movie's rank is the number of allowed movies that score at least as high, so a tie counts
    against it. With hit = (rank <= k), a step adds hit to HR, hit / log2(rank + 1) to NDCG, and hit / rank
    to MRR.

    On a log of offers, only the rewarded steps are ranked, since a policy that repeats an offer which earned
    nothing deserves no credit. There the first metric is the AUC, which takes every step.

    Each user has two cells: cell 2 * user for the steps within a visit, and the next for the steps that
    start one. Every slice is a set of cells.

    Args:
        policy: The policy to score.
        space: The state space of the test steps.
        k: The lengths of the lists, in rising order.
        negatives: How many sampled movies the true one is ranked against. None means all movies.
    """

    def __init__(
        self, policy: Policy, space: StateSpace, k: Sequence[int], negatives: int | None = None
    ) -> None:
        self.metrics = [metric_name(kind, length) for length in k for kind in _DENOMINATORS]
        self.users = 0
        self._policy = policy
        self._space = space
        self._k = np.array(k)
        self._negatives = negatives
        self._random = np.random.default_rng(0)
        self._has_offers = space.episodes.log_kind == "offers"
        self._steps_in_cell: list[Array] = []
        self._offers: list[tuple[Array, Array, Array]] = []  # their scores, if they were rewarded, and cells
        self._sums: list[Array] = []  # Each is indexed by user, by the user's cell, and by column.
        self._is_new_user: list[Array] = []
        self._listed: list[Array] = []  # `_record_listed` says what these hold.

    def add(self, steps: Steps, rows: Array) -> None:
        """Score these rows of `steps`. They must be in order, and no other call may name their users."""
        users, first_rows, user_of_row = np.unique(steps.user[rows], return_index=True, return_inverse=True)
        cells = 2 * user_of_row + steps.new_visit[rows]
        self._steps_in_cell.append(np.bincount(cells, minlength=2 * len(users)).reshape(-1, 2))
        first_steps = rows[first_rows]
        self._is_new_user.append(first_steps == steps.user_start[first_steps])

        if self._has_offers:
            rewarded = is_rewarded(steps.rewards[rows])
            scores = offer_scores(self._policy, self._space.before(steps, rows), steps.actions[rows])
            self._offers.append((scores, rewarded, 2 * self.users + cells))
            rows = rows[rewarded]
            cells = cells[rewarded]

        ranks = self._ranks(steps, rows, 2 * self.users + cells)
        liked = is_liked(steps.rewards[rows])
        columns = [np.ones(len(rows)), liked]
        for length in self._k:
            is_hit = ranks <= length
            # These are in the order of `_DENOMINATORS`.
            columns += [is_hit, is_hit / np.log2(ranks + 1), is_hit / ranks, is_hit & liked]
        sums = np.column_stack([np.bincount(cells, column, 2 * len(users)) for column in columns])
        self._sums.append(sums.reshape(len(users), 2, len(columns)))
        self.users += len(users)

    def steps_of_users(self, slice_name: str) -> Array:
        """Return each user's number of steps in a slice, whether or not they were ranked."""
        counts: Array = (np.concatenate(self._steps_in_cell) * self._cells_in(slice_name)).sum(axis=1)
        return counts

    def sums(self, slice_name: str) -> tuple[Array, Array]:
        """Return each user's sum of each ranking metric in a slice, and the number of steps behind it."""
        sums = (np.concatenate(self._sums) * self._cells_in(slice_name)[:, :, None]).sum(axis=1)
        return sums[:, _FIRST_METRIC:], sums[:, list(_DENOMINATORS.values()) * len(self._k)]

    def means(self) -> dict[str, float | None]:
        """Return each metric over all the steps, without intervals. One with no steps to average is None."""
        estimates = self._estimates_in("all", Bootstrap(self.users))
        return {metric: None if np.isnan(each.value) else each.value for metric, each in estimates.items()}

    def estimates(self, bootstrap: Bootstrap) -> dict[tuple[str, str], Estimate]:
        """Return every metric with its resamples, by slice and metric."""
        estimates = {}
        for slice_name in SLICES:
            for metric, estimate in self._estimates_in(slice_name, bootstrap).items():
                estimates[slice_name, metric] = estimate
        return estimates

    def _estimates_in(self, slice_name: str, bootstrap: Bootstrap) -> dict[str, Estimate]:
        """Estimate every metric of one slice. The first is the one that suits the log best."""
        estimates = {}
        if self._has_offers:
            scores, rewarded, cells = map(np.concatenate, zip(*self._offers, strict=True))
            kept = self._cells_in(slice_name).ravel()[cells]
            estimates[AUC] = estimate_auc(scores[kept], rewarded[kept], cells[kept] // 2, bootstrap)
        estimates.update(zip(self.metrics, bootstrap.ratios(*self.sums(slice_name)), strict=True))
        return estimates | self._coverage(slice_name, bootstrap)

    def _ranks(self, steps: Steps, rows: Array, cells: Array) -> Array:
        """Return the rank of each row's movie."""
        if len(rows) == 0:
            return np.zeros(0)
        if self._negatives:
            return self._ranks_among_sampled(steps, rows, self._negatives)
        return self._ranks_among_all(steps, rows, cells)

    def _ranks_among_all(self, steps: Steps, rows: Array, cells: Array) -> Array:
        """Return the true movies' ranks, which are infinite beyond the longest list."""
        # Steps that share a state are ranked in one list.
        _, first_rows, state_of_row = np.unique(
            steps.state_numbers[rows], return_index=True, return_inverse=True
        )
        states = self._space.before(steps, rows[first_rows])
        row_edges = np.append(first_rows, len(rows))

        ranks = np.empty(len(rows))
        first_state = 0
        # One action more than the longest list holds is enough to tell any rank within it.
        for actions, scores in top_lists(self._policy, states, self._k[-1] + 1):
            stop_state = first_state + len(actions)
            chunk = slice(row_edges[first_state], row_edges[stop_state])
            list_of_row = state_of_row[chunk] - first_state
            list_ranks = _ranks_in_list(scores)
            is_true_movie = actions[list_of_row] == steps.actions[rows[chunk], None]
            ranks[chunk] = np.where(is_true_movie, list_ranks[list_of_row], np.inf).min(axis=1)
            self._record_listed(cells[first_rows[first_state:stop_state]], actions, list_ranks)
            first_state = stop_state
        return ranks

    def _record_listed(self, cells: Array, actions: Array, ranks: Array) -> None:
        """Keep for coverage each distinct (cell, shortest list with the action, action), as one number."""
        shortest = np.searchsorted(self._k, ranks)
        packed = (cells[:, None] * len(self._k) + shortest) * self._space.action_count + actions
        listed = np.sort(packed[shortest < len(self._k)])
        self._listed.append(listed[np.diff(listed, prepend=-1) > 0])

    def _ranks_among_sampled(self, steps: Steps, rows: Array, count: int) -> Array:
        """Return the true movies' ranks among `count` movies that the user hasn't rated, drawn uniformly."""
        ranks = []
        for batch in dense_chunks(self._space.before(steps, rows)):
            scores = scores_of(self._policy, batch)
            states = np.arange(len(batch))

            # The movies with the lowest random keys are drawn. The true movie is never drawn, and nor are
            # those that were rated at its time and are still hidden.
            keys = self._random.random(scores.shape)
            batch.rule_out(keys, np.inf)
            own_steps = batch.end + 1 - batch.stop
            keys[np.repeat(states, own_steps), steps.actions[spans(batch.stop, own_steps)]] = np.inf
            drawn = np.argpartition(keys, min(count, keys.shape[1]) - 1, axis=1)[:, :count]

            true_scores = scores[states, steps.actions[batch.end]]
            is_candidate = np.isfinite(keys[states[:, None], drawn])
            is_ahead = is_candidate & (scores[states[:, None], drawn] >= true_scores[:, None])
            ranks.append(np.where(true_scores > -np.inf, 1 + is_ahead.sum(axis=1), np.inf))
        return np.concatenate(ranks)

    def _cells_in(self, slice_name: str) -> Array:
        """Tell for each user whether the slice holds the steps within a visit, and those that start one."""
        is_new_user = np.concatenate(self._is_new_user)[:, None]
        starts_visit = np.array([[False, True]])
        rules: dict[str, Array] = {
            "all": np.array(True),
            "new_visit": starts_visit,
            "within_visit": ~starts_visit,
            "new_users": is_new_user,
            "returning_users": ~is_new_user,
        }
        return np.broadcast_to(rules[slice_name], (self.users, 2))

    def _coverage(self, slice_name: str, bootstrap: Bootstrap) -> dict[str, Estimate]:
        """Estimate, for each length, the share of the movies that any list of the slice has."""
        names = [metric_name("coverage", length) for length in self._k]
        _, counts = self.sums(slice_name)
        if self._negatives or not counts.any():  # The coverage of sampled lists would mean nothing.
            return dict.fromkeys(names, Estimate.without_interval(np.nan))

        self._listed = [np.concatenate(self._listed)]
        packed, actions = np.divmod(self._listed[0], self._space.action_count)
        cells, shortest = np.divmod(packed, len(self._k))
        is_in_slice = self._cells_in(slice_name).ravel()[cells]
        movie_count = int(self._space.offered.sum())
        estimates = {}
        for position, name in enumerate(names):
            is_counted = is_in_slice & (shortest <= position)
            estimates[name] = bootstrap.share_reached(
                cells[is_counted] // 2, actions[is_counted], movie_count
            )
        return estimates


def _ranks_in_list(scores: Array) -> Array:
    """Count the scores that are at least as high as each, in lists sorted best first. Padding is infinite."""
    ends_tie = np.ones(scores.shape, bool)
    ends_tie[:, :-1] = scores[:, :-1] != scores[:, 1:]
    places = np.where(ends_tie, np.arange(1.0, scores.shape[1] + 1), np.inf)
    end_of_tie = np.minimum.accumulate(places[:, ::-1], axis=1)[:, ::-1]
    return np.where(scores > -np.inf, end_of_tie, np.inf)
