"""Reads all of a source's ratings files as one log, and settles whether its ids are numbers or text."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets import progress
from movielens_assets.errors import SourceError
from movielens_assets.ids import IdTexts
from movielens_assets.log_schema import LogSchema
from movielens_assets.sources import numbers
from movielens_assets.sources.files import CellError, SourceFiles
from movielens_assets.sources.ratings import ID_ROLES, Parsed, Ratings, RatingsFile

Kept = TypeVar("Kept")
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
READING = "Reading ratings"


@dataclass(frozen=True)
class FileColumns:
    """What one ratings file held."""

    rows: int
    roles: dict[str, str]  # the column that took each role
    ignored: list[str]


@dataclass(frozen=True)
class RatingLog(Generic[Kept]):
    blocks: list[tuple[int, Kept]]  # each block's file, by position, and what was kept of the block
    texts: dict[str, IdTexts]  # for `user_id` and `movie_id`, where they are text, and for `profile`
    files: list[FileColumns]


def read_ratings(
    source: SourceFiles,
    schema: LogSchema,
    keep: Callable[[Ratings], Kept],
    mapper: Mapper = map,
    refused: tuple[Sequence[float], str] | None = None,
) -> RatingLog[Kept]:
    """Hand each block of ratings to `keep`, through a `mapper` that may use threads.

    Ids are first taken for whole numbers. At one that isn't, reading starts again with that column as text,
    because `0132` then differs from `132`.
    """
    first_strays: dict[str, CellError] = {}
    while True:
        try:
            log = _read_once(source, schema, keep, mapper, refused)
            break
        except CellError as error:
            if error.column not in ID_ROLES or schema.is_text(error.column):
                raise
            first_strays[error.column] = error
            schema = replace(schema, text_ids=(*schema.text_ids, error.column))
    for role, stray in first_strays.items():
        if numbers.are_numbers_with_strays(log.texts[role].texts):
            raise stray
    return log


def _read_once(
    source: SourceFiles,
    schema: LogSchema,
    keep: Callable[[Ratings], Kept],
    mapper: Mapper,
    refused: tuple[Sequence[float], str] | None,
) -> RatingLog[Kept]:
    files = [RatingsFile(file, schema) for file in source.ratings]
    total = max(1, sum(file.size for file in source.ratings))

    def parsers() -> Iterator[tuple[int, float, Callable[[], list[Parsed]]]]:
        done = 0
        for number, file in enumerate(files):
            for parse, share in file.parsers(refused=refused):
                yield number, (done + share * file.file.size) / total, parse
            done += file.file.size

    def run(block: tuple[int, float, Callable[[], list[Parsed]]]) -> tuple[int, float, list[Any]]:
        number, share, parse = block
        return (
            number,
            share,
            [(keep(part), len(part.rating), ids) for part, ids in parse() if len(part.rating)],
        )

    blocks, rows, seen = [], [0] * len(files), defaultdict[str, _Distinct](_Distinct)
    for number, share, parts in mapper(run, parsers()):
        for kept, count, texts in parts:
            blocks.append((number, kept))
            rows[number] += count
            for role, distinct in texts.items():
                seen[role].add(distinct)
        progress.report(READING, share, 1)
    progress.report(READING, 1, 1)
    columns = _columns(files, rows)
    return RatingLog(blocks, {role: IdTexts.of(each.values()) for role, each in seen.items()}, columns)


class _Distinct:
    """The distinct texts of many arrays, in a few times their own size."""

    def __init__(self) -> None:
        self._parts: list[pa.Array] = []

    def add(self, texts: pa.Array) -> None:
        self._parts.append(texts)
        if sum(map(len, self._parts)) > 4 * len(self._parts[0]) + 100_000:
            self._parts = [self.values()]

    def values(self) -> pa.Array:
        return pc.unique(pa.chunked_array(self._parts, pa.string()))


def _columns(files: list[RatingsFile], rows: list[int]) -> list[FileColumns]:
    filled = [file for file, count in zip(files, rows, strict=True) if count]
    if not filled:
        others = ", like every other ratings file," * (len(files) > 1)
        raise SourceError(
            f"{files[0].file}{others} is empty: expected rows of user_id, movie_id, rating and timestamp, "
            "but found no rating."
        )
    for role in ("rating", "propensity"):
        by_presence = {role in file.roles: file.file for file in filled}
        if len(by_presence) > 1:
            raise SourceError(
                f"{by_presence[True]} has a {role} column, and {by_presence[False]} has none. "
                f"Add it, or leave it out of all files with --set columns.{role}=none."
            )
    for file, count in zip(files, rows, strict=True):
        if not count:
            logging.getLogger("movielens_assets").info("%s holds no rating.", file.file)
    return [
        FileColumns(rows=count, roles=file.roles, ignored=file.ignored) if count else FileColumns(0, {}, [])
        for file, count in zip(files, rows, strict=True)
    ]
