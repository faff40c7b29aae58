"""Scores a candidate and its rival on the same steps, as `evaluate` would."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.evaluation.metrics import AUC
from movielens_assets.evaluation.options import EvaluationOptions
from movielens_assets.evaluation.protocols import rank_next_movies
from movielens_assets.evaluation.ranking import Policy
from movielens_assets.observations.state import StateSpace
from movielens_assets.observations.steps import Steps
from movielens_assets.policies.promotion import Comparison, MetricComparison

# This bounds what a comparison adds to the time of a training.
MOST_STEPS = 200_000
# The first metric decides. `auc` can be won without ranking anything, so NDCG must not be clearly lower.
_METRICS_OF_OFFERS = [AUC, "ndcg_at_10"]
_METRICS_OF_CHOICES = ["hr_at_10"]


class LateSteps(StateSpace):
    """Offers for scoring only the steps from some second on, or a sample of those if they are many.

    Args:
        episodes: A snapshot or its holdout.
        first_second: The Unix second of the earliest step to score.
        span: Which steps those are, in words.

    Attributes:
        count: How many such steps there are, before any sampling.
    """

    def __init__(self, episodes: EpisodeReader, first_second: int, span: str) -> None:
        super().__init__(episodes)
        self.span = span
        self._first_second = first_second
        self.count = sum(len(steps.rows) for steps in self._late_histories())

    def histories(self) -> Iterator[Steps]:
        """Yield whole histories, whose `rows` are the steps to score."""
        random = np.random.default_rng(0)
        for steps in self._late_histories():
            is_sampled = random.random(len(steps.rows)) * self.count < MOST_STEPS
            yield replace(steps, rows=steps.rows[is_sampled])

    def _late_histories(self) -> Iterator[Steps]:
        for steps in super().histories():
            yield replace(steps, rows=steps.rows[steps.timestamps[steps.rows] >= self._first_second])


def compare(
    steps: LateSteps, candidate: Sequence[Policy], rival: Sequence[Policy], rival_title: str
) -> Comparison:
    """Score two policies, each as the mean over its seeds, with paired intervals over users."""
    result = rank_next_movies(steps, {"candidate": candidate, "rival": rival}, EvaluationOptions())
    metrics = []
    # Only a test with both rewarded and unrewarded offers has an AUC.
    for metric in _METRICS_OF_OFFERS if AUC in result.metrics else _METRICS_OF_CHOICES:
        ours = result.estimates["candidate"]["all", metric]
        theirs = result.estimates["rival"]["all", metric]
        difference = ours - theirs
        metrics.append(
            MetricComparison(
                metric=metric,
                candidate=ours.value,
                rival=theirs.value,
                interval=difference.interval if difference.has_interval else None,
            )
        )
    return Comparison(
        rival=rival_title,
        span=steps.span,
        steps=result.steps["all"],
        users=result.facts["candidate"]["users"],
        metrics=tuple(metrics),
    )
