"""Sets the sizes that the readers refuse outright. Each is at least ten times what MovieLens 32M needs."""

from movielens_assets.common.errors import SourceError

MIB = 1 << 20

LINE_BYTES = 128 << 10
RATINGS_BYTES = 32 << 30
# A users or movies file is read whole, as is a Parquet file that is compressed or in a zip.
TABLE_BYTES = 128 * MIB
TABLE_ROWS = 5_000_000
PACKED_PARQUET_BYTES = 512 * MIB
ZIP_MEMBERS = 100_000
GENRES = 256
CATEGORIES = 10_000

# Ratings shrink three to ten times when packed; a bomb shrinks a thousand times.
PACKING_RATIO = 100
HARMLESS_BYTES = 4 * MIB


def is_bomb(unpacked: float, packed: float) -> bool:
    """Say whether data has grown so much in unpacking that it may be meant to exhaust memory."""
    return unpacked > HARMLESS_BYTES and unpacked > PACKING_RATIO * packed


def bomb_error(what: object) -> SourceError:
    """Make the error that refuses a decompression bomb."""
    return SourceError(
        f"{what} unpacks to more than {PACKING_RATIO} times its size, which is the limit and the mark of a "
        "decompression bomb. If you trust it, unpack it and pass the result."
    )
