"""This module reads TensorBoard's scalars without TensorFlow, by decoding its protobuf messages."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from movielens_assets.signals.model import Log, UnreadableLogError
from movielens_assets.signals.readers.columns import log_of_tags
from movielens_assets.signals.readers.event_records import HEADER_BYTES, LONGEST_SCALAR_EVENT, find_events

# These are the numbers of the fields in TensorBoard's messages `Event`, `Summary.Value` and `TensorProto`.
_EVENT_TIME, _EVENT_STEP, _EVENT_SUMMARY = 1, 2, 5
_VALUE_TAG, _VALUE_FLOAT, _VALUE_TENSOR = 1, 2, 8
_TENSOR_DTYPE, _TENSOR_SHAPE, _TENSOR_CONTENT = 1, 2, 4
# This gives a tensor's NumPy type, and the field that lists its values, by the number of its dtype.
_TENSOR_TYPES = {1: ("<f4", 5), 2: ("<f8", 6), 3: ("<i4", 7), 9: ("<i8", 10)}
# These are protobuf's wire types. The other two have a fixed size in bytes.
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}

# Most events are a time, a step, some bytes that are the same for each tag, and a float.
_ONE_SCALAR = re.compile(rb"\x09(.{8})(?:\x10([\x80-\xff]*[\x00-\x7f]))?(\x2a.*)(.{4})", re.DOTALL)
_FLOAT_FIELD_KEY = b"\x15"
_DECODING_ERRORS = (LookupError, TypeError, ValueError, AttributeError, OverflowError, struct.error)

_unpack_float = struct.Struct("<f").unpack
_unpack_double = struct.Struct("<d").unpack


def _read_varint(data: bytes, position: int = 0) -> tuple[int, int]:
    """Decode a signed 64-bit integer of variable length. Return it, and the position after it."""
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            break
    if value >> 63:
        value -= 1 << 64
    return value, position


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Yield the number of each field in a protobuf message, with its value as an integer or as bytes."""
    position = 0
    while position < len(message):
        key, position = _read_varint(message, position)
        field, wire_type = key >> 3, key & 7
        if wire_type == _VARINT:
            number, position = _read_varint(message, position)
            yield field, number
            continue
        if wire_type == _LENGTH_DELIMITED:
            size, position = _read_varint(message, position)
        else:
            size = _FIXED_SIZES[wire_type]
        if size < 0:
            raise ValueError("A field has a negative length.")
        yield field, message[position : position + size]
        position += size


def _tensor_scalar(message: bytes) -> float | None:
    """Return the number in a tensor, or None if the tensor isn't a single number."""
    tensor = dict(_fields(message))
    if tensor.get(_TENSOR_DTYPE) not in _TENSOR_TYPES or tensor.get(_TENSOR_SHAPE):
        return None
    dtype, list_field = _TENSOR_TYPES[tensor[_TENSOR_DTYPE]]
    # Protobuf leaves out a value of 0.
    if _TENSOR_CONTENT in tensor or "f" in dtype:
        packed = tensor.get(_TENSOR_CONTENT) or tensor.get(list_field) or bytes(8)
        return float(np.frombuffer(packed, dtype)[0])
    number, _ = _read_varint(tensor.get(list_field, b"\0"))
    return float(number)


def _decode_event(message: bytes) -> tuple[float, float, list[tuple[str, float]]]:
    """Return an event's time, its step, and the tag and value of each of its scalars."""
    event = dict(_fields(message))
    scalars = []
    for _, value_message in _fields(event.get(_EVENT_SUMMARY, b"")):
        value = dict(_fields(value_message))
        if _VALUE_FLOAT in value:
            [number] = _unpack_float(value[_VALUE_FLOAT])
        else:
            number = _tensor_scalar(value.get(_VALUE_TENSOR, b""))
        if number is not None:
            scalars.append((value.get(_VALUE_TAG, b"").decode(errors="replace"), number))
    [time] = _unpack_double(event.get(_EVENT_TIME, bytes(8)))
    return time, float(event.get(_EVENT_STEP, 0)), scalars


def _points_by_tag(data: bytes) -> tuple[dict[str, list[float]], int | None]:
    """Decode the scalars of a file.

    Returns:
        A flat list for each tag, with the time, step and value of one point after another; and the position
        at which the file is damaged, or None.
    """
    points: dict[str, list[float]] = defaultdict(list)
    # Decoding is slow. Once a tag's bytes are known, a regular expression reads its later events.
    points_by_tag_bytes: dict[bytes, list[float]] = {}
    spans, damage = find_events(data)
    for start, end in spans:
        match = _ONE_SCALAR.fullmatch(data, start, end) if end - start <= LONGEST_SCALAR_EVENT else None
        if match and match[3] in points_by_tag_bytes:
            time_bytes, step_bytes, tag_bytes, value_bytes = match.groups(b"\0")
            point = _unpack_double(time_bytes)[0], _read_varint(step_bytes)[0], _unpack_float(value_bytes)[0]
            points_by_tag_bytes[tag_bytes] += point
            continue
        try:
            time, step, scalars = _decode_event(data[start:end])
        except _DECODING_ERRORS:
            return points, start - HEADER_BYTES
        for tag, value in scalars:
            points[tag] += (time, step, value)
            if match and len(scalars) == 1 and match[3].endswith(tag.encode() + _FLOAT_FIELD_KEY):
                points_by_tag_bytes[match[3]] = points[tag]
    return points, damage


def read_events(data: bytes) -> Log:
    """Read an event file. A damaged one gives the points before the damage, with a warning."""
    flat_points, damage = _points_by_tag(data)
    warnings = []
    if damage is not None:
        if not flat_points:
            raise UnreadableLogError("its checksums or records aren't those of a TensorBoard event file")
        warnings.append(f"damaged from byte {damage:,} of {len(data):,}. The records before that count")
    points = {tag: np.array(numbers, float).reshape(-1, 3).T for tag, numbers in flat_points.items()}
    has_one_point_each = all(rows.shape[1] == 1 for rows in points.values())
    is_summary = has_one_point_each and b"_hparams_/session_end_info" in data
    return log_of_tags("events", points, warnings, is_summary=is_summary)
