"""Decodes bytes as text, and formats text for people."""

import re
from collections.abc import Sequence


def decoded(data: bytes) -> str | None:
    """Decode UTF-8, UTF-16 or Latin-1 (as Windows-1252). Return None if the bytes are none of these."""
    import charset_normalizer  # it is slow to import, and often not needed

    # With a sample of one byte, validity alone decides. A larger one takes some real UTF-8 titles for cp1252.
    best = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, cp_isolation=["utf_8", "cp1252", "utf_16"], preemptive_behaviour=False
    ).best()
    return None if best is None else str(best)


def quoted(text: str) -> str:
    """Return a short, escaped excerpt of a user's text, for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def inert(text: str) -> str:
    """Escape a cell of a CSV file, so that a spreadsheet doesn't run it as a formula.

    A text of just letters, digits, `-` and `_` can't call anything. It stays as it is, so that an id such
    as `-UrG64` still joins with the user's own tables.
    """
    if re.fullmatch(r"[\w-]+", text):
        return text
    starts_like_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if starts_like_formula else text


def natural_order(name: object) -> tuple[list[tuple[int, str]], str]:
    """Return a sort key that puts seed-2 before seed-10, and age 7 before 18."""
    key = []
    for position, part in enumerate(re.split(r"([0-9]+)", str(name))):
        if position % 2:
            # Comparing digits by their count and then as text sorts numbers of any size.
            digits = part.lstrip("0")
            key.append((len(digits), digits))
        else:
            key.append((0, part))
    return key, str(name)


def some(names: Sequence[str], most: int = 8) -> str:
    """List the first few names, and say how many more there are."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table as lines of text. A row without cells gives an empty line."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
