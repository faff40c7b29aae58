"""What snapshots and fits need to know of a log, in a form that can be added up user by user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import to_arrow
from movielens_assets.common.ids import id_column, id_keys
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.common.sorting import group_starts
from movielens_assets.ratings.cleaning import CleaningRules, clean_bucket
from movielens_assets.ratings.first_seen import FirstSeen
from movielens_assets.ratings.raw import Overlap, RawRatings
from movielens_assets.ratings.strays import MOST_VALUES
from movielens_assets.ratings.totals import TotalsByPeriod
from movielens_assets.sources import Ratings

_UNLISTED = (-1, -1)  # stands for the pairs of files whose overlaps a manifest counts but doesn't list
_MOST_LISTED_OVERLAPS = 20


@dataclass(frozen=True)
class LogStatistics:
    """Describes the ratings of some users, or of all.

    Attributes:
        users: A table as `FirstSeen` makes it, with `has_duplicates`, and `profile` if the rows have any.
        movies: The time of each movie's first rating.
        labels: For each category of the context, the time at which each label first appears.
        totals: The totals of each period.
        overlap: The rows whose user and movie an earlier file has too, by that file and their own.
        rating_counts: The rows with each rating, or None if there are more values than a scale can have.
    """

    users: pa.Table
    movies: FirstSeen
    labels: dict[str, FirstSeen]
    totals: TotalsByPeriod
    overlap: Counter[tuple[int, int]]
    rating_counts: Counter[float] | None

    @classmethod
    def of(cls, rows: Ratings, rules: CleaningRules, unit: PeriodUnit) -> Self:
        """Describe all rows of some users. They must be sorted by user and time."""
        cleaned = clean_bucket(rows, rules)
        users = FirstSeen.users_of(cleaned.bucket).to_table("user_id")
        users = users.append_column("has_duplicates", to_arrow(cleaned.has_duplicates))
        if cleaned.profiles is not None:
            users = users.append_column("profile", id_column(cleaned.profiles, rows.texts["profile"]))

        ratings = cleaned.bucket.ratings
        rating_counts = None
        if len(ratings.values) <= MOST_VALUES:
            counts = zip(ratings.values.tolist(), ratings.counts().tolist(), strict=True)
            rating_counts = Counter(dict(counts))
        return cls(
            users=users,
            movies=FirstSeen.movies_of(cleaned.bucket),
            labels={
                name: FirstSeen.values_of(cleaned.bucket, column, cleaned.bucket.category_texts[name])
                for name, column in cleaned.bucket.categories.items()
            },
            totals=TotalsByPeriod.of(cleaned, unit),
            overlap=Counter() if rows.file is None else cleaned.shared_pairs.count_overlap(rows.file),
            rating_counts=rating_counts,
        )

    @classmethod
    def stored(cls, raw: RawRatings) -> Self:
        """Read back the statistics that a version of the raw ratings was made from."""
        manifest = raw.manifest
        overlap = Counter({(each.earlier, each.later): each.ratings for each in manifest.overlaps})
        overlap[_UNLISTED] = manifest.overlapping - overlap.total()
        return cls(
            users=raw.user_table,
            movies=raw.movies,
            labels=raw.labels,
            totals=TotalsByPeriod.from_records(manifest.periods),
            overlap=overlap,
            rating_counts=Counter(dict(manifest.rating_counts)) if manifest.rating_counts else None,
        )

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Add up the parts. A user who is in several gets the row of the last one."""
        users = pa.concat_tables([part.users for part in reversed(parts)])
        keys = id_keys(users["user_id"])
        order = np.argsort(keys, kind="stable")
        overlap = Counter[tuple[int, int]]()
        rating_counts = Counter[float]()
        for part in parts:
            overlap.update(part.overlap)
            rating_counts.update(part.rating_counts)
        is_scale = all(part.rating_counts for part in parts) and len(rating_counts) <= MOST_VALUES
        return cls(
            users=users.take(to_arrow(order[group_starts(keys[order])])),
            movies=FirstSeen.merged([part.movies for part in parts]),
            labels={
                name: FirstSeen.merged([part.labels[name] for part in parts]) for name in parts[0].labels
            },
            totals=TotalsByPeriod.merged([part.totals for part in parts]),
            overlap=overlap,
            rating_counts=rating_counts if is_scale else None,
        )

    def negated(self) -> Self:
        """Return statistics that take these ratings out of the counts that they are merged with.

        First times and extremes can't be taken out. So the same ratings must be merged in again, as they are
        when a user's history has only grown.
        """
        overlap = Counter({files: -rows for files, rows in self.overlap.items()})
        rating_counts = None
        if self.rating_counts is not None:
            rating_counts = Counter({rating: -rows for rating, rows in self.rating_counts.items()})
        return replace(self, totals=self.totals.negated(), overlap=overlap, rating_counts=rating_counts)

    def largest_overlaps(self) -> tuple[Overlap, ...]:
        """List the pairs of files that overlap most, largest first."""
        overlaps = [
            Overlap(earlier=files[0], later=files[1], ratings=rows)
            for files, rows in self.overlap.items()
            if rows and files != _UNLISTED
        ]
        overlaps.sort(key=lambda each: (-each.ratings, each.earlier, each.later))
        return tuple(overlaps[:_MOST_LISTED_OVERLAPS])
