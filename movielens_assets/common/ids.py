"""Ids of users and movies. Each has an int64 key, by which it is sorted, joined and found.

A whole number is its own key, also as the text `132`. Other text is hashed, so a key depends on its id alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from movielens_assets.common.arrays import Array, one_array, strings, to_arrow, to_numpy
from movielens_assets.common.errors import SourceError

Id = int | str

_LARGEST = str(2**63 - 1)
_HASHED = 1 << 62
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def mix(values: Array) -> Array:
    """SplitMix64's finaliser: a one-to-one scramble of uint64 values that leaves 0 at 0."""
    mixed: Array = values ^ (values >> np.uint64(30))
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def id_keys(ids: ArrayLike | pa.Array | pa.ChunkedArray) -> Array:
    """
    >>> id_keys(["132", 132]).tolist(), bool(id_keys("0132") == 132)
    ([132, 132], False)
    """
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        column: Any = one_array(ids) if isinstance(ids, pa.ChunkedArray) else ids
        return to_numpy(column) if pa.types.is_integer(column.type) else _text_keys(column.cast(pa.string()))
    values = np.asarray(ids)
    if values.dtype.kind == "i" or (values.dtype.kind == "f" and (np.abs(values) < 2**53).all()):
        return values.astype(np.int64, copy=False)
    texts = strings([str(value) for value in np.asarray(ids, object).flat])
    return _text_keys(texts).reshape(values.shape)


def _text_keys(texts: pa.Array) -> Array:
    if len(texts) == 0:
        return np.zeros(0, np.int64)
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    starts, lengths = edges[:-1], np.diff(edges)
    padded = np.concatenate([np.frombuffer(data or b"", np.uint8, edges[-1]), np.zeros(8, np.uint8)])
    word_at: Array = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    hashes, rows = mix(lengths.astype(np.uint64)), np.arange(len(texts))
    for done in range(0, int(lengths.max()), 8):
        rows = rows[lengths[rows] > done]
        words = word_at[starts[rows] + done] & _FIRST_BYTES[np.minimum(lengths[rows] - done, 8)]
        hashes[rows] = mix(hashes[rows] ^ words)
    keys: Array = (hashes >> np.uint64(2) | np.uint64(_HASHED)).view(np.int64)

    is_number = to_numpy(pc.ascii_is_decimal(texts)) & ((padded[starts] != ord("0")) | (lengths == 1))
    if is_number.any():
        fits = to_numpy(pc.less_equal(texts, strings([_LARGEST])[0]))
        is_number &= (lengths < len(_LARGEST)) | (lengths == len(_LARGEST)) & fits
        keys[is_number] = to_numpy(texts.filter(to_arrow(is_number)).cast(pa.int64()))
    return keys


@dataclass(frozen=True)
class IdTexts:
    """Text ids in the order of their keys, to turn keys back into ids."""

    keys: Array
    texts: pa.Array

    @classmethod
    def of(cls, distinct: pa.Array) -> Self:
        return cls.united([cls(id_keys(distinct), distinct)])

    @classmethod
    def united(cls, parts: Sequence[Self]) -> Self:
        """The parts may overlap, and come in any order."""
        keys = np.concatenate([part.keys for part in parts])
        order = np.argsort(keys)
        keys, texts = keys[order], pa.concat_arrays([part.texts for part in parts]).take(to_arrow(order))
        is_first = np.diff(keys, prepend=-1) != 0
        differs = to_numpy(pc.not_equal(texts[1:], texts[:-1]))
        for row in np.flatnonzero(differs & ~is_first[1:])[:1]:
            one, other = texts.slice(row, 2).to_pylist()
            raise SourceError(f"The ids {one!r} and {other!r} have the same hash. Rename one of them.")
        return cls(keys[is_first], texts.filter(to_arrow(is_first)))

    def ranks(self, keys: Array) -> Array:
        """Numbers that put these ids in order for people: whole numbers by size, and then text by letter."""
        ranks = to_numpy(pc.rank(id_column(keys, self))).astype(np.int64)
        return np.where(keys < _HASHED, keys, _HASHED + ranks)


def keys_and_texts(column: pa.Array) -> tuple[Array, IdTexts | None]:
    """Of a stored column of ids, which is in the order of its keys."""
    keys = id_keys(column)
    return keys, IdTexts(keys, column) if pa.types.is_string(column.type) else None


def id_column(keys: Array, texts: IdTexts | None) -> pa.Array:
    """The ids that have these keys. Without `texts` they are whole numbers."""
    return to_arrow(keys) if texts is None else texts.texts.take(to_arrow(np.searchsorted(texts.keys, keys)))
