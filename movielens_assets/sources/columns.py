"""Which columns a table has, and the names that they go by."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from movielens_assets.common.text import quoted

USER_ID = ("userid", "uid", "user", "customerid", "visitorid", "reviewerid", "clientid")
MOVIE_ID = (
    *("movieid", "itemid", "filmid", "mid", "iid", "productid", "asin", "parentasin", "sku", "articleid"),
    *("stockcode", "bookid", "isbn", "songid", "trackid", "videoid", "movie", "item", "film", "product"),
)


class BadHeaderError(Exception):
    """A header can't be used; the caller knows where it stands."""


@dataclass(frozen=True)
class Kind:
    """A kind of table: ratings, users or movies."""

    # For each column its names as `header_key` gives them, the most telling first. An id comes first.
    names: Mapping[str, tuple[str, ...]]
    required: tuple[str, ...]
    # The header to assume for a file that has none, by the number of fields.
    unnamed: Mapping[int, Sequence[str]]
    # May correct an assumed header from the first rows.
    reorder: Callable[[Sequence[str], list[list[str]]], Sequence[str]] | None = None
    # Without this column, the columns that have no known name are read too, as "other:<name>".
    others_unless: str | None = None
    # A log's cells may be parted by spaces, and its rows end in a time.
    is_log: bool = False

    def known(self, header: Sequence[str]) -> set[str]:
        keys = set(map(header_key, header))
        return {column for column, names in self.names.items() if not keys.isdisjoint(names)}

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each column that the header has."""
        keys = [header_key(name) for name in header]
        found: dict[str, int] = {}
        for column, names in self.names.items():
            key = next(
                (name for name in names if name in keys and keys.index(name) not in found.values()), None
            )
            if key is not None:
                if keys.count(key) > 1:
                    raise BadHeaderError(f"{keys.count(key)} columns are called {column}.")
                found[column] = keys.index(key)
        if missing := [column for column in self.required if column not in found]:
            raise BadHeaderError(self.missing(missing, header))
        if self.others_unless and self.others_unless not in found:
            taken = set(found.values())
            found |= {
                f"other:{name.strip()}": i for i, name in enumerate(header) if keys[i] and i not in taken
            }
        return found

    def missing(self, columns: list[str], header: Sequence[str]) -> str:
        return (
            f"no column is called {' or '.join(columns)}. Expected the columns {', '.join(self.names)}, "
            f"but found {quoted(', '.join(header))}."
        )

    def with_columns(self, further: Sequence[str]) -> "Kind":
        """Requiring these columns too. One called `category` is then no longer taken for the genres."""
        own = {header_key(column): column for column in self.names}
        added = {name: (header_key(name),) for name in further if header_key(name) not in own}
        taken = {key for (key,) in added.values()}
        names = {
            column: tuple(key for key in keys if key not in taken) for column, keys in self.names.items()
        }
        required = [own.get(header_key(name), name) for name in further]
        return replace(self, names=names | added, required=(*self.required, *required))


def header_key(name: str) -> str:
    """`User ID`, `user_id` and RecBole's `user_id:token` are all `userid`; a unit in brackets is dropped."""
    name = re.sub(r"(:(token|float)\w*|[(\[][^()\[\]]*[)\]])$", "", name.strip())
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())
