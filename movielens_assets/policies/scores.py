"""Policies and baselines, scored on the same test steps."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from movielens_assets.arrays import Array
from movielens_assets.episodes.holdout import Holdout
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.evaluation.ranking import Metrics, Scorer, all_but_sampled, already_rated, measure
from movielens_assets.observations.steps import Steps, last_of_each
from movielens_assets.policies.options import (
    ALGORITHMS,
    LEAVE_LAST_OUT,
    PolicyError,
    check_protocol,
    group_name,
    require_movie_actions,
)
from movielens_assets.policies.trained import Policies
from movielens_assets.progress import report
from movielens_assets.store import JsonArtifact, version_of

if TYPE_CHECKING:
    from movielens_assets.policies.saved import Policy

METRIC_TITLES = {
    "hr_at_10": "HR@10",
    "ndcg_at_10": "NDCG@10",
    "liked_hr_at_10": "Liked HR@10",
    "coverage": "Coverage",
}


@dataclass(frozen=True)
class Evaluation(JsonArtifact):
    protocol: str
    as_of: str
    other_episodes: str | None  # what the policies were trained on, if not these episodes
    synthetic: bool
    test: dict[str, int]
    scores: dict[str, dict[str, Any]]  # by policy: each metric's mean and, as `<metric>_std`, its spread
    inputs: str  # a hash of everything that the scores depend on

    def description(self) -> str:
        test, kind = self.test, "Synthetic data. " if self.synthetic else ""
        if self.protocol == LEAVE_LAST_OUT:
            return (
                f"{kind}Leave-last-out LEAKS THE FUTURE: other users' later ratings are trained on. "
                f"Use it only to compare with papers. The last rating of {test['users']:,} test users "
                f"as of {self.as_of}, each ranked against 100 uniformly sampled movies."
            )
        older = (
            f" The policies learned from other episodes: {self.other_episodes}."
            if self.other_episodes
            else ""
        )
        return (
            f"{kind}{test['steps']:,} held-out steps after {self.as_of}, by {test['users']:,} test users "
            f"({test['new_users']:,} new), each ranked against all unrated movies. "
            f"{test['unseen_steps'] / test['steps']:.1%} name a movie that the snapshot hasn't seen, "
            f"and count as misses.{older}"
        )

    def rows(self) -> list[list[str]]:
        """A table of text, with its header. A spread is the standard deviation over seeds."""

        def cell(scores: dict[str, Any], metric: str) -> str:
            mean, spread = scores[metric], scores[f"{metric}_std"]
            return "-" if mean is None else f"{mean:.4f}" + ("" if spread is None else f" ± {spread:.4f}")

        return [["Policy", "Seeds", *METRIC_TITLES.values()]] + [
            [name, str(scores["seeds"] or "-"), *(cell(scores, metric) for metric in METRIC_TITLES)]
            for name, scores in self.scores.items()
        ]


def evaluate(
    episodes: StoredEpisodes, holdout: Holdout, policies: Policies | None, protocol: str
) -> Evaluation:
    from movielens_assets.evaluation.baselines import Counts

    check_protocol(protocol)
    require_movie_actions(episodes)
    leaves_last = protocol == LEAVE_LAST_OUT
    if not leaves_last and holdout.steps == 0:
        raise PolicyError(holdout.advice)
    if holdout.manifest.episodes_version != episodes.version:
        raise PolicyError("holdout_episodes is older than the episodes. Materialize it again.")
    trained = _usable(episodes, policies, protocol) if policies else {}

    action_count = len(episodes.encoders.movie_encoder.movie_ids) + 1
    counts, in_episodes = Counts(action_count), np.zeros(action_count, bool)
    for steps in map(Steps.of, episodes.tables()):
        counts.add(
            steps, np.delete(steps.rows, last_of_each(steps.user_start)) if leaves_last else steps.rows
        )
        in_episodes[steps.actions] = True
    test = {name: getattr(holdout.manifest, name) for name in ("steps", "users", "new_users", "unseen_steps")}
    if leaves_last:
        test = dict.fromkeys(("steps", "users"), episodes.manifest.users)

    def tests() -> Iterator[tuple[Steps, Array]]:
        for steps in map(Steps.of, episodes.tables() if leaves_last else holdout.tables()):
            yield steps, last_of_each(steps.user_start) if leaves_last else steps.rows

    def score(label: str, scorer: Scorer) -> Metrics:
        exclusion = all_but_sampled(np.flatnonzero(in_episodes)) if leaves_last else already_rated
        metrics = measure(
            scorer,
            tests(),
            action_count,
            exclusion,
            lambda done: report(f"Scoring {label}", done, test["steps"]),
        )
        return metrics | {"coverage": None} if leaves_last else metrics  # of sampled lists it means nothing

    baselines = {"popularity": counts.popularity(), "markov": counts.markov()}
    scores = {
        name: _over_seeds([score(name, scorer)]) | {"seeds": None} for name, scorer in baselines.items()
    }
    for name, seeds in trained.items():
        scores[name] = _over_seeds([score(f"the {policy.name}", policy.scorer(episodes)) for policy in seeds])
        scores[name]["trained_on"] = seeds[0].manifest.uses["episodes"]
    labels = {"users": test["users"], "steps": test["steps"]} | (
        {"leaks_future": True} if leaves_last else {"unseen_share": test["unseen_steps"] / test["steps"]}
    )
    return Evaluation(
        protocol,
        episodes.as_of,
        _other_episodes(episodes, policies) if policies and trained else None,
        episodes.synthetic,
        test,
        {name: values | labels for name, values in scores.items()},
        version_of("evaluation", episodes.version, holdout.version, policies and policies.version, protocol),
    )


def _usable(episodes: StoredEpisodes, policies: Policies, protocol: str) -> dict[str, list["Policy"]]:
    """The protocol's policies by algorithm. Refuses any that has seen the test steps or has other codes."""
    trained = {name: seeds for name in ALGORITHMS if (seeds := policies.seeds(group_name(name, protocol)))}
    month = policies.manifest.as_of
    if trained and month > episodes.as_of:
        raise PolicyError(f"The policies of {month} were trained on ratings that {episodes.as_of} holds out.")
    for seeds in trained.values():
        seeds[0].check(episodes)
    if trained and protocol == LEAVE_LAST_OUT and policies.manifest.uses["episodes"] != episodes.version:
        raise PolicyError(
            "The policies left out the last ratings of other episodes, so they may have seen these. "
            "Run `movielens-assets train --protocol leave-last-out` again."
        )
    return trained


def _other_episodes(episodes: StoredEpisodes, policies: Policies) -> str | None:
    version, month = policies.manifest.uses["episodes"], policies.manifest.as_of
    return None if version == episodes.version else f"version {version}, as of {month}"


def _over_seeds(runs: list[Metrics]) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for metric in METRIC_TITLES:
        values = [value for run in runs if (value := run[metric]) is not None]
        summary[metric] = statistics.fmean(values) if values else None
        summary[f"{metric}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return summary | {"seeds": len(runs)}
