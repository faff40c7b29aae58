"""Reads each movie's genres, from any of the ways in which a movies table holds them."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, lists_of, strings, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import quoted
from movielens_assets.sources import limits
from movielens_assets.sources.columns import OTHER
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.labels import (
    MISSING,
    earliest_spellings,
    first_times,
    label_key,
    usual_spellings,
)
from movielens_assets.sources.values import as_text, matches, or_empty, refuse
from movielens_assets.tabular.delimited import BadValueError, Columns

# MovieLens 100K has a column of 0 or 1 for each of these, in this order.
ML_100K_FLAGS = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *(
        "Fantasy",
        "Film-Noir",
        "Horror",
        "Musical",
        "Mystery",
        "Romance",
        "Sci-Fi",
        "Thriller",
        "War",
        "Western",
    ),
)
_MOVIELENS_GENRES = {name.lower() for name in ML_100K_FLAGS[1:]} | {"children", "imax"}
_NO_GENRE = MISSING | {"(no genres listed)", "no genres listed", "unknown", "none"}
_FLAG = r"(?i)^([01]([.,]0)?|true|false)$"
# An item of a Python list: in single quotes, in double quotes, or bare.
_LIST_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_MOST_SPELLINGS = 8 * limits.GENRES


def genre_text(columns: Columns, count: int) -> pa.Array:
    """Give each movie's genres as one text, from a text column, a list column, or a flag for each genre."""
    column = columns.get("genres")
    if column is None:
        return _from_flags(columns, count)
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return strings([_join(labels or []) for labels in column.to_pylist()])
    return or_empty(as_text(column))


def flag_columns(columns: Columns) -> dict[str, pa.Array]:
    """Select the columns that flag a genre with 0 or 1, as text. One must be named for a MovieLens genre."""
    texts = _other_texts(columns)
    if not any(map(_is_movielens_genre, texts)):
        return {}
    return {key: column for key, column in texts.items() if matches(column, _FLAG).all()}


def genre_lists(file: SourceFile, texts: pa.Array, times: Array | None = None) -> pa.Array:
    """Split each movie's text into a list of genres, each in its usual spelling.

    If the rows have `times`, the earliest spelling wins instead, so that no later row changes an earlier one.
    """
    encoded = texts.dictionary_encode()
    distinct: list[str] = encoded.dictionary.to_pylist()
    has_bars = any("|" in text for text in distinct)
    combinations = []
    counts: Counter[str] = Counter()
    for text, count in zip(distinct, np.bincount(to_numpy(encoded.indices)).tolist(), strict=True):
        labels = _split(file, text, has_bars)
        combinations.append(labels)
        for label in labels:
            counts[label] += count
        if len(counts) > _MOST_SPELLINGS:
            break  # it is refused below
    if times is None:
        chosen = usual_spellings(counts)
    else:
        earliest = first_times(to_numpy(encoded.indices), times, len(distinct))[: len(combinations)]
        spellings = [label for labels in combinations for label in labels]
        chosen = earliest_spellings(spellings, np.repeat(earliest, [len(labels) for labels in combinations]))
    usual = {label: each for label, each in chosen.items() if label_key(label) not in _NO_GENRE}
    _refuse_other_values(file, sorted(set(usual.values())), len(counts))

    lists = [
        list(dict.fromkeys(usual[label] for label in labels if label in usual)) for labels in combinations
    ]
    flat = strings([label for labels in lists for label in labels])
    return lists_of(flat, np.array([len(labels) for labels in lists])).take(encoded.indices)


def _join(labels: list[object]) -> str:
    """Join labels with a bar before each, so that a comma inside one is never taken for a separator."""
    return "".join(f"|{label}" for label in labels if label is not None)


def _split(file: SourceFile, text: str, has_bars: bool) -> list[str]:
    """Split one movie's genres. `has_bars` says whether the file separates any with a bar."""
    if text.startswith("[") and text.endswith("]"):  # a list, as pandas writes one into CSV
        if "{" in text:
            raise SourceError(
                f"{file}: the genres {quoted(text)} are records. Write names, as in Action|Comedy."
            )
        return ["".join(item).replace("\\", "").strip() for item in _LIST_ITEM.findall(text[1:-1])]
    # Spaces and slashes, and commas in a file that uses bars, may be inside a label. They separate only
    # MovieLens' own genres.
    words = re.split(r"[,;] ?" if has_bars else r"[,;/\s]+", text)
    if all(word.lower() in _MOVIELENS_GENRES for word in words):
        return words
    return [label.strip() for label in re.split("[|]" if has_bars else "[,;]", text)]


def _refuse_other_values(file: SourceFile, genres: list[str], spelling_count: int) -> None:
    """Refuse a column that seems to hold something other than genres."""
    examples = quoted(", ".join(genres[:3]))
    if len(genres) > limits.GENRES or spelling_count > _MOST_SPELLINGS:
        raise SourceError(
            f"{file} has more than the limit of {limits.GENRES} different genres, such as {examples}. "
            "Does the column hold something else, or a separator other than |?"
        )
    if genres and all(re.fullmatch(r"(18|19|20)\d\d(\.0)?", genre) for genre in genres):
        raise SourceError(f"{file} has years, such as {examples}, where genres belong. Give it a header.")


def _from_flags(columns: Columns, count: int) -> pa.Array:
    """Give the genres of a table that has no column of that name. It has none unless it has flags."""
    genre_flags = {key: texts for key, texts in _other_texts(columns).items() if _is_movielens_genre(key)}
    if not genre_flags:
        _refuse_misnamed_genres(columns)
        return strings([""] * count)
    for key, texts in genre_flags.items():
        refuse(~matches(texts, _FLAG), texts, f"the genre flag {key.removeprefix(OTHER)}", "is not 0 or 1")
    joined = np.full(count, "", object)
    for key, texts in flag_columns(columns).items():
        joined[matches(texts, "^[1tT]")] += f"|{key.removeprefix(OTHER)}"
    return strings(joined.tolist())


def _refuse_misnamed_genres(columns: Columns) -> None:
    for key, column in columns.items():
        if key.startswith(OTHER):
            opening = " ".join(map(str, column.slice(0, 100).to_pylist()))
            if re.search(r"\w\|\w|\b(Drama|Comedy)\b", opening):
                name = quoted(key.removeprefix(OTHER))
                raise BadValueError(0, f"the column {name} seems to hold genres. Call it genres.")


def _other_texts(columns: Columns) -> dict[str, pa.Array]:
    """Select the flat columns that have no known name, as text."""
    return {
        key: or_empty(as_text(column))
        for key, column in columns.items()
        if key.startswith(OTHER) and not pa.types.is_nested(column.type)
    }


def _is_movielens_genre(key: str) -> bool:
    return label_key(key.removeprefix(OTHER)) in _MOVIELENS_GENRES
