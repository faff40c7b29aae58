"""Labels, such as genres and occupations, that people spell in more than one way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, strings, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.config.feature_columns import mark_as_number
from movielens_assets.sources import limits
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.values import SPREADSHEET_ERRORS, as_text

# What programs write for a missing value, as `label_key` gives it.
MISSING = {"", "na", "n/a", "<na>", "nan", "null", "\\n", *SPREADSHEET_ERRORS}
_SEPARATOR = "\x1f"


def label_key(label: str) -> str:
    """Return a key that is the same for all spellings of a label, such as `Comedy` and `COMEDY.`."""
    words = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'").split()
    return " ".join(words).removesuffix(".")


def category_key(label: str) -> str:
    """Return the `label_key` of a category's value, which is also the same for `25` and `25.0`."""
    return label_key(_without_decimals(label))


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling to the commonest spelling of its label, given how often each one occurs."""
    return _preferred_spellings({spelling: -count for spelling, count in counts.items()})


def earliest_spellings(spellings: list[str], times: Array) -> dict[str, str]:
    """Map each spelling to the spelling of its label that is used first. Each entry has a time."""
    ranks: dict[str, int] = {}
    for spelling, time in zip(spellings, times.tolist(), strict=True):
        ranks[spelling] = min(time, ranks.get(spelling, time))
    return _preferred_spellings(ranks)


def first_times(indices: Array, times: Array, count: int) -> Array:
    """Return the earliest time of the rows that have each of `count` indices."""
    earliest = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(earliest, indices, times)
    return earliest


def _preferred_spellings(ranks: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling to the spelling of its label that has the lowest rank.

    A tie goes to the plainest spelling, so the result doesn't depend on the order of rows.
    """

    def preference(spelling: str) -> tuple[int, bool, int, bool, str]:
        return ranks[spelling], not spelling.isascii(), len(spelling), not spelling.istitle(), spelling

    preferred: dict[str, str] = {}
    for spelling in sorted(ranks, key=preference):
        preferred.setdefault(label_key(spelling), spelling)
    return {spelling: preferred[label_key(spelling)] for spelling in ranks}


def categories(
    file: SourceFile, texts: pa.Array, key: str, name: str, times: Array | None = None
) -> pa.Array:
    """Give each label of a column one spelling.

    Args:
        file: The file that errors name.
        texts: The column. Nulls stay null.
        key: The recipe key that can list the column, for errors.
        name: The column's name, for errors.
        times: The time of each row, if the rows are dated. The earliest spelling then wins, so that no later
            row changes an earlier one. Otherwise the commonest wins.
    """
    encoded = texts.dictionary_encode()
    if len(encoded.dictionary) > limits.CATEGORIES:
        raise SourceError(
            f"{file} has more than the limit of {limits.CATEGORIES:,} different values of {name}.",
            mark_as_number(key, name),
        )
    spellings = [_without_decimals(text) for text in encoded.dictionary.to_pylist()]
    indices = to_numpy(encoded.indices.drop_null())
    if times is None:
        chosen = usual_spellings(_count_spellings(spellings, indices))
    else:
        earliest = first_times(indices, times[to_numpy(texts.is_valid())], len(spellings))
        chosen = earliest_spellings(spellings, earliest)
    return strings([chosen[spelling] for spelling in spellings]).take(encoded.indices)


def _count_spellings(spellings: list[str], indices: Array) -> Counter[str]:
    counts: Counter[str] = Counter()
    for spelling, count in zip(spellings, np.bincount(indices).tolist(), strict=True):
        counts[spelling] += count
    return counts


def label_text(column: pa.Array) -> pa.Array:
    """Convert a column to text, with null wherever a cell says that its value is missing."""
    texts = as_text(column)
    is_missing = pc.is_in(pc.ascii_lower(texts), strings(sorted(MISSING)))
    return pc.if_else(is_missing, pa.nulls(len(texts), pa.string()), texts)


def joined_labels(columns: list[pa.Array]) -> pa.Array:
    """Join several columns of labels into one text for each row. `split_labels` takes it apart again."""
    cells = (pc.replace_substring(label_text(column), _SEPARATOR, " ") for column in columns)
    return pc.binary_join_element_wise(*cells, strings([_SEPARATOR])[0], null_handling="replace")


def split_labels(joined: pa.Array, count: int) -> list[pa.Array]:
    """Split the texts that `joined_labels` made into their `count` columns."""
    cells = pc.split_pattern(joined, _SEPARATOR).flatten()
    return [label_text(cells[column::count]) for column in range(count)]


def _without_decimals(label: str) -> str:
    """Turn `25.0` into `25`, because pandas writes whole numbers as floats if their column has a gap."""
    if re.fullmatch(r"[0-9]{1,9}[.,][0-9]+([eE]\+0?[0-9])?", label):
        number = float(label.replace(",", "."))
        if number.is_integer():
            return str(int(number))
    return label
