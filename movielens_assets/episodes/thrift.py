"""Encodes as much of Thrift's compact protocol as Parquet's page headers and footer need."""

from typing import TypeAlias

# The protocol's numbers for the types of values.
_I32, _I64, _BINARY, _LIST, _STRUCT = 5, 6, 8, 9, 12


class I64(int):
    """Marks an integer as Thrift's i64. A plain int is written as an i32."""


# A struct is a dict from field number to value, in rising order.
Value: TypeAlias = "int | bytes | list[Value] | dict[int, Value]"


def varint(number: int) -> bytes:
    """Encode a non-negative integer in groups of seven bits, lowest first."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def encode(value: Value) -> bytes:
    """Encode one value. A list must not be empty, and a struct's field numbers must rise by 15 at most."""
    if isinstance(value, int):
        return varint((value << 1) ^ (value >> 63))  # zigzag encoding
    if isinstance(value, bytes):
        return varint(len(value)) + value
    if isinstance(value, list):
        size = len(value)
        kind = _kind(value[0])
        header = bytes([size << 4 | kind]) if size < 15 else bytes([0xF0 | kind]) + varint(size)
        return header + b"".join(map(encode, value))
    parts = []
    previous = 0
    for number, member in value.items():
        parts += [bytes([(number - previous) << 4 | _kind(member)]), encode(member)]
        previous = number
    return b"".join(parts) + b"\0"


def _kind(value: Value) -> int:
    return {int: _I32, I64: _I64, bytes: _BINARY, list: _LIST, dict: _STRUCT}[type(value)]
