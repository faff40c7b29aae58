"""Opens a source as a program gives it: a path, a table, or a dict of its ratings, movies and users."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import natural_order
from movielens_assets.sources.locations import IN_MEMORY, location_of_paths, source_location
from movielens_assets.sources.source import Source, open_source, open_tables
from movielens_assets.sources.streams import ArrowStream, Spool, SpooledTable, spool_table

TABLE_NAMES = ("ratings", "movies", "users")

PathOrTable = str | os.PathLike[str] | ArrowStream
GivenSource = PathOrTable | Mapping[str, PathOrTable]


@dataclass(frozen=True)
class NamedTable:
    """Holds a value that should be a table, or a dict of a table's partitions, and what errors call it."""

    name: str
    value: object


def by_table_name(source: object) -> dict[str, object]:
    """Return what is given for each of `TABLE_NAMES`. Anything but a dict is the ratings."""
    if not isinstance(source, Mapping):
        return {"ratings": source}
    if "ratings" not in source or not set(source) <= set(TABLE_NAMES):
        raise SourceError(
            "A source that is a dict has the key ratings, and may have movies and users. "
            f"This one has {', '.join(map(repr, source)) or 'none'}."
        )
    return {name: value for name, value in source.items() if value is not None or name == "ratings"}


def path_locations(given: Mapping[str, object]) -> dict[str, str]:
    """Return the location of each of these tables that is given as a path."""
    return {
        name: source_location(os.fspath(value))
        for name, value in given.items()
        if isinstance(value, str | os.PathLike)
    }


def open_given(source: GivenSource) -> Source:
    """Open what `build` was given. This reads each table's stream to its end."""
    given = by_table_name(source)
    paths = path_locations(given)
    if len(paths) == len(given):
        return open_source(location_of_paths(paths))
    tables = {name: NamedTable(f"the {name} table", given[name]) for name in given if name not in paths}
    return open_with_tables(IN_MEMORY, paths, tables)


def open_with_tables(location: str, paths: Mapping[str, str], tables: Mapping[str, NamedTable]) -> Source:
    """Open a source of which some tables are in memory, and the others are at these `paths`."""
    spool = Spool()
    spooled = {name: _spool_parts(spool, table) for name, table in tables.items()}
    return open_tables(location, paths, spooled)


def _spool_parts(spool: Spool, table: NamedTable) -> tuple[SpooledTable, ...]:
    """Spool a table, or each of its partitions. They count as the parts of one table."""
    value = table.value
    is_partitioned = isinstance(value, dict) and any(
        hasattr(each, "__arrow_c_stream__") for each in value.values()
    )
    if not isinstance(value, dict) or not is_partitioned:
        return (spool_table(spool, table.name, value),)
    keys = sorted(value, key=lambda key: natural_order(str(key)))
    parts = (spool_table(spool, f"{table.name}, partition {key}", value[key]) for key in keys)
    return tuple(replace(part, table=table.name) for part in parts)
