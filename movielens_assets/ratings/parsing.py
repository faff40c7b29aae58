"""The tasks that make sorted runs. Each names its result by content, and reuses a sound copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from movielens_assets.common.errors import SourceError
from movielens_assets.common.threads import map_in_threads
from movielens_assets.ratings.merging import by_user
from movielens_assets.ratings.runs import ASSET, SampledRun, Slice, UserRange, read_parts, write_run
from movielens_assets.sources import FileColumns, LogSchema, Piece, PieceRead, Ratings, read_piece
from movielens_assets.sources.ratings import RatingsFile
from movielens_assets.store import Manifest, Store, version_of

RUN_BUCKETS = 12  # a run holds at most about this many buckets' rows, which bounds a task's memory


class RunsManifest(Manifest):
    asset: str = ASSET
    files: tuple[SampledRun, ...]
    # Of a piece of the source. Merged runs have neither.
    columns: FileColumns | None = None
    text_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Runs:
    """A source's ratings, once its pieces are sorted."""

    pieces: tuple[tuple[str, ...], ...]  # for each file, the versions of its pieces' runs
    parsed: list[SampledRun]  # those runs, in order
    merged: list[RunsManifest]  # of the first of them
    unmerged: list[SampledRun]

    @property
    def to_read(self) -> list[SampledRun]:
        return [*(run for each in self.merged for run in each.files), *self.unmerged]

    @property
    def versions(self) -> tuple[str, ...]:
        return *chain(*self.pieces), *(each.version for each in self.merged)

    def after(self, files: int) -> list[SampledRun]:
        """Of all but the first so many files."""
        return [run for run in self.parsed if (run.file or 0) >= files]


@dataclass(frozen=True)
class Sorter:
    """What the tasks share."""

    store: Store
    schema: LogSchema
    bucket_rows: int

    def parse(self, piece: Piece) -> PieceRead[RunsManifest]:
        state, file, schema = piece.file.state(), piece.lines(), self.schema
        read_with = schema.ratings_keys(), schema.profile_columns, schema.text_ids
        version = version_of(ASSET, RatingsFile(file, schema).digest(), read_with, self.bucket_rows)

        def write(blocks: Iterator[Ratings]) -> tuple[SampledRun, ...]:
            runs = enumerate(_grouped(map(by_user, blocks), RUN_BUCKETS * self.bucket_rows))
            return tuple(
                write_run(self.store, version, f"run-{n:05}", rows, self.bucket_rows) for n, rows in runs
            )

        if (found := self.store.find(ASSET, version, RunsManifest)) and found.columns:
            return PieceRead(found.columns, found.text_ids, found)
        read = read_piece(file, schema, write, map_in_threads if piece.is_large else map)
        if piece.file.state() != state:  # else the runs would bear the name of other bytes
            raise SourceError(f"{piece.file} changed while it was being read.")
        manifest = RunsManifest(
            version=version, files=read.kept, columns=read.columns, text_ids=read.text_ids
        )
        return PieceRead(read.columns, read.text_ids, self.store.commit(manifest))

    def merge(self, item: tuple[UserRange, Sequence[Slice]]) -> RunsManifest:
        """One run of a range of users, from their slices of many."""
        users, slices = item
        version = version_of(ASSET, users, slices, self.bucket_rows)
        if found := self.store.find(ASSET, version, RunsManifest):
            return found
        rows = read_parts(self.store, slices, users, with_files=True)
        runs = (write_run(self.store, version, "merged", rows, self.bucket_rows),) if rows else ()
        return self.store.commit(RunsManifest(version=version, files=runs))


def _grouped(blocks: Iterator[Ratings], most_rows: int) -> Iterator[list[Ratings]]:
    held: list[Ratings] = []
    for block in blocks:
        if held and sum(map(len, held)) + len(block) > most_rows:
            yield held
            held = []
        held.append(block)
    if held:
        yield held
