"""Reads a source's ratings as one log, piece by piece, and settles whether its ids are numbers or text."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, TypeVar

from movielens_assets.common import progress
from movielens_assets.common.errors import SourceError
from movielens_assets.common.ids import IdTexts
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits, numbers
from movielens_assets.sources.files import CellError, SourceFile, SourceFiles, UnsplittableError
from movielens_assets.sources.pieces import Piece, pieces_of
from movielens_assets.sources.ratings import ID_ROLES, Ratings, RatingsFile, Refused

Kept = TypeVar("Kept")
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@dataclass(frozen=True)
class FileColumns:
    """What one ratings file, or a piece of one, held."""

    rows: int
    roles: dict[str, str]  # the column that took each role
    ignored: list[str]


@dataclass(frozen=True)
class PieceRead(Generic[Kept]):
    columns: FileColumns
    text_ids: tuple[str, ...]  # which of `user_id` and `movie_id` were read as text
    kept: Kept


Reader = Callable[[LogSchema, Sequence[Piece]], Iterable[PieceRead[Kept]]]


@dataclass(frozen=True)
class RatingLog(Generic[Kept]):
    schema: LogSchema  # with the `text_ids` that were found
    pieces: list[tuple[Piece, Kept]]  # those with ratings
    files: list[FileColumns]
    first_with_text: dict[str, Piece]  # for each id that turned out not to be a number

    def refuse_stray_ids(self, texts: Mapping[str, IdTexts | None]) -> None:
        """Ids that are numbers but for a few are mistakes. `texts` holds all ids of each role."""
        for role, piece in self.first_with_text.items():
            if (ids := texts[role]) and numbers.are_numbers_with_strays(ids.texts):
                others = tuple(each for each in self.schema.text_ids if each != role)
                _read_for_errors(piece.lines(), replace(self.schema, text_ids=others))

    def refuse_ratings(self, refused: Refused, mapper: Mapper) -> None:
        for piece, _ in self.pieces:
            _read_for_errors(piece.lines(), self.schema, mapper, refused)


def read_piece(
    file: SourceFile, schema: LogSchema, keep: Callable[[Iterator[Ratings]], Kept], mapper: Mapper = map
) -> PieceRead[Kept]:
    """Hand its blocks of ratings to `keep`. A `mapper` may parse them in threads.

    Ids are first taken for whole numbers. At one that isn't, reading starts again with that column as text,
    because `0132` then differs from `132`.
    """
    on_trial = [role for role in ID_ROLES if not schema.is_text(role)]
    reader, rows = RatingsFile(file, schema, on_trial), 0

    def counted() -> Iterator[Ratings]:
        nonlocal rows
        for block in _blocks(reader, mapper):
            rows += len(block)
            yield block

    try:
        if on_trial and file.size > limits.MIB:  # a few rows nearly always tell
            for parse, _ in islice(reader.parsers(limits.LINE_BYTES), 1):
                parse()
        kept = keep(counted())
    except CellError as error:
        if error.column is None or error.column not in on_trial:
            raise
        found = error.column
    else:
        columns = FileColumns(rows, reader.roles, reader.ignored) if rows else FileColumns(0, {}, [])
        return PieceRead(columns, tuple(filter(schema.is_text, ID_ROLES)), kept)
    return read_piece(file, replace(schema, text_ids=(*schema.text_ids, found)), keep, mapper)


def read_ratings(source: SourceFiles, schema: LogSchema, read: Reader[Kept]) -> RatingLog[Kept]:
    """`read` gives, in order, what `read_piece` would for each piece. It may do so anywhere."""
    pieces = [piece for each in enumerate(source.ratings) for piece in pieces_of(*each, schema)]
    reads = [(piece, each) for piece, each in _read_all(pieces, schema, read) if each.columns.rows]
    first_with_text = {
        role: piece for piece, each in reversed(reads) for role in each.text_ids if not schema.is_text(role)
    }
    text_ids = tuple(role for role in ID_ROLES if schema.is_text(role) or role in first_with_text)
    schema = replace(schema, text_ids=text_ids)
    if as_numbers := [number for number, (_, each) in enumerate(reads) if each.text_ids != text_ids]:
        again = list(read(schema, [reads[number][0] for number in as_numbers]))
        for number, each in zip(as_numbers, again, strict=True):
            reads[number] = reads[number][0], each
    files = [FileColumns(0, {}, [])] * len(source.ratings)
    for piece, each in reads:
        files[piece.position] = replace(each.columns, rows=each.columns.rows + files[piece.position].rows)
    _check_columns(source.ratings, files)
    return RatingLog(schema, [(piece, each.kept) for piece, each in reads], files, first_with_text)


def _read_all(
    pieces: list[Piece], schema: LogSchema, read: Reader[Kept]
) -> list[tuple[Piece, PieceRead[Kept]]]:
    """A file that turns out not to split is read whole."""
    done: list[PieceRead[Kept]] = []
    while len(done) < len(pieces):
        try:
            for each in read(schema, pieces[len(done) :]):
                done.append(each)
        except UnsplittableError:
            whole = replace(pieces[len(done)], span=None)
            before = [piece for piece in pieces if piece.position < whole.position]
            pieces = [*before, whole, *(piece for piece in pieces if piece.position > whole.position)]
            del done[len(before) :]
    return list(zip(pieces, done, strict=True))


def _blocks(reader: RatingsFile, mapper: Mapper, refused: Refused | None = None) -> Iterator[Ratings]:
    for blocks, share in mapper(lambda each: (each[0](), each[1]), reader.parsers(refused=refused)):
        yield from filter(len, blocks)
        if mapper is not map:  # only a large file gets threads of its own
            progress.report(f"Reading {reader.file.name}", share, 1)


def _read_for_errors(
    file: SourceFile, schema: LogSchema, mapper: Mapper = map, refused: Refused | None = None
) -> None:
    """Runs hold no line numbers, so a fault that only the whole log shows is looked up in the file."""
    for _ in _blocks(RatingsFile(file, schema), mapper, refused):
        pass


def _check_columns(files: Sequence[SourceFile], held: list[FileColumns]) -> None:
    filled = [(file, columns) for file, columns in zip(files, held, strict=True) if columns.rows]
    if not filled:
        others = ", like every other ratings file," * (len(files) > 1)
        raise SourceError(
            f"{files[0]}{others} is empty: expected rows of user_id, movie_id, rating and timestamp, "
            "but found no rating."
        )
    for role in ("rating", "propensity"):
        by_presence = {role in columns.roles: file for file, columns in filled}
        if len(by_presence) > 1:
            raise SourceError(
                f"{by_presence[True]} has a {role} column, and {by_presence[False]} has none. "
                f"Add it, or leave it out of all files with --set columns.{role}=none."
            )
    for file, columns in zip(files, held, strict=True):
        if not columns.rows:
            logging.getLogger("movielens_assets").info("%s holds no rating.", file)
