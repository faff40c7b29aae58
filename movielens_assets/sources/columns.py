"""Finds the columns of a table by the names that they usually go by."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import strings, to_arrow
from movielens_assets.common.hints import Hint
from movielens_assets.common.text import quoted
from movielens_assets.tabular.delimited import Columns

# Names are written as `header_key` gives them, the most telling first.
USER_ID_NAMES = ("userid", "uid", "user", "customerid", "visitorid", "reviewerid", "clientid")
MOVIE_ID_NAMES = (
    *("movieid", "itemid", "filmid", "mid", "iid", "productid", "asin", "parentasin", "sku", "articleid"),
    *("stockcode", "bookid", "isbn", "songid", "trackid", "videoid"),
)
# These may also head a column of titles.
VAGUE_MOVIE_ID_NAMES = ("movie", "item", "film", "product")
# The key of a column that is read without having a known name starts with this.
OTHER = "other:"

NUMBER = re.compile(r"[-+]?\d+([.,'\s]\d{3}){0,6}([.,]\d+)?([eE][-+]?\d+)?")


class BadHeaderError(Exception):
    """A header can't be used. The caller knows where it stands, and turns this into an error for the user."""

    def __init__(self, cause: str, *hints: Hint) -> None:
        super().__init__(cause)
        self.hints = hints


@dataclass(frozen=True)
class TableKind:
    """Describes the columns of one kind of table, such as the users or the movies.

    Each column has a *key*, such as `movie_id`, under which a reader hands it over, whatever its name.

    Attributes:
        names: For each key, the names that its column may have. The id comes first.
        required: The keys of the columns that a file must have.
        assumed_headers: The header to assume for a file that has none, by its number of fields.
        reorder: Corrects an assumed header, given the first rows.
        others_unless: If no column has this key, the columns without a known name are read too.
        folder_values: The value of each `key=value` folder that the file lies in. These count as columns.
    """

    names: Mapping[str, tuple[str, ...]]
    required: tuple[str, ...]
    assumed_headers: Mapping[int, Sequence[str]]
    reorder: Callable[[Sequence[str], list[list[str]]], Sequence[str]] | None = None
    others_unless: str | None = None
    folder_values: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def separators(self) -> tuple[str, ...]:
        """The marks that may stand between the cells of such a table."""
        return ("::", "\t", ";", "|", ",")

    @property
    def headerless_hints(self) -> tuple[Hint, ...]:
        """The ways to read a file whose header is missing."""
        return ()

    def with_columns(self, further: Sequence[str]) -> Self:
        """Require these columns too. One called `category` is then no longer taken for the genres."""
        own_keys = {header_key(key): key for key in self.names}
        added = {name: (header_key(name),) for name in further if header_key(name) not in own_keys}
        taken = {header_key(name) for name in added}
        names = {key: tuple(name for name in usual if name not in taken) for key, usual in self.names.items()}
        return replace(self, names=names | added, required=(*self.required, *map(self.key_of, further)))

    def key_of(self, name: str) -> str:
        """Return the key of a column that the recipe names. `Age` has the key `age`, if that is one."""
        return next((key for key in self.names if header_key(key) == header_key(name)), name)

    def known(self, header: Sequence[str]) -> set[str]:
        """Return the keys of the columns that these cells name. A number may be data, so it names none."""
        found = {header_key(name) for name in header if not name.isdecimal()}
        return {key for key, names in self.names.items() if not found.isdisjoint(names)}

    def is_data(self, fields: Sequence[str]) -> bool:
        """Say whether these cells are surely a row of a file without a header."""
        return len(fields) > 1 and NUMBER.fullmatch(fields[0]) is not None

    def assumed_width(self, rows: Sequence[Sequence[str]]) -> int:
        """Choose the number of columns for a file without a header: the one that the most rows have."""

        def count_fitting(width: int) -> int:
            return sum(len(row) >= width and not any(row[width:]) for row in rows)

        return max(self.assumed_headers, key=count_fitting)

    def assumed_header(self, width: int, rows: list[list[str]]) -> Sequence[str]:
        """Name the columns of a file without a header."""
        header = self.assumed_headers[width]
        return self.reorder(header, rows) if self.reorder else header

    def match(self, own_names: Sequence[str]) -> "Header":
        """Find the columns among a file's own and its folders', or raise a BadHeaderError."""
        own_keys = set(map(header_key, own_names))
        from_folders = [name for name in self.folder_values if header_key(name) not in own_keys]
        names = (*own_names, *from_folders)
        positions = self.locate(names, len(own_names))
        constants = {key: self.folder_values[names[i]] for key, i in positions.items() if i >= len(own_names)}
        return Header(names, positions, constants)

    def locate(self, header: Sequence[str], own_count: int) -> dict[str, int]:
        """Find each column's position. The first `own_count` names are the file's, and the rest folders'."""
        found: dict[str, int] = {}
        for key in self.names:
            position = self.find(key, header, own_count, set(found.values()))
            if position is not None:
                found[key] = position
        missing = [key for key in self.required if key not in found]
        if missing:
            raise self.missing_error(missing, header)
        if self.others_unless and self.others_unless not in found:
            taken = set(found.values())
            for position, name in enumerate(header):
                if header_key(name) and position not in taken:
                    found[OTHER + name.strip()] = position
        return found

    def find(self, key: str, header: Sequence[str], own_count: int, taken: set[int]) -> int | None:
        """Find the position of one column, by the most telling of its names that no other column took."""
        names = [header_key(name) for name in header]
        for name in self.names[key]:
            if name in names and names.index(name) not in taken:
                if names.count(name) > 1:
                    raise BadHeaderError(f"{names.count(name)} columns are called {key}.")
                return names.index(name)
        return None

    def missing_error(self, keys: list[str], header: Sequence[str]) -> BadHeaderError:
        """Make the error for a header that lacks these required columns."""
        return BadHeaderError(
            f"no column is called {' or '.join(keys)}. Expected the columns {', '.join(self.names)}, "
            f"but found {quoted(', '.join(header))}."
        )


@dataclass(frozen=True)
class Header:
    """Holds the columns of one file, and which of them are read.

    Attributes:
        names: The file's own columns, and then the keys of its `key=value` folders.
        positions: The position in `names` of each column that is read, by its key.
        constants: The value of each such column that comes from a folder.
    """

    names: tuple[str, ...]
    positions: dict[str, int]
    constants: dict[str, str | None]

    @property
    def own_positions(self) -> dict[str, int]:
        """The positions of the columns that are read from the file itself."""
        return {key: position for key, position in self.positions.items() if key not in self.constants}

    def name_of(self, key: str) -> str:
        """Return what the file calls the column with this key."""
        return self.names[self.positions[key]]

    def names_except(self, keys: Collection[str]) -> list[str]:
        """List the names of all columns but those with these keys."""
        used = {self.positions[key] for key in keys}
        return [name or f"column {i + 1}" for i, name in enumerate(self.names) if i not in used]

    def with_constants(self, own: Columns) -> Columns:
        """Add the folders' columns to a batch of the file's own."""
        count = len(next(iter(own.values()), ()))
        columns = own | {key: _repeated(value, count) for key, value in self.constants.items()}
        return {key: columns[key] for key in self.positions}


def _repeated(value: str | None, count: int) -> pa.Array:
    if value is None:
        return pa.nulls(count, pa.string())
    return pa.DictionaryArray.from_arrays(to_arrow(np.zeros(count, np.int8)), strings([value]), safe=False)


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    """Reduce a column's name to its lower-case letters and digits.

    RecBole's type and a unit in brackets are dropped too.

    Example:
        >>> [header_key(name) for name in ("User ID", "user_id:token", "Time (ms)")]
        ['userid', 'userid', 'time']
    """
    name = re.sub(r"(:(token|float)\w*|[(\[][^()\[\]]*[)\]])$", "", name.strip())
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())
