"""Defines the tasks that write sorted runs. Each names its result by content, and reuses a sound copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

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
    """Lists the sorted runs that one task wrote, from a batch of the source's pieces or by merging others."""

    asset: str = ASSET
    files: tuple[SampledSortedRun, ...]
    # What each piece of the batch held, and which ids were read as text. A merge has neither.
    held: tuple[FileColumns, ...] = ()
    text_ids: tuple[str, ...] = ()


class StoredPiece(NamedTuple):
    """Says where the ratings of one piece are stored.

    The pieces of a batch share their version. The first that has ratings lists the sorted runs of them all.
    """

    version: str
    sorted_runs: list[SampledSortedRun]


class _MixedIdsError(Exception):
    """Some files of a batch have ids that are text, and others have numbers."""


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
        return tuple(dict.fromkeys(chain(*self.pieces, (manifest.version for manifest in self.merged))))

    def after_files(self, count: int) -> list[SampledSortedRun]:
        """Return the sorted runs of all ratings files but the first `count`."""
        return [sorted_run for sorted_run in self.parsed if (sorted_run.file or 0) >= count]


@dataclass(frozen=True)
class SortedRunWriter:
    """Writes sorted runs to a store. Each method is one task, for a thread or a Ray worker."""

    store: Store
    schema: LogSchema
    bucket_rows: int

    def parse(self, batch: Sequence[Piece]) -> list[PieceRead[StoredPiece]]:
        """Parse a batch of pieces into sorted runs, unless the store has them already."""
        schema = self.schema
        states_before = [piece.file.state() for piece in batch]
        digests = [RatingsFile(piece.lines(), schema).digest() for piece in batch]
        read_with = schema.ratings_keys(), schema.profile_columns, schema.text_ids
        version = version_of(ASSET, digests, read_with, self.bucket_rows)
        manifest = self.store.find(ASSET, version, SortedRunsManifest)
        if manifest is not None:
            return _pieces_in(manifest, batch[0].position)

        try:
            if len(batch) == 1:
                manifest = self._parse_alone(batch[0], version)
            else:
                manifest = self._parse_together(batch, version)
        except _MixedIdsError:  # `read_ratings` settles that, and needs to know which files had text
            return [self.parse([piece])[0] for piece in batch]
        # The version names the bytes that were hashed, so it must not be given to any others.
        for piece, state_before in zip(batch, states_before, strict=True):
            if piece.file.state() != state_before:
                raise SourceError(f"{piece.file} changed while it was being read.")
        return _pieces_in(self.store.commit(manifest), batch[0].position)

    def _parse_alone(self, piece: Piece, version: str) -> SortedRunsManifest:
        """Parse one piece. It may be large, so it is written as it is read."""
        mapper = map_in_threads if piece.is_large else map
        read = read_piece(piece.lines(), self.schema, partial(self._write, version), mapper)
        return SortedRunsManifest(
            version=version, files=read.kept, held=(read.columns,), text_ids=read.text_ids
        )

    def _parse_together(self, batch: Sequence[Piece], version: str) -> SortedRunsManifest:
        """Parse small files into the same sorted runs. Each row stores its file's position in the batch."""
        held = []
        text_ids = set()

        def blocks() -> Iterator[Ratings]:
            for position, piece in enumerate(batch):
                read = read_piece(piece.file, self.schema, list)
                held.append(read.columns)
                if read.columns.rows:
                    text_ids.add(read.text_ids)
                if len(text_ids) > 1:
                    raise _MixedIdsError
                for block in read.kept:
                    yield replace(block, file=np.full(len(block), position, np.int32))

        files = self._write(version, blocks())
        return SortedRunsManifest(
            version=version, files=files, held=tuple(held), text_ids=text_ids.pop() if text_ids else ()
        )

    def _write(self, version: str, blocks: Iterator[Ratings]) -> tuple[SampledSortedRun, ...]:
        groups = _grouped(map(sort_by_user, blocks), BUCKETS_PER_SORTED_RUN * self.bucket_rows)
        return tuple(
            write_sorted_run(self.store, version, f"run-{number:05}", parts, self.bucket_rows)
            for number, parts in enumerate(groups)
        )

    def merge(self, located: tuple[UserRange, Sequence[BlockSpan]]) -> SortedRunsManifest:
        """Merge the rows that a range of users has in many sorted runs into one."""
        users, spans = located
        version = version_of(ASSET, users, spans, self.bucket_rows)
        if stored := self.store.find(ASSET, version, SortedRunsManifest):
            return stored
        parts = read_blocks(self.store, spans, users, with_files=True)
        files = (write_sorted_run(self.store, version, "merged", parts, self.bucket_rows),) if parts else ()
        return self.store.commit(SortedRunsManifest(version=version, files=files))


def _pieces_in(manifest: SortedRunsManifest, first_file: int) -> list[PieceRead[StoredPiece]]:
    """Describe each piece of a stored batch, whose first file has this position in the source."""
    # The first piece with ratings lists the batch's sorted runs, so that they count once. `read_ratings`
    # drops the empty pieces before it.
    unlisted = [sorted_run.model_copy(update={"file": first_file}) for sorted_run in manifest.files]
    pieces = []
    for columns in manifest.held:
        pieces.append(PieceRead(columns, manifest.text_ids, StoredPiece(manifest.version, unlisted)))
        if columns.rows:
            unlisted = []
    return pieces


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
