"""Defines the tasks that write sorted runs. Each names its result by content, and reuses a sound copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from movielens_assets.common.errors import SourceError
from movielens_assets.common.threads import map_in_threads
from movielens_assets.ratings.blocks import UserRange
from movielens_assets.ratings.merging import sort_by_user
from movielens_assets.ratings.sorted_runs import (
    ASSET,
    BlockSpan,
    SampledSortedRun,
    read_blocks,
    write_sorted_run,
)
from movielens_assets.sources import FileColumns, LogSchema, Piece, PieceRead, Ratings, read_piece
from movielens_assets.sources.ratings import RatingsFile
from movielens_assets.store import Manifest, Store, version_of

# A sorted run holds at most about this many buckets' rows, which bounds a task's memory.
BUCKETS_PER_SORTED_RUN = 12


class SortedRunsManifest(Manifest):
    """Lists the sorted runs that one task wrote, from a piece of the source or by merging others."""

    asset: str = ASSET
    files: tuple[SampledSortedRun, ...]
    # These two describe a piece of the source. A merge has neither.
    columns: FileColumns | None = None
    text_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class SortedLog:
    """Lists the sorted runs that hold all of a source's ratings.

    Attributes:
        pieces: For each ratings file, the version that each of its pieces was stored under.
        parsed: The sorted runs of all those pieces, in the source's order.
        merged: What the earlier ones among `parsed` were merged into, if there were many.
        unmerged: The rest of `parsed`.
    """

    pieces: tuple[tuple[str, ...], ...]
    parsed: list[SampledSortedRun]
    merged: list[SortedRunsManifest]
    unmerged: list[SampledSortedRun]

    @property
    def to_read(self) -> list[SampledSortedRun]:
        """Return the fewest sorted runs that hold each row once, in the source's order."""
        return [*chain.from_iterable(manifest.files for manifest in self.merged), *self.unmerged]

    @property
    def versions(self) -> tuple[str, ...]:
        """Return every stored version that the log uses."""
        return *chain(*self.pieces), *(manifest.version for manifest in self.merged)

    def after_files(self, count: int) -> list[SampledSortedRun]:
        """Return the sorted runs of all ratings files but the first `count`."""
        return [sorted_run for sorted_run in self.parsed if (sorted_run.file or 0) >= count]


@dataclass(frozen=True)
class SortedRunWriter:
    """Writes sorted runs to a store. Each method is one task, for a thread or a Ray worker."""

    store: Store
    schema: LogSchema
    bucket_rows: int

    def parse(self, piece: Piece) -> PieceRead[SortedRunsManifest]:
        """Parse one piece of a ratings file into sorted runs, unless the store has them already."""
        state_before = piece.file.state()
        file = piece.lines()
        schema = self.schema
        read_with = schema.ratings_keys(), schema.profile_columns, schema.text_ids
        version = version_of(ASSET, RatingsFile(file, schema).digest(), read_with, self.bucket_rows)
        stored = self.store.find(ASSET, version, SortedRunsManifest)
        if stored and stored.columns:
            return PieceRead(stored.columns, stored.text_ids, stored)

        def write(blocks: Iterator[Ratings]) -> tuple[SampledSortedRun, ...]:
            groups = _grouped(map(sort_by_user, blocks), BUCKETS_PER_SORTED_RUN * self.bucket_rows)
            return tuple(
                write_sorted_run(self.store, version, f"run-{number:05}", parts, self.bucket_rows)
                for number, parts in enumerate(groups)
            )

        read = read_piece(file, schema, write, map_in_threads if piece.is_large else map)
        # The version names the bytes that were hashed, so it must not be given to any others.
        if piece.file.state() != state_before:
            raise SourceError(f"{piece.file} changed while it was being read.")
        manifest = SortedRunsManifest(
            version=version, files=read.kept, columns=read.columns, text_ids=read.text_ids
        )
        return PieceRead(read.columns, read.text_ids, self.store.commit(manifest))

    def merge(self, located: tuple[UserRange, Sequence[BlockSpan]]) -> SortedRunsManifest:
        """Merge the rows that a range of users has in many sorted runs into one."""
        users, spans = located
        version = version_of(ASSET, users, spans, self.bucket_rows)
        if stored := self.store.find(ASSET, version, SortedRunsManifest):
            return stored
        parts = read_blocks(self.store, spans, users, with_files=True)
        files = (write_sorted_run(self.store, version, "merged", parts, self.bucket_rows),) if parts else ()
        return self.store.commit(SortedRunsManifest(version=version, files=files))


def _grouped(blocks: Iterator[Ratings], most_rows: int) -> Iterator[list[Ratings]]:
    """Gather consecutive blocks into groups of up to `most_rows` rows."""
    group: list[Ratings] = []
    for block in blocks:
        if group and sum(map(len, group)) + len(block) > most_rows:
            yield group
            group = []
        group.append(block)
    if group:
        yield group
