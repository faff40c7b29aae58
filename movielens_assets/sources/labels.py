"""Labels, such as genres and occupations, that people spell in more than one way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import strings, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.sources import limits, numbers
from movielens_assets.sources.files import SourceFile

# What programs write for a missing value, as `label_key` gives it.
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}
_BETWEEN = "\x1f"


def label_key(label: str) -> str:
    """The same for `Comedy`, `COMEDY` and `Comedy.`."""
    words = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'").split()
    return " ".join(words).removesuffix(".")


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label, the commonest of its spellings. A tie goes to the plainest, in any order of rows."""

    def rank(label: str) -> tuple[int, bool, int, bool, str]:
        return -counts[label], not label.isascii(), len(label), not label.istitle(), label

    usual: dict[str, str] = {}
    for label in sorted(counts, key=rank):
        usual.setdefault(label_key(label), label)
    return {label: usual[label_key(label)] for label in counts}


def categories(file: SourceFile, texts: pa.Array, name: str) -> pa.Array:
    """A column of labels, each in its usual spelling."""
    encoded = texts.dictionary_encode()
    if len(encoded.dictionary) > limits.CATEGORIES:
        raise SourceError(
            f"{file} has more than the limit of {limits.CATEGORIES:,} different values of {name}."
        )
    labels = [_without_decimals(label) for label in encoded.dictionary.to_pylist()]
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(to_numpy(encoded.indices.drop_null())).tolist(), strict=True):
        counts[label] += count
    usual = usual_spellings(counts)
    return strings([usual[label] for label in labels]).take(encoded.indices)


def label_text(column: pa.Array) -> pa.Array:
    """Null where the value is missing."""
    texts = numbers.as_text(column)
    is_missing = pc.is_in(pc.ascii_lower(texts), strings(sorted(MISSING)))
    return pc.if_else(is_missing, pa.nulls(len(texts), pa.string()), texts)


def joined_labels(columns: list[pa.Array]) -> pa.Array:
    """One text for each row of several columns of labels, which `split_labels` takes apart."""
    cells = (pc.replace_substring(label_text(column), _BETWEEN, " ") for column in columns)
    return pc.binary_join_element_wise(*cells, strings([_BETWEEN])[0], null_handling="replace")


def split_labels(joined: pa.Array, count: int) -> list[pa.Array]:
    cells = pc.split_pattern(joined, _BETWEEN).flatten()
    return [label_text(cells[column::count]) for column in range(count)]


def _without_decimals(label: str) -> str:
    """A column of whole numbers that has a gap comes back from pandas as floats."""
    if re.fullmatch(r"[0-9]{1,9}[.,][0-9]+([eE]\+0?[0-9])?", label):
        number = float(label.replace(",", "."))
        return str(int(number)) if number.is_integer() else label
    return label
