"""Writes one SampleBatch for each episode, as the JSON lines that RLlib's JsonReader reads.

RLlib's own writer packs observations with pickle. These are plain numbers.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import Array, lists_of, strings, to_arrow, to_numpy
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.transitions import Transitions

_COMMA = strings([","])[0]
_ROW_BREAK = strings(["],["])[0]


def write_json(chunks: Iterator[Transitions], options: ExportOptions, path: Path) -> None:
    """Write one file with a line for each episode."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(map(_lines, chunks))


def _lines(chunk: Transitions) -> str:
    columns = chunk.matrices() | chunk.columns()
    members = []
    for name, values in columns.items():
        members.append([f'"{name}":{text}' for text in _json_lists(values, chunk.lengths)])
    return "".join(f'{{"type":"SampleBatch",{",".join(line)}}}\n' for line in zip(*members, strict=True))


def _json_lists(values: Array, lengths: Array) -> list[str]:
    """Write each episode's values as a JSON list of numbers, or of rows."""
    texts = _as_text(values.ravel())
    if values.ndim == 1:
        return [f"[{text}]" for text in pc.binary_join(lists_of(texts, lengths), _COMMA).to_pylist()]
    rows = pc.binary_join(lists_of(texts, np.full(len(values), values.shape[1])), _COMMA)
    return [f"[[{text}]]" for text in pc.binary_join(lists_of(rows, lengths), _ROW_BREAK).to_pylist()]


def _as_text(values: Array) -> pa.Array:
    if values.dtype.kind != "f":
        return to_arrow(values).cast(pa.string())
    # Few floats are distinct. NumPy writes 1.0 where Arrow writes 1, which RLlib would read as an integer.
    coded = to_arrow(values).dictionary_encode()
    distinct = to_numpy(coded.dictionary)
    texts = np.where(np.isnan(distinct), "NaN", distinct.astype(str))  # as Python's `json` reads it
    return strings(texts.tolist()).take(coded.indices)
