"""Picks out a log's files by their columns, where their names don't tell.

The recipe isn't known here, so that a source's files are the same for every build and for the sensor.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from movielens_assets.common.errors import SourceError
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits, names
from movielens_assets.sources.chunks import chunks
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.formats import is_json_lines, is_parquet
from movielens_assets.sources.json_lines import read_first_objects
from movielens_assets.sources.layout import guess_names
from movielens_assets.sources.parquet import parquet_names
from movielens_assets.sources.partitions import Part
from movielens_assets.sources.roles import REQUIRED_ROLES, LogColumns

_USUAL_LOG = LogColumns.of(LogSchema())
_FILES_TRIED = 3


def with_log_columns(parts: Sequence[Part]) -> list[Part]:
    """Select the files that have a user, a movie and a time under usual names."""
    chosen = []
    for series in _series(parts):
        if _USUAL_LOG.known(_columns_of_series(series)).issuperset(REQUIRED_ROLES):
            chosen += series
    return chosen


def largest_table(parts: Sequence[Part]) -> list[Part]:
    """Select the files that share their columns and hold the most bytes. The recipe may name the roles."""
    tables: dict[tuple[str, ...], list[Part]] = defaultdict(list)
    for series in _series(parts):
        columns = _columns_of_series(series)
        if len(columns) > 1:
            tables[tuple(sorted(map(header_key, columns)))] += series
    return max(tables.values(), key=lambda table: sum(part.open().size for part in table), default=[])


def _series(parts: Sequence[Part]) -> list[list[Part]]:
    """Group files whose names differ only in their numbers.

    A series is taken or left as a whole. So a year of files costs one look, and a damaged day is reported
    and not passed over.
    """
    groups: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        groups[names.series_of(part.entry.name)].append(part)
    return list(groups.values())


def _columns_of_series(series: Sequence[Part]) -> list[str]:
    """Read the columns' names from the first file that has any. There are none if it isn't a table."""
    for part in [*series[:_FILES_TRIED], series[-1]]:
        with suppress(SourceError):
            file = part.open()
            if own := _column_names(file):
                return [*own, *(key for key, _ in file.folder_values)]
    return []


def _column_names(file: SourceFile) -> list[str]:
    if is_parquet(file):
        return parquet_names(file)
    if is_json_lines(file):
        return list(read_first_objects(file).schema.names)
    first = next(chunks(file, limits.LINE_BYTES, limits.RATINGS_BYTES), None)
    return guess_names(first[0], _USUAL_LOG) if first else []
