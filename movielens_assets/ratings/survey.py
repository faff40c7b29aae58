"""A survey: what snapshots and fits need to know of some users' ratings. Surveys add up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import table_of, to_arrow
from movielens_assets.common.ids import id_column, id_keys
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.common.sorting import group_starts
from movielens_assets.ratings.cleaning import clean_bucket
from movielens_assets.ratings.raw import Overlap, RawRatings
from movielens_assets.ratings.strays import MOST_VALUES
from movielens_assets.ratings.summary import FirstSeen, MonthlyTotals, first_seen, monthly_totals
from movielens_assets.sources import Ratings

_UNLISTED = (-1, -1)  # stands for the pairs of files whose overlaps a manifest only counts
_LISTED_OVERLAPS = 20


@dataclass(frozen=True)
class Survey:
    """Of some users' ratings."""

    users: pa.Table  # as a `FirstSeen`'s, with `has_duplicates`, and `profile` if the rows have any
    movies: FirstSeen
    totals: MonthlyTotals
    overlap: Counter[tuple[int, int]]
    scale: Counter[float] | None  # rows by rating. None for more values than a scale can have.

    @classmethod
    def of(cls, rows: Ratings, has_users: bool, period: PeriodUnit) -> Self:
        cleaned = clean_bucket(rows, has_users)
        (users, movies), ratings = first_seen(cleaned.bucket), cleaned.bucket.ratings
        further = {"has_duplicates": to_arrow(cleaned.has_duplicates)}
        if cleaned.profiles is not None:
            further["profile"] = id_column(cleaned.profiles, rows.texts["profile"])
        table, scale = users.to_table("user_id"), None
        if len(ratings.values) <= MOST_VALUES:
            scale = Counter(dict(zip(ratings.values.tolist(), ratings.counts().tolist(), strict=True)))
        table = table_of(**dict(zip(table.column_names, table.columns, strict=True)), **further)
        return cls(table, movies, monthly_totals(cleaned, period), cleaned.overlap, scale)

    @classmethod
    def stored(cls, raw: RawRatings) -> Self:
        manifest = raw.manifest
        overlap = Counter({(each.earlier, each.later): each.ratings for each in manifest.overlaps})
        overlap[_UNLISTED] = manifest.overlapping - overlap.total()
        scale = Counter(dict(manifest.scale)) if manifest.scale else None
        return cls(raw.user_table, raw.movies, MonthlyTotals.from_months(manifest.months), overlap, scale)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Counts add up. Of a user who is in several, the last one holds the facts."""
        users = pa.concat_tables([part.users for part in reversed(parts)])
        keys = id_keys(users["user_id"])
        order = np.argsort(keys, kind="stable")
        overlap, scale = Counter[tuple[int, int]](), Counter[float]()
        for part in parts:
            overlap.update(part.overlap)
            scale.update(part.scale)
        return cls(
            users.take(to_arrow(order[group_starts(keys[order])])),
            FirstSeen.merged([part.movies for part in parts]),
            MonthlyTotals.merged([part.totals for part in parts]),
            overlap,
            scale if all(part.scale for part in parts) and len(scale) <= MOST_VALUES else None,
        )

    def negated(self) -> Self:
        """Merged in, it takes these ratings' counts out."""
        overlap = Counter({pair: -rows for pair, rows in self.overlap.items()})
        scale = self.scale and Counter({rating: -rows for rating, rows in self.scale.items()})
        return replace(self, totals=self.totals.negated(), overlap=overlap, scale=scale)

    def largest_overlaps(self) -> tuple[Overlap, ...]:
        found = sorted((-rows, pair) for pair, rows in self.overlap.items() if rows and pair != _UNLISTED)
        return tuple(Overlap(earlier=a, later=b, ratings=-rows) for rows, (a, b) in found[:_LISTED_OVERLAPS])
