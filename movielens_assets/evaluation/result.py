"""Holds the scores of some policies under one protocol, and shows and stores them."""

import math
import os
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from movielens_assets.common.arrays import list_values, rows_as_lists, table_of
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.text import aligned
from movielens_assets.evaluation.bootstrap import DRAWS, FEWEST_USERS, Estimate
from movielens_assets.evaluation.tables import as_csv, write_table
from movielens_assets.evaluation.wording import estimate_text, metric_title, verdict
from movielens_assets.store import Manifest, Store, table_digest, version_of
from movielens_assets.store.artifacts import arrow_file, read_arrow_file

if TYPE_CHECKING:
    import pandas as pd

ASSET = "evaluation"
SHOWN_SLICES = ("all", "new_visit")
# A policy's fact under a metric's name with this ending says why the metric has no value.
WITHHELD = "_withheld"
_WIDEST_PROSE = 100
_STORED_AS_IS = ("protocol", "as_of", "description", "steps", "facts", "unit", "settings")

# One policy's estimates are keyed by slice and metric.
Estimates = dict[tuple[str, str], Estimate]


class EvaluationManifest(Manifest):
    """This is the stored record of an `Evaluation`, whose attributes it repeats.

    Attributes:
        keys: The policy, slice, metric and deviation over seeds of each row of estimates.arrow.
    """

    asset: str = ASSET
    protocol: str
    as_of: str
    description: str
    steps: dict[str, int]
    facts: dict[str, dict[str, Any]]
    keys: list[tuple[str, str, str, float | None]]
    unit: str = "steps"
    settings: dict[str, Any] = Field(default={})


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """This is what `evaluate` returns. Its intervals are 95%, from a bootstrap over users.

    Attributes:
        protocol: The protocol's name.
        as_of: The snapshot.
        description: What was tested, in words.
        steps: The size of each slice.
        estimates: The estimates of each policy, and of each difference that `against` has added.
        facts: For each policy, what `scores` holds beside its estimates.
        user_table: The rows of `per_user`.
        unit: What `steps` counts.
        settings: What was assumed and not measured. Every output shows these.

    Example:
        ```python
        result = evaluate(episodes, ["popularity", "markov"])
        print(result.verdict)
        result.difference("markov", "popularity").query("slice == 'new_visit'")
        ```
    """

    protocol: str
    as_of: str
    description: str
    steps: dict[str, int]
    estimates: dict[str, Estimates]
    facts: dict[str, dict[str, Any]]
    user_table: pa.Table
    unit: str = "steps"
    settings: dict[str, Any] = field(default_factory=dict)

    # The result as data

    @property
    def table(self) -> "pd.DataFrame":
        """Return a row for each policy, slice and metric that has steps to average."""
        return _frame(self.estimates)

    @property
    def per_user(self) -> "pd.DataFrame":
        """Return each user's own means, in a row for each policy and each slice where the user has steps."""
        frame: pd.DataFrame = self.user_table.to_pandas()
        return frame

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """Return, for JSON and by policy, the figures over all steps, and under `slices` each slice's."""
        scores = {}
        for policy, estimates in self.estimates.items():
            slices = {
                name: _figures(estimates, name) | {self.unit: size} for name, size in self.steps.items()
            }
            facts = self.facts.get(policy, {})
            scores[policy] = _figures(estimates, "all") | facts | self.settings | {"slices": slices}
        return scores

    @property
    def metrics(self) -> list[str]:
        """List the metrics that have a value over all steps, or are withheld. The first is the headline."""
        metrics = []
        for policy, estimates in self.estimates.items():
            for (slice_name, metric), estimate in estimates.items():
                is_shown = not math.isnan(estimate.value) or self._why_withheld(policy, metric)
                if slice_name == "all" and is_shown and metric not in metrics:
                    metrics.append(metric)
        return metrics

    def difference(self, policy: str, other: str) -> "pd.DataFrame":
        """Return `table` for `policy` minus `other`, with paired intervals: each resample scores both."""
        self._require_scored(policy)
        self._require_scored(other)
        return _frame({f"{policy} - {other}": self._minus(policy, other)})

    def against(self, other: str) -> Self:
        """Return a copy that also has the paired difference of each policy and `other`, as `NAME - other`."""
        self._require_scored(other)
        added = {f"{name} - {other}": self._minus(name, other) for name in self.estimates if name != other}
        return replace(self, estimates=self.estimates | added)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `table` and the settings to a file, which is Parquet if its name ends in `.parquet`."""
        write_table(self.table.assign(**self.settings), path)

    def _require_scored(self, name: str) -> None:
        if name not in self.estimates:
            raise PolicyError(f"{name!r} was not scored. These were: {', '.join(self.estimates)}.")

    def _minus(self, policy: str, other: str) -> Estimates:
        subtracted = self.estimates[other]
        return {key: estimate - subtracted[key] for key, estimate in self.estimates[policy].items()}

    # The result as text

    @property
    def verdict(self) -> str:
        """Say in one sentence which policy is best by the headline metric, and whether that is clear."""
        metric = self.metrics[0]
        estimates = {policy: self.estimates[policy]["all", metric] for policy in self.facts}
        doubted = {policy for policy, facts in self.facts.items() if facts.get("warning")}
        return verdict(estimates, metric, doubted)

    def warnings(self, slices: Sequence[str] = SHOWN_SLICES) -> list[str]:
        """List what a reader of these slices must know before trusting their figures."""
        warnings = [
            f"{name}: {facts['warning']}" for name, facts in self.facts.items() if facts.get("warning")
        ]
        for metric in self.metrics:
            for name in self.facts:
                if reason := self._why_withheld(name, metric):
                    warnings.append(f"{name}: {metric_title(metric)} is withheld. {reason}")
        if any(self._lacks_interval(name) for name in self._shown(slices)):
            warnings.append(
                f"A figure without brackets rests on fewer than {FEWEST_USERS} users, who are too few for an "
                "interval."
            )
        return warnings

    def rows(self, metric: str, slices: Sequence[str] = SHOWN_SLICES) -> list[list[str]]:
        """Return one metric as a table of text with its header, and the slices side by side."""
        shown = self._shown(slices)
        rows = [
            [metric_title(metric), "Seeds", *(f"{name} ({self.steps[name]:,} {self.unit})" for name in shown)]
        ]
        for policy, estimates in self.estimates.items():
            seeds = self.facts.get(policy, {}).get("seeds") or "-"
            cells = [estimate_text(estimates.get((name, metric)), metric) for name in shown]
            if self._why_withheld(policy, metric):
                cells = ["withheld: see below"] * len(shown)
            rows.append([policy, str(seeds), *cells])
        return rows

    def text(self, slices: Sequence[str] = SHOWN_SLICES) -> str:
        """Return the verdict, the description, the tables and the warnings, fitted to the terminal."""
        width = shutil.get_terminal_size().columns

        def wrapped(prose: str) -> str:
            return textwrap.fill(prose, min(width, _WIDEST_PROSE), break_on_hyphens=False)

        paragraphs = [
            textwrap.fill(self.verdict, width, break_on_hyphens=False),
            wrapped(f"{self.description} In brackets are 95% intervals, from a bootstrap over users."),
            *self._tables(self._shown(slices), width),
            *map(wrapped, self.warnings(slices)),
        ]
        return "\n\n".join(paragraphs)

    def __repr__(self) -> str:
        return self.text()

    def _why_withheld(self, policy: str, metric: str) -> str | None:
        reason: str | None = self.facts.get(policy, {}).get(metric + WITHHELD)
        return reason

    def _shown(self, slices: Sequence[str]) -> list[str]:
        """Keep the slices that this protocol has, or else fall back to all that it has."""
        return [name for name in slices if name in self.steps] or list(self.steps)

    def _lacks_interval(self, slice_name: str) -> bool:
        return any(
            name == slice_name and not math.isnan(estimate.value) and not estimate.has_interval
            for estimates in self.estimates.values()
            for (name, _), estimate in estimates.items()
        )

    def _tables(self, slices: list[str], width: int) -> list[str]:
        """Lay out every metric, with as many slices side by side as fit. The other slices follow below."""
        for count in range(len(slices), 0, -1):
            rows: list[list[str]] = []
            for metric in self.metrics:
                rows += [*self.rows(metric, slices[:count]), []]
            tables = aligned(rows[:-1])
            if count == 1 or max(map(len, tables.splitlines())) <= width:
                return [tables, *self._tables(slices[count:], width)]
        return []

    # The result as an asset's value

    @cached_property
    def version(self) -> str:
        """Return the hash of the result's content."""
        return version_of(ASSET, self._record, table_digest(self._estimate_table))

    def save(self, store: Store, asset: str) -> None:
        """Store the result as a version of the asset, unless the store has it."""
        if store.has(asset, self.version):
            return
        contents = {
            "table.csv": as_csv(self.table.assign(**self.settings)),
            "estimates.arrow": arrow_file(self._estimate_table, "zstd"),
            "per_user.arrow": arrow_file(self.user_table, "zstd"),
        }
        files = tuple(store.put_file(asset, self.version, name, data) for name, data in contents.items())
        store.commit(EvaluationManifest(version=self.version, files=files, **self._record))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        """Read a result that `save` stored."""
        record = store.manifest(asset, version, EvaluationManifest)
        table = read_arrow_file(store.read_file(record.file("estimates.arrow")))
        values = table["value"].to_pylist()
        all_draws = list_values(table["draws"]).reshape(-1, DRAWS)
        estimates: dict[str, Estimates] = {}
        for (policy, slice_name, metric, std), value, draws in zip(
            record.keys, values, all_draws, strict=True
        ):
            estimates.setdefault(policy, {})[slice_name, metric] = Estimate(value, draws, std)
        return cls(
            estimates=estimates,
            user_table=read_arrow_file(store.read_file(record.file("per_user.arrow"))),
            **{name: getattr(record, name) for name in _STORED_AS_IS},
        )

    @cached_property
    def _estimate_table(self) -> pa.Table:
        every = [estimate for estimates in self.estimates.values() for estimate in estimates.values()]
        draws = np.reshape([estimate.draws for estimate in every], (-1, DRAWS)).astype(np.float64)
        return table_of(value=np.array([estimate.value for estimate in every]), draws=rows_as_lists(draws))

    @property
    def _record(self) -> dict[str, Any]:
        keys = [
            (policy, slice_name, metric, estimate.std)
            for policy, estimates in self.estimates.items()
            for (slice_name, metric), estimate in estimates.items()
        ]
        return {name: getattr(self, name) for name in _STORED_AS_IS} | {"keys": keys}


def _figures(estimates: Estimates, slice_name: str) -> dict[str, Any]:
    """Flatten one slice's estimates for JSON, which has null in place of NaN."""
    figures: dict[str, float | None] = {}
    for (name, metric), estimate in estimates.items():
        if name == slice_name:
            figures[metric] = estimate.value
            figures[f"{metric}_low"], figures[f"{metric}_high"] = estimate.interval
            figures[f"{metric}_std"] = estimate.std
    return {key: None if value is None or math.isnan(value) else value for key, value in figures.items()}


def _frame(by_policy: dict[str, Estimates]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        (policy, slice_name, metric, estimate.value, *estimate.interval)
        for policy, estimates in by_policy.items()
        for (slice_name, metric), estimate in estimates.items()
        if not math.isnan(estimate.value)
    ]
    return pd.DataFrame(rows, columns=["policy", "slice", "metric", "value", "low", "high"])
