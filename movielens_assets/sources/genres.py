"""Genre lists from the ways that a movies file holds them."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import strings, to_arrow, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import quoted
from movielens_assets.sources import limits, numbers
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.labels import MISSING, label_key, usual_spellings
from movielens_assets.tabular.delimited import BadValueError, Columns

# In the order of the flags in MovieLens 100K.
FLAGS = re.split(
    " ",
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western",
)
_KNOWN = {name.lower() for name in FLAGS[1:]} | {"children", "imax"}
_NO_GENRE = MISSING | {"(no genres listed)", "no genres listed", "unknown", "none"}
_LIST_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")


def genre_text(columns: Columns, count: int) -> pa.Array:
    """Each movie's genres as one text, from a text column, a list column, or a 0/1 column for each genre."""
    if (column := columns.get("genres")) is None:
        others = {
            name.removeprefix("other:"): each for name, each in columns.items() if name.startswith("other:")
        }
        return _from_other_columns(others, count)
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        # The leading bar keeps a comma inside a label from being taken for a separator.
        lists = column.to_pylist()
        return strings(
            ["".join(f"|{label}" for label in labels or () if label is not None) for labels in lists]
        )
    return or_empty(numbers.as_text(column))


def or_empty(texts: pa.Array) -> pa.Array:
    return pc.coalesce(texts, strings([""])[0]) if texts.null_count else texts


def genre_lists(file: SourceFile, texts: pa.Array) -> pa.Array:
    encoded = texts.dictionary_encode()
    spellings: list[str] = encoded.dictionary.to_pylist()
    has_bars = any("|" in text for text in spellings)
    combinations, counts = [], Counter[str]()
    for text, count in zip(spellings, np.bincount(to_numpy(encoded.indices)).tolist(), strict=True):
        combinations.append(labels := _split(file, text, has_bars))
        for label in labels:
            counts[label] += count
        if len(counts) > 8 * limits.GENRES:
            break
    usual = {
        label: each for label, each in usual_spellings(counts).items() if label_key(label) not in _NO_GENRE
    }
    _check(file, sorted(set(usual.values())), len(counts))
    lists = [
        list(dict.fromkeys(usual[label] for label in labels if label in usual)) for labels in combinations
    ]
    offsets = to_arrow(np.cumsum([0, *map(len, lists)], dtype=np.int32))
    flat = strings([label for labels in lists for label in labels])
    return pa.ListArray.from_arrays(offsets, flat).take(encoded.indices)


def _split(file: SourceFile, text: str, has_bars: bool) -> list[str]:
    if not (text.startswith("[") and text.endswith("]")):
        # Spaces and slashes, and commas in a file that uses bars, may be inside a label. They separate only
        # MovieLens' own genres.
        names = re.split(r"[,;] ?" if has_bars else r"[,;/\s]+", text)
        if all(name.lower() in _KNOWN for name in names):
            return names
        return [label.strip() for label in re.split("[|]" if has_bars else "[,;]", text)]
    # A list, as pandas writes one into CSV.
    if "{" in text:
        raise SourceError(f"{file}: the genres {quoted(text)} are records. Write names, as in Action|Comedy.")
    return ["".join(item).replace("\\", "").strip() for item in _LIST_ITEM.findall(text[1:-1])]


def _check(file: SourceFile, labels: list[str], spellings: int) -> None:
    examples = quoted(", ".join(labels[:3]))
    if len(labels) > limits.GENRES or spellings > 8 * limits.GENRES:
        raise SourceError(
            f"{file} has more than the limit of {limits.GENRES} different genres, such as {examples}. "
            "Does the column hold something else, or a separator other than |?"
        )
    if labels and all(re.fullmatch(r"(18|19|20)\d\d(\.0)?", label) for label in labels):
        raise SourceError(f"{file} has years, such as {examples}, where genres belong. Give it a header.")


def _from_other_columns(others: Columns, count: int) -> pa.Array:
    texts = {
        name: or_empty(numbers.as_text(each)) for name, each in others.items() if not each.type.num_fields
    }
    known = [name for name in texts if label_key(name) in _KNOWN]
    if not known:
        for name, column in others.items():
            opening = " ".join(map(str, column.slice(0, 100).to_pylist()))
            if re.search(r"\w\|\w|\b(Drama|Comedy)\b", opening):
                raise BadValueError(0, f"the column {quoted(name)} seems to hold genres. Call it genres.")
        return strings([""] * count)
    joined = np.full(count, "", object)
    for name, column in texts.items():
        is_flag = to_numpy(pc.match_substring_regex(column, r"(?i)^([01]([.,]0)?|true|false)$"))
        if name in known:
            numbers.refuse(~is_flag, column, f"the genre flag {name}", "is not 0 or 1")
        if is_flag.all():
            joined[to_numpy(pc.match_substring_regex(column, "^[1tT]"))] += f"|{name}"
    return strings(joined.tolist())
