"""Reads a source's ratings as one log, piece by piece, and settles whether its ids are numbers or text."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from movielens_assets.common import progress
from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import IdTexts
from movielens_assets.common.text import quoted, some
from movielens_assets.config.feature_columns import column_names
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.context import CLOCK_LABELS
from movielens_assets.sources.conversion import Converted, Refused
from movielens_assets.sources.files import CellError, SourceFile, SourceFiles, UnsplittableError
from movielens_assets.sources.id_columns import ID_ROLES, are_numbers_with_strays
from movielens_assets.sources.pieces import Piece, pieces_of
from movielens_assets.sources.rating_arrays import CONTEXT, Ratings
from movielens_assets.sources.ratings import Parser, RatingsFile

# Whatever the caller makes of a piece's ratings, such as stored sorted runs.
Kept = TypeVar("Kept")
# The built-in `map`, or a function like it that uses threads.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@dataclass(frozen=True)
class FileColumns:
    """Says what one ratings file, or a piece of one, held.

    Attributes:
        rows: How many ratings were read.
        roles: The name of the column that plays each role. It is empty if there were no ratings.
        ignored: The names of the other columns.
        incomplete: How many more rows were dropped, because they lack a user, a movie, a time or a rating.
    """

    rows: int
    roles: dict[str, str]
    ignored: list[str]
    incomplete: int = 0


@dataclass(frozen=True)
class PieceRead(Generic[Kept]):
    """Holds the result of reading one piece.

    Attributes:
        columns: What the piece held.
        text_ids: Which of `user_id` and `movie_id` were read as text.
        kept: What the caller made of its ratings.
    """

    columns: FileColumns
    text_ids: tuple[str, ...]
    kept: Kept


# Gives, in order, what `read_piece` would for each piece. It may do the work anywhere, or reuse earlier work.
Reader = Callable[[LogSchema, Sequence[Piece]], Iterable[PieceRead[Kept]]]


@dataclass(frozen=True)
class RatingLog(Generic[Kept]):
    """Holds the result of reading all of a source's ratings.

    Attributes:
        schema: The schema, with the `text_ids` that were found.
        pieces: Each piece that has ratings, with what the caller made of them.
        files: What each ratings file held.
        first_with_text: For each id role that turned out to be text, the first piece that showed it.
    """

    schema: LogSchema
    pieces: list[tuple[Piece, Kept]]
    files: list[FileColumns]
    first_with_text: dict[str, Piece]

    def refuse_stray_ids(self, texts: Mapping[str, IdTexts | None]) -> None:
        """Refuse ids that are whole numbers but for a few, given all the ids of each role."""
        for role, piece in self.first_with_text.items():
            ids = texts[role]
            if ids and are_numbers_with_strays(ids.texts):
                other_roles = tuple(each for each in self.schema.text_ids if each != role)
                _read_for_errors(piece.lines(), replace(self.schema, text_ids=other_roles))

    def refuse_ratings(self, refused: Refused, mapper: Mapper) -> None:
        """Raise an error that names the first line with one of these ratings."""
        for piece, _ in self.pieces:
            _read_for_errors(piece.lines(), self.schema, mapper, refused)


def read_piece(
    file: SourceFile, schema: LogSchema, keep: Callable[[Iterator[Ratings]], Kept], mapper: Mapper = map
) -> PieceRead[Kept]:
    """Read one file, or a span of one.

    Ids are first taken for whole numbers. At one that isn't, reading starts again with that column as text,
    because `0132` then differs from `132`.

    Args:
        file: What to read.
        schema: How to read it.
        keep: Consumes the batches of ratings. It is called again each time that reading starts again.
        mapper: Runs the parsers of the file's blocks.
    """
    while True:
        tentative = [role for role in ID_ROLES if not schema.is_text(role)]
        try:
            return _read_once(RatingsFile(file, schema, tentative), keep, mapper)
        except CellError as error:
            if error.column is None or error.column not in tentative:
                raise
            schema = replace(schema, text_ids=(*schema.text_ids, error.column))


def read_ratings(source: SourceFiles, schema: LogSchema, read: Reader[Kept]) -> RatingLog[Kept]:
    """Read every piece of a source's ratings with `read`, so that all agree on which ids are text."""
    pieces = [
        piece for position, file in enumerate(source.ratings) for piece in pieces_of(position, file, schema)
    ]
    all_reads = _read_all(pieces, schema, read)
    files = _columns_by_file(len(source.ratings), all_reads)
    _check_files_agree(source.ratings, files)
    _check_context_is_found(schema, files)

    reads = [(piece, result) for piece, result in all_reads if result.columns.rows]
    first_with_text: dict[str, Piece] = {}
    for piece, result in reads:
        for role in result.text_ids:
            if not schema.is_text(role):
                first_with_text.setdefault(role, piece)
    text_ids = tuple(role for role in ID_ROLES if schema.is_text(role) or role in first_with_text)
    schema = replace(schema, text_ids=text_ids)

    # A piece whose own ids happened to be numbers is read again, with them as text.
    outdated = [index for index, (_, result) in enumerate(reads) if result.text_ids != text_ids]
    if outdated:
        again = [reads[index][0] for index in outdated]
        for index, piece, result in zip(outdated, again, read(schema, again), strict=True):
            reads[index] = (piece, result)
    return RatingLog(schema, [(piece, result.kept) for piece, result in reads], files, first_with_text)


def _read_once(
    reader: RatingsFile, keep: Callable[[Iterator[Ratings]], Kept], mapper: Mapper
) -> PieceRead[Kept]:
    text_ids = tuple(filter(reader.schema.is_text, ID_ROLES))
    if len(text_ids) < len(ID_ROLES) and reader.file.size > limits.MIB:
        # A few rows nearly always tell whether the ids are text, before much work is spent.
        first = next(reader.parsers(limits.LINE_BYTES), None)
        if first is not None:
            _run_parser(first)
    rows = 0
    incomplete = 0

    def counted_ratings() -> Iterator[Ratings]:
        nonlocal rows, incomplete
        for batch in _parse_blocks(reader, mapper):
            incomplete += batch.incomplete
            if batch.ratings is not None:
                rows += len(batch.ratings)
                yield batch.ratings

    kept = keep(counted_ratings())
    if rows == 0:
        return PieceRead(FileColumns(0, {}, [], incomplete), text_ids, kept)
    return PieceRead(FileColumns(rows, reader.roles, reader.ignored, incomplete), text_ids, kept)


def _read_all(
    pieces: list[Piece], schema: LogSchema, read: Reader[Kept]
) -> list[tuple[Piece, PieceRead[Kept]]]:
    """Read the pieces. A file that turns out not to split is read again, as one piece."""
    results: list[PieceRead[Kept]] = []
    while len(results) < len(pieces):
        try:
            for result in read(schema, pieces[len(results) :]):
                results.append(result)
        except UnsplittableError:
            whole = replace(pieces[len(results)], span=None)
            before = [piece for piece in pieces if piece.position < whole.position]
            after = [piece for piece in pieces if piece.position > whole.position]
            pieces = [*before, whole, *after]
            del results[len(before) :]
    return list(zip(pieces, results, strict=True))


def _run_parser(item: tuple[Parser, float]) -> tuple[list[Converted], float]:
    parse, share = item
    return parse(), share


def _parse_blocks(reader: RatingsFile, mapper: Mapper, refused: Refused | None = None) -> Iterator[Converted]:
    for batches, share in mapper(_run_parser, reader.parsers(refused=refused)):
        yield from batches
        if mapper is not map:  # only a large file gets threads of its own
            progress.report(f"Reading {reader.file.name}", share, 1)


def _read_for_errors(
    file: SourceFile, schema: LogSchema, mapper: Mapper = map, refused: Refused | None = None
) -> None:
    """Read a file only to find the line of a fault that the whole log has shown."""
    for _ in _parse_blocks(RatingsFile(file, schema), mapper, refused):
        pass


def _columns_by_file(file_count: int, reads: list[tuple[Piece, PieceRead[Kept]]]) -> list[FileColumns]:
    """Add up what the pieces of each file held."""
    files = [FileColumns(0, {}, [])] * file_count
    for piece, result in reads:
        earlier = files[piece.position]
        files[piece.position] = replace(
            earlier if earlier.rows else result.columns,
            rows=earlier.rows + result.columns.rows,
            incomplete=earlier.incomplete + result.columns.incomplete,
        )
    return files


def _check_context_is_found(schema: LogSchema, held: list[FileColumns]) -> None:
    """Refuse a column of the context that no file has, unless it follows from the time."""
    for name in column_names(schema.context_columns):
        if header_key(name) not in CLOCK_LABELS and not any(CONTEXT + name in file.roles for file in held):
            others = list(dict.fromkeys(column for file in held for column in file.ignored))
            raise SourceError(
                f"context_columns names {quoted(name)}, but the log has no such column. "
                f"Its columns without a role are: {some(others) or 'none'}."
            )


def _check_files_agree(files: Sequence[SourceFile], held: list[FileColumns]) -> None:
    """Refuse a log without ratings, or one whose files disagree on having a rating or a propensity."""
    filled = [(file, columns) for file, columns in zip(files, held, strict=True) if columns.rows]
    if not filled:
        subject = f"{files[0]}, like every other ratings file," if len(files) > 1 else str(files[0])
        if any(columns.incomplete for columns in held):
            raise SourceError(
                f"{subject} has no complete row: each lacks a user, a movie, a time or a rating."
            )
        raise SourceError(
            f"{subject} is empty: expected rows of user_id, movie_id, rating and timestamp, "
            "but found no rating."
        )
    for role in ("rating", "propensity"):
        having = [file for file, columns in filled if role in columns.roles]
        lacking = [file for file, columns in filled if role not in columns.roles]
        if having and lacking:
            raise SourceError(
                f"{having[0]} has a {role} column, and {lacking[0]} has none.",
                set_keys("Add it, or leave it out of all files", f"columns.{role}=none"),
            )
    for file, columns in zip(files, held, strict=True):
        if not columns.rows:
            logging.getLogger("movielens_assets").info("%s holds no rating.", file)
