"""TensorBoard's scalars, read without TensorFlow: checksummed records that each hold an `Event` message."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from movielens_assets.common.arrays import Array
from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.columns import tagged_log

_HEADER = 12  # a record is: length (8 bytes), its checksum (4), the event, its checksum (4)
_LONGEST_CHECKED = 2048  # longer events are images, histograms and graphs
_LENGTH = struct.Struct("<Q").unpack_from
_FLOAT = struct.Struct("<f").unpack
_DOUBLE = struct.Struct("<d").unpack
# Most events are a time, a step, bytes that are the same for each tag, and a float.
_ONE_SCALAR = re.compile(rb"\x09(.{8})(?:\x10([\x80-\xff]*[\x00-\x7f]))?(\x2a.*)(.{4})", re.DOTALL)
# TensorProto: a dtype's number -> its NumPy type, and the field that lists its values.
_TENSOR_TYPES = {1: ("<f4", 5), 2: ("<f8", 6), 3: ("<i4", 7), 9: ("<i8", 10)}


def _crc32c_table() -> Array:
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ ((table & 1) * np.uint32(0x82F63B78))
    return table


def _checksums_hold(data: Array, starts: Array, lengths: Array) -> Array:
    """Whether each span is followed by its masked CRC-32C. All spans advance together, a byte at a time."""
    order = np.argsort(lengths)
    starts, lengths = starts[order], lengths[order]
    table = _crc32c_table()
    crc = np.full(len(starts), 0xFFFFFFFF, np.uint32)
    for offset, first in enumerate(np.searchsorted(lengths, np.arange(lengths.max(initial=0)), "right")):
        crc[first:] = table[(crc[first:] & 0xFF) ^ data[starts[first:] + offset]] ^ (crc[first:] >> 8)
    crc = ~crc
    stored = data[(starts + lengths)[:, None] + np.arange(4)].view("<u4")[:, 0]
    holds: Array = ((crc >> 15) | (crc << 17)) + np.uint32(0xA282EAD8) == stored
    return holds[np.argsort(order)]


def _records(data: bytes) -> tuple[list[tuple[int, int]], int | None]:
    """Where each whole event starts and ends, up to the first damaged record; and where that one starts."""
    headers, position = [], 0
    written = len(data.rstrip(b"\0"))  # a crash can leave zeros
    while position + _HEADER <= written:
        headers.append(position)
        position += _LENGTH(data, position)[0] + _HEADER + 4
    bounds = np.array([*headers, position] if position <= len(data) else headers, np.int64)
    starts, lengths = bounds[:-1] + _HEADER, np.diff(bounds) - _HEADER - 4
    short = lengths <= _LONGEST_CHECKED
    octets = np.frombuffer(data, np.uint8)
    sound = _checksums_hold(octets, np.array(headers, np.int64), np.full(len(headers), 8))
    sound[np.flatnonzero(short)] &= _checksums_hold(octets, starts[short], lengths[short])
    count = len(headers) if sound.all() else int(sound.argmin())
    spans = list(zip(starts[:count].tolist(), (starts + lengths)[:count].tolist(), strict=True))
    return spans, headers[count] if count < len(headers) else None if headers else 0


def _varint(data: bytes, position: int = 0) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return (value - (1 << 64) if value >> 63 else value), position


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """A protobuf message's field numbers, each with an integer or bytes."""
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        if key & 7 == 0:
            number, position = _varint(message, position)
            yield key >> 3, number
            continue
        size, position = _varint(message, position) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], position)
        if size < 0:
            raise ValueError("negative length")
        yield key >> 3, message[position : position + size]
        position += size


def _tensor_scalar(message: bytes) -> float | None:
    tensor = dict(_fields(message))
    if tensor.get(1) not in _TENSOR_TYPES or tensor.get(2):  # field 2 is the shape
        return None
    dtype, listed = _TENSOR_TYPES[tensor[1]]
    if 4 in tensor or "f" in dtype:
        return float(np.frombuffer(tensor.get(4) or tensor.get(listed) or bytes(8), dtype)[0])
    return float(_varint(tensor.get(listed, b"\0"))[0])


def _scalars(summary: bytes) -> Iterator[tuple[str, float]]:
    for _, message in _fields(summary):
        value = dict(_fields(message))
        number = _FLOAT(value[2])[0] if 2 in value else _tensor_scalar(value.get(8, b""))
        if number is not None:
            yield value.get(1, b"").decode(errors="replace"), number


def _points_by_tag(data: bytes) -> tuple[dict[str, list[float]], int | None]:
    """Each tag's time, step and value, one point after another; and where damage starts, if it does."""
    points: dict[str, list[float]] = defaultdict(list)
    known: dict[bytes, list[float]] = {}
    spans, damage = _records(data)
    for start, end in spans:
        match = _ONE_SCALAR.fullmatch(data, start, end) if end - start <= _LONGEST_CHECKED else None
        if match and match[3] in known:
            known[match[3]] += (_DOUBLE(match[1])[0], _varint(match[2] or b"\0")[0], _FLOAT(match[4])[0])
            continue
        try:
            event = dict(_fields(data[start:end]))
            scalars = list(_scalars(event.get(5, b"")))
            when = _DOUBLE(event.get(1, bytes(8)))[0], float(event.get(2, 0))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, struct.error):
            return points, start - _HEADER
        for tag, value in scalars:
            points[tag] += (*when, value)
        if match and len(scalars) == 1 and match[3].endswith(scalars[0][0].encode() + b"\x15"):
            known[match[3]] = points[scalars[0][0]]
    return points, damage


def read_events(data: bytes) -> Log:
    flat, damage = _points_by_tag(data)
    if damage is not None and not flat:
        raise UnreadableLogError("its checksums or records aren't those of a TensorBoard event file")
    warnings = (
        []
        if damage is None
        else [f"damaged from byte {damage:,} of {len(data):,}. The records before that count"]
    )
    points = {tag: np.array(numbers, float).reshape(-1, 3).T for tag, numbers in flat.items()}
    sums_up = all(len(numbers) == 3 for numbers in flat.values()) and b"_hparams_/session_end_info" in data
    return tagged_log("events", points, warnings, sums_up=sums_up)
