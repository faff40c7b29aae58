"""This module splits a TensorBoard event file into its records, and verifies their checksums.

A record is the length of its event (8 bytes), that length's checksum (4), the event, and its checksum (4).
"""

import struct

import numpy as np

from movielens_assets.common.arrays import Array

_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 4
HEADER_BYTES = _LENGTH_BYTES + _CHECKSUM_BYTES
# Longer events are images, histograms and graphs. They aren't read, so their checksums aren't verified.
LONGEST_SCALAR_EVENT = 2048

_unpack_length = struct.Struct("<Q").unpack_from
_CRC32C_POLYNOMIAL = np.uint32(0x82F63B78)
_MASK_DELTA = np.uint32(0xA282EAD8)


def _crc32c_table() -> Array:
    """Build the table for computing CRC-32C one byte at a time."""
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ ((table & 1) * _CRC32C_POLYNOMIAL)
    return table


def _verify_checksums(data: Array, starts: Array, lengths: Array) -> Array:
    """Tell for each span of bytes whether its masked CRC-32C follows it.

    All spans advance together, one byte at a time. They are sorted by length, so the unfinished ones are
    always the last.
    """
    order = np.argsort(lengths)
    starts, lengths = starts[order], lengths[order]
    table = _crc32c_table()
    crc = np.full(len(starts), 0xFFFFFFFF, np.uint32)
    first_unfinished = np.searchsorted(lengths, np.arange(lengths.max(initial=0)), "right")
    for offset, first in enumerate(first_unfinished):
        crc[first:] = table[(crc[first:] & 0xFF) ^ data[starts[first:] + offset]] ^ (crc[first:] >> 8)
    crc = ~crc
    masked = ((crc >> 15) | (crc << 17)) + _MASK_DELTA
    stored = data[(starts + lengths)[:, None] + np.arange(_CHECKSUM_BYTES)].view("<u4")[:, 0]
    is_correct: Array = masked == stored
    return is_correct[np.argsort(order)]


def find_events(data: bytes) -> tuple[list[tuple[int, int]], int | None]:
    """Find the whole events before the first damaged record.

    Returns:
        The start and end of each such event, and the position of the damaged record, or None if there is
        none. A last record that is only unfinished doesn't count as damaged.
    """
    written = len(data.rstrip(b"\0"))  # A crash can leave zeros at the end.
    headers = []
    position = 0
    while position + HEADER_BYTES <= written:
        headers.append(position)
        position += HEADER_BYTES + _unpack_length(data, position)[0] + _CHECKSUM_BYTES
    if not headers:
        return [], 0

    last_is_whole = position <= len(data)
    bounds = np.array([*headers, position] if last_is_whole else headers, np.int64)
    starts = bounds[:-1] + HEADER_BYTES
    lengths = np.diff(bounds) - HEADER_BYTES - _CHECKSUM_BYTES
    octets = np.frombuffer(data, np.uint8)
    is_sound = _verify_checksums(octets, np.array(headers, np.int64), np.full(len(headers), _LENGTH_BYTES))
    short = np.flatnonzero(lengths <= LONGEST_SCALAR_EVENT)
    is_sound[short] &= _verify_checksums(octets, starts[short], lengths[short])

    spans = list(zip(starts.tolist(), (starts + lengths).tolist(), strict=True))
    if is_sound.all():
        return spans, None
    first_damaged = int(is_sound.argmin())
    return spans[:first_damaged], headers[first_damaged]
