"""Ranking metrics: where a policy puts the movie that was really rated next."""

from collections.abc import Sequence

import numpy as np

from movielens_assets.common.arrays import Array, spans
from movielens_assets.evaluation.bootstrap import Bootstrap, Estimate
from movielens_assets.evaluation.liked import is_liked
from movielens_assets.evaluation.options import SLICES
from movielens_assets.evaluation.ranking import Policy, dense_runs, scores_of, top_lists
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps

_MEANS = ("hr", "ndcg", "mrr", "liked_hr")


def metric_name(kind: str, k: int) -> str:
    return "coverage" if (kind, k) == ("coverage", 10) else f"{kind}_at_{k}"


class Tally:
    """One policy's sums over test steps, for each user and for steps within a visit and at its start.

    A tie counts against the true movie. With `negatives`, that is ranked among so many sampled movies.
    """

    def __init__(
        self, policy: Policy, space: StateSpace, k: Sequence[int], negatives: int | None = None
    ) -> None:
        self._policy, self._space, self._k, self._negatives = policy, space, np.array(k), negatives
        self._random = np.random.default_rng(0)
        self.metrics = [metric_name(kind, length) for length in k for kind in _MEANS]
        self.users = 0
        self._sums: list[Array] = []  # users x (within, new visit) x (steps, liked steps, then `metrics`)
        self._is_new: list[Array] = []
        self._shown: list[Array] = []  # (user, new visit, shortest list, action), packed

    def add(self, steps: Steps, rows: Array) -> None:
        """Score these steps, which are in order and of users that no other call names."""
        users, first_rows, user_of_row = np.unique(steps.user[rows], return_index=True, return_inverse=True)
        cells = 2 * user_of_row + steps.new_visit[rows]
        if self._negatives:
            ranks = self._sampled_ranks(steps, rows, self._negatives)
        else:
            ranks = self._ranks(steps, rows, 2 * self.users + cells)
        liked = is_liked(steps.rewards[rows])
        columns = [np.ones(len(rows)), liked]
        for length in self._k:
            is_hit = ranks <= length
            columns += [is_hit, is_hit / np.log2(ranks + 1), is_hit / ranks, is_hit & liked]
        sums = np.column_stack([np.bincount(cells, column, 2 * len(users)) for column in columns])
        self._sums.append(sums.reshape(len(users), 2, len(columns)))
        self._is_new.append(rows[first_rows] == steps.user_start[rows[first_rows]])
        self.users += len(users)

    def _ranks(self, steps: Steps, rows: Array, cells: Array) -> Array:
        """Infinite beyond the longest list. Steps that share a state are ranked in one list."""
        _, firsts, state_of_row = np.unique(steps.known[rows], return_index=True, return_inverse=True)
        states, edges = self._space.before(steps, rows[firsts]), np.append(firsts, len(rows))
        ranks, done = np.empty(len(rows)), 0
        # One action more than the longest list holds is enough to tell any rank within it.
        for actions, scores in top_lists(self._policy, states, self._k[-1] + 1):
            listed = _ranks_in_list(scores)
            own = slice(edges[done], edges[done + len(actions)])
            lists = state_of_row[own] - done
            ranks[own] = np.where(
                actions[lists] == steps.actions[rows[own], None], listed[lists], np.inf
            ).min(axis=1)
            shortest = np.searchsorted(self._k, listed)
            packed = cells[firsts[done : done + len(actions)], None] * len(self._k) + shortest
            shown = np.sort((packed * self._space.action_count + actions)[shortest < len(self._k)])
            self._shown.append(shown[np.diff(shown, prepend=-1) > 0])
            done += len(actions)
        return ranks

    def _sampled_ranks(self, steps: Steps, rows: Array, count: int) -> Array:
        """Among the true movie and `count` that the user hasn't rated, drawn uniformly."""
        ranks = []
        for batch in dense_runs(self._space.before(steps, rows)):
            scores, each = scores_of(self._policy, batch), np.arange(len(batch))
            draws = self._random.random(scores.shape)
            batch.rule_out(draws, np.inf)
            own = batch.end + 1 - batch.stop  # the true movie, and those hidden at its time
            draws[np.repeat(each, own), steps.actions[spans(batch.stop, own)]] = np.inf
            drawn = np.argpartition(draws, min(count, draws.shape[1]) - 1, axis=1)[:, :count]
            true = scores[each, steps.actions[batch.end]]
            rivals = (scores[each[:, None], drawn] >= true[:, None]) & np.isfinite(
                draws[each[:, None], drawn]
            )
            ranks.append(np.where(true > -np.inf, 1 + rivals.sum(axis=1), np.inf))
        return np.concatenate(ranks)

    def sums(self, name: str) -> tuple[Array, Array]:
        """A slice's sum of each metric for each user, and the number of steps behind each sum."""
        sums = (np.concatenate(self._sums) * self._members(name)[:, :, None]).sum(axis=1)
        return sums[:, 2:], sums[:, [0, 0, 0, 1] * len(self._k)]

    def means(self) -> dict[str, float | None]:
        """Each metric over all the steps, without intervals."""
        above, below = (values.sum(axis=0).tolist() for values in self.sums("all"))
        means = {name: a / b if b else None for name, a, b in zip(self.metrics, above, below, strict=True)}
        return means | {
            name: estimate.value for name, estimate in self._coverage("all", Bootstrap(self.users)).items()
        }

    def estimates(self, bootstrap: Bootstrap) -> dict[tuple[str, str], Estimate]:
        """By slice and metric."""
        return {
            (name, metric): estimate
            for name in SLICES
            for metric, estimate in [
                *zip(self.metrics, bootstrap.ratios(*self.sums(name)), strict=True),
                *self._coverage(name, bootstrap).items(),
            ]
        }

    def _members(self, name: str) -> Array:
        """For each user, whether the slice holds the steps within a visit, and those that start one."""
        is_new, starts = np.concatenate(self._is_new)[:, None], np.array([[False, True]])
        rules: dict[str, Array] = dict(
            zip(SLICES, [np.array(True), starts, ~starts, is_new, ~is_new], strict=True)
        )
        return np.broadcast_to(rules[name], (self.users, 2))

    def _coverage(self, name: str, bootstrap: Bootstrap) -> dict[str, Estimate]:
        names = [metric_name("coverage", length) for length in self._k]
        if self._negatives or not self.sums(name)[1].any():  # of sampled lists it means nothing
            return dict.fromkeys(names, Estimate.undefined())
        self._shown = [np.concatenate(self._shown)]
        packed, actions = np.divmod(self._shown[0], self._space.action_count)
        cells, shortest = np.divmod(packed, len(self._k))
        is_member, movies = self._members(name).ravel()[cells], int(self._space.offered.sum())
        return {
            metric: bootstrap.share_reached(cells[kept] // 2, actions[kept], movies)
            for position, metric in enumerate(names)
            for kept in [is_member & (shortest <= position)]
        }


def _ranks_in_list(scores: Array) -> Array:
    """For lists that are sorted best first: how many score at least as high. Infinite for padding."""
    ends_tie = np.ones(scores.shape, bool)
    ends_tie[:, :-1] = scores[:, :-1] != scores[:, 1:]
    places = np.where(ends_tie, np.arange(1.0, scores.shape[1] + 1), np.inf)
    return np.where(scores > -np.inf, np.minimum.accumulate(places[:, ::-1], axis=1)[:, ::-1], np.inf)
