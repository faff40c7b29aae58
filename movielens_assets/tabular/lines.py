"""Lines of delimited text, the separator between their cells, and where whole rows end."""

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
    text: str
    start: int
    end: int


def lines(data: bytes, start: int = 0) -> Iterator[Line]:
    """The lines that aren't empty. Files that were joined may have a byte-order mark on any of them."""
    for match in _LINE.finditer(data, start):
        yield Line(match[0].decode(errors="backslashreplace").lstrip("\ufeff"), *match.span())


def filled_lines(data: bytes, start: int = 0) -> Iterator[Line]:
    return (line for line in lines(data, start) if not _FILLER.fullmatch(line.text))


def record(texts: Iterable[str], separator: str, escape: str | None = None) -> list[str]:
    return next(csv.reader(texts, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True))


def split_line(text: str, separator: str) -> list[str]:
    """Raises `csv.Error` if the quotes are not those of strict CSV."""
    if separator == "::":
        # Quotes mean nothing here. Splitting from the right lets a title end in a colon.
        return text.rsplit(separator)
    if '"' not in text:
        return text.split() if separator == " " else text.split(separator)
    return record([text], separator)


def cells(text: str, separator: str) -> list[str]:
    """The trimmed cells of any line. NumPy writes its header as a comment, so that mark is left out."""
    try:
        found = split_line(text.removeprefix(COMMENT), separator)
    except csv.Error:
        found = next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in found]


def likeliest_separator(
    opening: Sequence[Line], separators: Iterable[str], is_row: Callable[[list[str]], bool] = bool
) -> str:
    """The mark that splits the most lines into rows of one width, and then into the widest."""

    def evidence(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for line in opening if is_row(row := cells(line.text, separator)))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    return max(separators, key=evidence)


def last_line_end(data: bytes, start: int, stop: int) -> int:
    """The position after the last line end that begins before `stop`, or 0."""
    feed = data.rfind(b"\n", start, stop)
    end = 1 + max(feed, data.rfind(b"\r", max(start, feed), stop))
    return end + 1 if end and data[end - 1 : end + 1] == b"\r\n" else end


def outside_quotes(data: bytes, end: int, earliest: int, quotes: int) -> int:
    """Move a cut that follows `quotes` quotes to before a cell that spans lines, if that is not too early."""
    cut = end
    while quotes % 2:
        quote = data.rfind(b'"', 0, cut)
        line_start = last_line_end(data, 0, max(quote, 0))
        if line_start < max(earliest, 1):
            return end
        quotes, cut = quotes - data.count(b'"', line_start, cut), line_start
    return cut
