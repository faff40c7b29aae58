"""One SampleBatch for each episode, as the JSON lines that RLlib's JsonReader reads.

RLlib's own writer packs observations with pickle. These are plain numbers.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.arrays import Array, list_lengths, lists_of, strings, to_arrow, to_numpy
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.transitions import Observer, step_columns
from movielens_assets.observations.steps import Steps

_COMMA = strings([","])[0]
_ROW_BREAK = strings(["],["])[0]


def json_part(episodes: pa.Table, observer: Observer, options: ExportOptions) -> pa.Buffer:
    """Compressed, since the store keeps it."""
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        for part in observer.slices(episodes):
            stream.write(_lines(part, observer).encode())
    return sink.getvalue()


def _lines(episodes: pa.Table, observer: Observer) -> str:
    steps, lengths = Steps.of(episodes), list_lengths(episodes["actions"])
    columns = {"obs": observer.flat(steps), "new_obs": observer.flat(steps, after=True)}
    columns |= step_columns(episodes, steps)
    members = [
        [f'"{name}":{text}' for text in _json_lists(values, lengths)] for name, values in columns.items()
    ]
    return "".join(f'{{"type":"SampleBatch",{",".join(line)}}}\n' for line in zip(*members, strict=True))


def _json_lists(values: Array, lengths: Array) -> list[str]:
    """Each episode's values as a JSON list, of numbers or of rows."""
    texts = _spelled(values.ravel())
    if values.ndim == 1:
        return [f"[{text}]" for text in pc.binary_join(lists_of(texts, lengths), _COMMA).to_pylist()]
    rows = pc.binary_join(lists_of(texts, np.full(len(values), values.shape[1])), _COMMA)
    return [f"[[{text}]]" for text in pc.binary_join(lists_of(rows, lengths), _ROW_BREAK).to_pylist()]


def _spelled(values: Array) -> pa.Array:
    if values.dtype.kind != "f":
        return to_arrow(values).cast(pa.string())
    # Few floats are distinct. NumPy writes 1.0 where Arrow writes 1, which RLlib would read as an integer.
    coded = to_arrow(values).dictionary_encode()
    return strings(to_numpy(coded.dictionary).astype(str).tolist()).take(coded.indices)
