"""Splits delimited text into lines and cells, and finds where whole rows end."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

COMMENT = "# "
_LINE = re.compile(rb"[^\r\n]+")
# Empty rows as spreadsheets save them, DOS's end mark, Markdown fences and Excel's separator hint.
_FILLER = re.compile(r'[\s,;|:"\x1a]*|```\w*\s*|"?sep=.{1,2}', re.IGNORECASE)


class Line(NamedTuple):
    """Holds the text of one line, and the byte positions between which it lies."""

    text: str
    start: int
    end: int


def lines(data: bytes, start: int = 0) -> Iterator[Line]:
    """Yield the lines that aren't empty, from a byte position on."""
    for match in _LINE.finditer(data, start):
        text = match[0].decode(errors="backslashreplace")
        # Files that were joined may have a byte-order mark on any line.
        yield Line(text.lstrip("\ufeff"), match.start(), match.end())


def filled_lines(data: bytes, start: int = 0) -> Iterator[Line]:
    """Yield the lines that hold something, which a row of empty cells doesn't."""
    return (line for line in lines(data, start) if not _FILLER.fullmatch(line.text))


def parse_record(texts: Iterable[str], separator: str, escape: str | None = None) -> list[str]:
    """Parse the first record of these lines as strict CSV, or raise `csv.Error`."""
    return next(csv.reader(texts, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True))


def split_line(text: str, separator: str) -> list[str]:
    """Split a line into cells, or raise `csv.Error` if its quotes are not those of strict CSV."""
    if separator == "::":
        # Quotes mean nothing here. Splitting from the right lets a title end in a colon.
        return text.rsplit(separator)
    if '"' not in text:
        return text.split() if separator == " " else text.split(separator)
    return parse_record([text], separator)


def cells(text: str, separator: str) -> list[str]:
    """Split any line into trimmed cells, however it is quoted."""
    try:
        # NumPy writes its header as a comment.
        found = split_line(text.removeprefix(COMMENT), separator)
    except csv.Error:
        found = next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in found]


def likeliest_separator(
    opening: Sequence[Line], separators: Iterable[str], is_row: Callable[[list[str]], bool] = bool
) -> str:
    """Choose the separator that splits the most lines into rows of one width, and then into the widest."""

    def evidence(separator: str) -> tuple[int, int]:
        rows = (cells(line.text, separator) for line in opening)
        widths = Counter(len(row) for row in rows if is_row(row))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    return max(separators, key=evidence)


def last_line_end(data: bytes, start: int, stop: int) -> int:
    """Find the position after the last line end that begins before `stop`. It is 0 if there is none."""
    line_feed = data.rfind(b"\n", start, stop)
    carriage_return = data.rfind(b"\r", max(start, line_feed), stop)
    end = max(line_feed, carriage_return) + 1
    if end and data[end - 1 : end + 1] == b"\r\n":
        return end + 1
    return end


def outside_quotes(data: bytes, end: int, earliest: int, quotes: int) -> int:
    """Move a cut back to the start of its row, if it falls inside a quoted cell that spans lines.

    Args:
        data: The text.
        end: The cut, which follows a line end.
        earliest: The cut stays where it is if it would move to before this position. The odd quote is then
            taken for a stray one.
        quotes: How many quotes come before the cut.
    """
    cut = end
    while quotes % 2:
        quote = data.rfind(b'"', 0, cut)
        line_start = last_line_end(data, 0, max(quote, 0))
        if line_start < max(earliest, 1):
            return end
        quotes -= data.count(b'"', line_start, cut)
        cut = line_start
    return cut
