"""Decides whether a trained policy, the *candidate*, replaces the promoted one."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from movielens_assets.common.errors import PolicyError
from movielens_assets.common.periods import period_at, period_end
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import find_episodes
from movielens_assets.episodes.staleness import why_outdated
from movielens_assets.evaluation.baselines import Baselines
from movielens_assets.evaluation.bootstrap import FEWEST_USERS
from movielens_assets.evaluation.wording import metric_title
from movielens_assets.observations.state import StateSpace
from movielens_assets.policies.comparison import LateSteps, compare
from movielens_assets.policies.promotion import Comparison, Decision, MetricComparison, Outcome, PinnedPolicy
from movielens_assets.policies.trained_policy import TrainedPolicy
from movielens_assets.store import BuildLog

_BASELINES = {"choices": "popularity", "offers": "mean_reward"}


@dataclass(frozen=True)
class Gate:
    """Compares a candidate with the promoted policy.

    The candidate passes if it scores at least as well, on steps that neither was trained on. Where there are
    no such steps, only a *refit* can pass: the promoted policy's options, trained on newer data. It must beat
    the baseline on its own last period, which shows that its training didn't go wrong.

    Attributes:
        candidate: The policy that may be promoted.
        promoted: The policy that is promoted now.
        snapshot: The episodes that the candidate was trained on or, if those are gone, later ones.
        accepts_refits: Whether a refit may pass without being compared with the promoted policy.
    """

    candidate: PinnedPolicy
    promoted: PinnedPolicy
    snapshot: EpisodeReader
    accepts_refits: bool = True

    def decide(self) -> Decision:
        """Score the candidate, and say what should become of it."""
        if not all(self.snapshot.store.has("policies", seed) for seed in self.promoted.seeds):
            return self._decision("untested", "The promoted policy is damaged, so it can't be compared.")
        try:
            return self._compare()
        except PolicyError as error:  # such as a test in which no offer earned a reward
            return self._decision("untested", error.problem)

    def _compare(self) -> Decision:
        steps = self._unseen_steps()
        if steps:
            comparison = compare(steps, self._candidate, self._promoted, "the promoted policy")
            return self._decision(*judge(comparison), comparison)

        reason = "There are no steps that neither it nor the promoted policy was trained on"
        if None in self._last_seconds:
            reason = "The log has changed too much to tell which steps the promoted policy was trained on"
        if not self.accepts_refits:
            return self._decision("untested", f"{reason}.")
        if not self._is_refit():
            return self._decision("untested", f"{reason}, and it is no refit of that one on newer data.")
        name = _BASELINES[self.snapshot.log_kind]
        baseline = Baselines(StateSpace(self.snapshot))[name]
        comparison = compare(self._last_period(), self._candidate, [baseline], f"the baseline {name}")
        opening = "It is a refit of the promoted policy on newer data, with no later steps to compare on. "
        outcome, verdict = judge(comparison, may_tie=False)
        return self._decision(outcome, opening + verdict, comparison)

    @cached_property
    def _candidate(self) -> list[TrainedPolicy]:
        return self.candidate.open(self.snapshot)

    @cached_property
    def _promoted(self) -> list[TrainedPolicy]:
        return self.promoted.open(self.snapshot)

    @cached_property
    def _snapshots(self) -> list[EpisodeReader]:
        """List the snapshots whose holdouts may be tested on, the best first.

        A holdout is scored in its snapshot's movies. So if the promoted policy is the later one, its
        snapshot comes first, and it gets credit for the movies that only it knows.
        """
        store = self.snapshot.store
        if self.promoted.as_of > self.snapshot.as_of and self.promoted.as_of in BuildLog(store).periods:
            later = find_episodes(store, self.promoted.as_of)
            if why_outdated(store, later) is None:
                return [EpisodeReader(store, later), self.snapshot]
        return [self.snapshot]

    @cached_property
    def _last_seconds(self) -> tuple[int | None, int | None]:
        """Find the last second that the candidate was trained on, and that the promoted policy was."""
        log = self._snapshots[0]
        return (
            self._candidate[0].training_record.trained_until(log),
            self._promoted[0].training_record.trained_until(log),
        )

    def _unseen_steps(self) -> LateSteps | None:
        """Find the held-out steps that come after both policies' training, if there are any."""
        of_candidate, of_promoted = self._last_seconds
        if of_candidate is None or of_promoted is None:
            return None
        last_second = max(of_candidate, of_promoted)
        # A candidate that was tuned with `until` must not be judged on the test that comes after.
        until = self._candidate[0].manifest.until
        for snapshot in self._snapshots:
            if until and until <= snapshot.as_of:
                continue
            holdout = snapshot.holdout(until)
            span = holdout.span
            if last_second >= period_end(snapshot.as_of):
                span = f"after {datetime.fromtimestamp(last_second, UTC):%Y-%m-%d %H:%M} UTC"
            steps = LateSteps(holdout, last_second + 1, span)
            if steps.count:
                return steps
        return None

    def _is_refit(self) -> bool:
        ours = self._candidate[0].manifest
        theirs = self._promoted[0].manifest
        of_candidate, of_promoted = self._last_seconds
        if of_candidate is None or ours.options.of_one_seed() != theirs.options.of_one_seed():
            return False
        if of_promoted is not None and of_promoted != of_candidate:
            return of_promoted < of_candidate
        # The log has not grown at its end. It is still newer if it was corrected since.
        current = BuildLog(self.snapshot.store).current.get(ours.as_of)
        is_current = current is not None and current.episodes == ours.uses["episodes"]
        return is_current and ours.uses["episodes"] != theirs.uses["episodes"]

    def _last_period(self) -> LateSteps:
        """Find the steps of the last period in which the candidate's snapshot has any."""
        unit = self.snapshot.store.info().period_unit
        period = period_at(int(self._candidate[0].training_record.times.max()), unit)
        start = datetime.fromisoformat(period if unit == "day" else f"{period}-01").replace(tzinfo=UTC)
        return LateSteps(self.snapshot, int(start.timestamp()), f"of {period}, which it was trained on")

    def _decision(self, outcome: Outcome, reason: str, comparison: Comparison | None = None) -> Decision:
        return Decision(outcome=outcome, reason=reason, candidate=self.candidate, comparison=comparison)


def judge(comparison: Comparison, *, may_tie: bool = True) -> tuple[Outcome, str]:
    """Apply the gate's rule to the scores, and say in words what they show."""
    main, *guards = comparison.metrics
    rival = comparison.rival
    outcome: Outcome
    if any(metric.interval is None for metric in comparison.metrics):
        outcome = "untested"
        verdict = f"Fewer than {FEWEST_USERS} users have steps that count, who are too few to tell"
    elif main.difference < 0 or (main.difference == 0 and not may_tie):
        outcome = "worse"
        verdict = f"It scores below {rival}" if may_tie else f"It doesn't beat {rival}"
    elif any(guard.interval and guard.interval[1] < 0 for guard in guards):
        outcome = "worse"
        verdict = f"It ranks clearly worse than {rival}"
    else:
        outcome = "promoted"
        verdict = f"It scores at least as well as {rival}" if may_tie else f"It beats {rival}"
    scores = ", and ".join(map(_in_words, comparison.metrics))
    where = f"on {comparison.steps:,} steps {comparison.span}, by {comparison.users:,} users"
    return outcome, f"{verdict}: {scores}, {where}."


def _in_words(metric: MetricComparison) -> str:
    text = f"{metric_title(metric.metric)} {metric.candidate:.4f} against {metric.rival:.4f}"
    if metric.interval:
        low, high = metric.interval
        text += f" (difference {metric.difference:+.4f}, 95% interval {low:+.4f} to {high:+.4f})"
    return text
