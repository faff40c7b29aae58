"""Gives each id of a user or a movie an int64 key, by which it is sorted, joined and found.

A whole number is its own key, even as the text `132`. Any other text is hashed to a key from 2**62 up. So a
key depends on its id alone, and never on which other ids there are.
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
# The masks that keep the first 0 to 8 bytes of a little-endian word.
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def mix(values: Array) -> Array:
    """Scramble uint64 values with SplitMix64's finaliser. It is one-to-one, and leaves 0 at 0."""
    mixed: Array = values ^ (values >> np.uint64(30))
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def id_keys(ids: ArrayLike | pa.Array | pa.ChunkedArray) -> Array:
    """Return the key of each id. Ids may be numbers or text, in NumPy, Arrow or Python.

    Example:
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
    starts = edges[:-1]
    lengths = np.diff(edges)
    padded = np.concatenate([np.frombuffer(data or b"", np.uint8, edges[-1]), np.zeros(8, np.uint8)])

    has_no_leading_zero = (padded[starts] != ord("0")) | (lengths == 1)
    is_number = to_numpy(pc.ascii_is_decimal(texts)) & has_no_leading_zero
    if is_number.all() and lengths.max() < len(_LARGEST):
        return to_numpy(texts.cast(pa.int64()))

    keys: Array = (_hash_texts(padded, starts, lengths) >> np.uint64(2) | np.uint64(_HASHED)).view(np.int64)
    if is_number.any():
        # Among numbers with as many digits as the largest int64, the order of texts is that of values.
        sorts_before_largest = to_numpy(pc.less_equal(texts, strings([_LARGEST])[0]))
        is_number &= (lengths < len(_LARGEST)) | ((lengths == len(_LARGEST)) & sorts_before_largest)
        keys[is_number] = to_numpy(texts.filter(to_arrow(is_number)).cast(pa.int64()))
    return keys


def _hash_texts(padded: Array, starts: Array, lengths: Array) -> Array:
    """Hash all texts at once, eight bytes at a time. `padded` holds their bytes, and then eight more.

    Each round mixes the next word of every text that is long enough into that text's hash. A view with a
    stride of one byte reads a word at any position, and a mask clears the bytes past the text's end.
    """
    word_at: Array = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    hashes = mix(lengths.astype(np.uint64))
    rows = np.arange(len(starts))
    for done in range(0, int(lengths.max()), 8):
        rows = rows[lengths[rows] > done]
        words = word_at[starts[rows] + done] & _FIRST_BYTES[np.minimum(lengths[rows] - done, 8)]
        hashes[rows] = mix(hashes[rows] ^ words)
    return hashes


@dataclass(frozen=True)
class IdTexts:
    """Holds text ids in the order of their keys, to turn keys back into ids."""

    keys: Array
    texts: pa.Array

    @classmethod
    def of(cls, distinct: pa.Array) -> Self:
        """Hash and sort distinct text ids."""
        return cls.united([cls(id_keys(distinct), distinct)])

    @classmethod
    def united(cls, parts: Sequence[Self]) -> Self:
        """Combine parts that may overlap and needn't be sorted. Refuse two ids that have one key."""
        keys = np.concatenate([part.keys for part in parts])
        order = np.argsort(keys)
        keys = keys[order]
        texts = pa.concat_arrays([part.texts for part in parts]).take(to_arrow(order))
        is_first = np.diff(keys, prepend=-1) != 0
        collides = to_numpy(pc.not_equal(texts[1:], texts[:-1])) & ~is_first[1:]
        if collides.any():
            one, other = texts.slice(collides.argmax(), 2).to_pylist()
            raise SourceError(f"The ids {one!r} and {other!r} have the same hash. Rename one of them.")
        return cls(keys[is_first], texts.filter(to_arrow(is_first)))

    def ranks(self, keys: Array) -> Array:
        """Return numbers that sort these ids as people would: whole numbers by size, then text by letter."""
        ranks = to_numpy(pc.rank(id_column(keys, self))).astype(np.int64)
        return np.where(keys < _HASHED, keys, _HASHED + ranks)


def keys_and_texts(column: pa.Array) -> tuple[Array, IdTexts | None]:
    """Return the keys of a stored column of ids, and its texts if it has any. It must be sorted by key."""
    keys = id_keys(column)
    return keys, IdTexts(keys, column) if pa.types.is_string(column.type) else None


def id_column(keys: Array, texts: IdTexts | None) -> pa.Array:
    """Return the ids that have these keys. Without `texts`, the ids are whole numbers."""
    return to_arrow(keys) if texts is None else texts.texts.take(to_arrow(np.searchsorted(texts.keys, keys)))
