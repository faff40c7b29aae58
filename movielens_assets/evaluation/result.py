"""The scores of some policies under one protocol, and the tables that show them."""

import math
import os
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
from movielens_assets.evaluation.bootstrap import DRAWS, Estimate
from movielens_assets.evaluation.tables import as_csv, write_table
from movielens_assets.store import Manifest, Store, table_digest, version_of
from movielens_assets.store.artifacts import arrow_file, read_arrow_file

if TYPE_CHECKING:
    import pandas as pd

ASSET = "evaluation"
SHOWN_SLICES = ("all", "new_visit")
_COLUMNS = ["policy", "slice", "metric", "value", "low", "high"]
_TITLES = {"hr": "HR", "ndcg": "NDCG", "mrr": "MRR", "liked_hr": "Liked HR", "coverage": "Coverage"}
_NAMES = {
    "return": "Simulated return",
    "visit_length": "Simulated ratings per visit",
    "taken_share": "Simulated share taken",
    "ips": "IPS",
    "snips": "Self-normalised IPS",
    "dr": "Doubly robust",
    "ess": "Effective sample size",
}
_DECIMALS = {"return": 2, "visit_length": 2, "ess": 0, "ips": 6, "snips": 6, "dr": 6}

Estimates = dict[tuple[str, str], Estimate]  # by slice and metric


class EvaluationManifest(Manifest):
    asset: str = ASSET
    protocol: str
    as_of: str
    description: str
    steps: dict[str, int]
    facts: dict[str, dict[str, Any]]
    # The policy, slice, metric and deviation over seeds of each row of estimates.arrow.
    keys: list[tuple[str, str, str, float | None]]
    unit: str = "steps"
    settings: dict[str, Any] = Field(default={})


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` returns. Intervals are 95%, from a bootstrap over users."""

    protocol: str
    as_of: str
    description: str  # what was tested, in words
    steps: dict[str, int]  # in each slice
    estimates: dict[str, Estimates]  # by policy
    facts: dict[str, dict[str, Any]]  # by policy: what `scores` holds beside the estimates
    user_table: pa.Table
    unit: str = "steps"  # what `steps` counts
    settings: dict[str, Any] = field(
        default_factory=dict
    )  # assumed and not measured, so every output has them

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each policy, slice and metric that has steps to average."""
        return _frame(self.estimates)

    @property
    def per_user(self) -> "pd.DataFrame":
        """Each user's own means, in a row for each policy and each slice in which the user has steps."""
        frame: pd.DataFrame = self.user_table.to_pandas()
        return frame

    def difference(self, policy: str, other: str) -> "pd.DataFrame":
        """`table` for `policy` minus `other`, with paired intervals: each resample scores both."""
        return _frame({f"{policy} - {other}": self._minus(policy, other)})

    def against(self, other: str) -> Self:
        """With the paired difference between each policy and `other` added, as `NAME - other`."""
        self._minus(other, other)
        added = {f"{name} - {other}": self._minus(name, other) for name in self.estimates if name != other}
        return replace(self, estimates=self.estimates | added)

    def _minus(self, policy: str, other: str) -> Estimates:
        for name in (policy, other):
            if name not in self.estimates:
                raise PolicyError(f"{name!r} was not scored. These were: {', '.join(self.estimates)}.")
        return {
            key: estimate - self.estimates[other][key] for key, estimate in self.estimates[policy].items()
        }

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_table(self.table.assign(**self.settings), path)

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """For JSON, by policy: the figures over all steps, and under `slices` those of each slice."""

        def figures(estimates: Estimates, name: str) -> dict[str, Any]:
            return {
                f"{metric}{suffix}": None if value is None or math.isnan(value) else value
                for (slice_name, metric), each in estimates.items()
                if slice_name == name
                for suffix, value in zip(
                    ("", "_low", "_high", "_std"), (each.value, *each.interval, each.std), strict=True
                )
            }

        return {
            policy: figures(estimates, "all")
            | self.facts.get(policy, {})
            | self.settings
            | {"slices": {name: figures(estimates, name) | {self.unit: n} for name, n in self.steps.items()}}
            for policy, estimates in self.estimates.items()
        }

    @property
    def metrics(self) -> list[str]:
        """Those that have a value over all steps."""
        every = (item for estimates in self.estimates.values() for item in estimates.items())
        return list(
            dict.fromkeys(key[1] for key, each in every if key[0] == "all" and not math.isnan(each.value))
        )

    def rows(self, metric: str, slices: Sequence[str] = SHOWN_SLICES) -> list[list[str]]:
        """One metric as a table of text with its header, and the slices side by side."""
        shown = [name for name in slices if name in self.steps] or list(self.steps)
        header = [
            metric_title(metric),
            "Seeds",
            *(f"{name} ({self.steps[name]:,} {self.unit})" for name in shown),
        ]
        return [header] + [
            [policy, str(self.facts.get(policy, {}).get("seeds") or "-")]
            + [_cell(estimates.get((name, metric)), _DECIMALS.get(metric, 4)) for name in shown]
            for policy, estimates in self.estimates.items()
        ]

    def text(self, slices: Sequence[str] = SHOWN_SLICES) -> str:
        """The tables that the command prints."""
        tables = aligned([row for metric in self.metrics for row in ([], *self.rows(metric, slices))][1:])
        return "\n\n".join([tables, *self.warnings])

    @property
    def warnings(self) -> list[str]:
        return [f"{name}: {facts['warning']}" for name, facts in self.facts.items() if facts.get("warning")]

    def __repr__(self) -> str:
        return f"{self.description}\n\n{self.text()}"

    # As an asset's value

    @cached_property
    def _figures(self) -> pa.Table:
        every = [each for estimates in self.estimates.values() for each in estimates.values()]
        draws = np.reshape([each.draws for each in every], (-1, DRAWS)).astype(np.float64)
        return table_of(value=np.array([each.value for each in every]), draws=rows_as_lists(draws))

    @property
    def _record(self) -> dict[str, Any]:
        keys = [
            (name, *key, each.std) for name, found in self.estimates.items() for key, each in found.items()
        ]
        names = ("protocol", "as_of", "description", "steps", "facts", "unit", "settings")
        return {name: getattr(self, name) for name in names} | {"keys": keys}

    @cached_property
    def version(self) -> str:
        return version_of(ASSET, self._record, table_digest(self._figures))

    def save(self, store: Store, asset: str) -> None:
        if not store.has(asset, self.version):
            contents = {
                "table.csv": as_csv(self.table.assign(**self.settings)),
                "estimates.arrow": arrow_file(self._figures, "zstd"),
                "per_user.arrow": arrow_file(self.user_table, "zstd"),
            }
            files = tuple(store.put_file(asset, self.version, name, data) for name, data in contents.items())
            store.commit(EvaluationManifest(version=self.version, files=files, **self._record))

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        record = store.manifest(asset, version, EvaluationManifest)
        figures, users = (
            read_arrow_file(store.read_file(record.file(f"{name}.arrow")))
            for name in ("estimates", "per_user")
        )
        estimates: dict[str, Estimates] = {}
        columns = figures["value"].to_pylist(), list_values(figures["draws"]).reshape(-1, DRAWS)
        for (policy, name, metric, std), value, draws in zip(record.keys, *columns, strict=True):
            estimates.setdefault(policy, {})[name, metric] = Estimate(value, draws, std)
        return cls(
            record.protocol,
            record.as_of,
            record.description,
            record.steps,
            estimates,
            record.facts,
            users,
            record.unit,
            record.settings,
        )


def metric_title(metric: str) -> str:
    """
    >>> metric_title("liked_hr_at_5"), metric_title("coverage"), metric_title("return")
    ('Liked HR@5', 'Coverage@10', 'Simulated return')
    """
    kind, _, k = metric.partition("_at_")
    return f"{_TITLES[kind]}@{k or 10}" if kind in _TITLES else _NAMES.get(metric, metric)


def _cell(estimate: Estimate | None, decimals: int) -> str:
    if estimate is None or math.isnan(estimate.value):
        return "-"
    value, low, high, std = (
        f"{each or 0:.{decimals}f}" for each in (estimate.value, *estimate.interval, estimate.std)
    )
    return f"{value}{'' if estimate.std is None else f' ± {std}'} [{low}, {high}]"


def _frame(by_policy: dict[str, Estimates]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        (policy, *key, each.value, *each.interval)
        for policy, estimates in by_policy.items()
        for key, each in estimates.items()
        if not math.isnan(each.value)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
