"""Splits text into rows one line at a time. This is the slow way, for text that Arrow would misread."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from movielens_assets.common.hints import Hint
from movielens_assets.common.text import quoted
from movielens_assets.tabular.lines import COMMENT, Line, filled_lines, lines, parse_record, split_line


class BadLineError(Exception):
    """A line can't be used. The caller knows the file, and turns this into an error for the user.

    Attributes:
        position: The byte at which the line starts in the text.
        column: The key of the column whose value is at fault, if one is.
        hints: The ways forward.
    """

    def __init__(
        self, position: int, cause: str, column: str | None = None, hints: tuple[Hint, ...] = ()
    ) -> None:
        super().__init__(cause)
        self.position = position
        self.column = column
        self.hints = hints


class OpenQuoteError(BadLineError):
    """A quote is still open where its row should end. Text that wasn't given may close it."""


@dataclass(frozen=True)
class TextLayout:
    """Says how a text splits into cells, and which of them are wanted.

    Attributes:
        separator: What stands between two cells.
        header: The name of each column.
        columns: The position of each wanted column, by the key under which it is handed over.
        named: Whether the header is the file's own, and not an assumed one.
        sample: The cells of the first rows.
    """

    separator: str
    header: tuple[str, ...]
    columns: dict[str, int]
    named: bool = True
    sample: tuple[list[str], ...] = ()


def rows(data: bytes, start: int, layout: TextLayout) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's byte position and its fields, which are at least as many as the header's."""
    header = list(layout.header)
    width = len(header)
    # Where a title comes first, a line that looks like a comment may be a movie.
    has_comments = layout.columns.get("title") != 0
    first_row = layout.sample[0] if layout.sample else []
    has_trailing_separator = len(first_row) > width and _fits(first_row, width)
    next_row_start = 0
    for line in filled_lines(data, start):
        if line.start < next_row_start or (has_comments and line.text.startswith(COMMENT)):
            continue
        try:
            fields = split_line(line.text, layout.separator)
        except csv.Error:
            fields, next_row_start = _split_oddly_quoted(data, line, layout)
        if not any(header[len(fields) :]):  # a row may end before the columns that have no name
            fields += [""] * (width - len(fields))
        if len(fields) != width and not (has_trailing_separator and _fits(fields, width)):
            fields = _with_whole_title(fields, line, layout)
            if not _fits(fields, width):
                raise BadLineError(line.start, _wrong_width(fields, line, layout))
        # Joined files repeat the header.
        if fields[0].strip() != header[0] or [field.strip() for field in fields[:width]] != header:
            yield line.start, fields


def _fits(fields: list[str], width: int) -> bool:
    """Say whether a row has this many fields, and at most empty ones after them."""
    return len(fields) >= width and not any(field.strip() for field in fields[width:])


def _split_oddly_quoted(data: bytes, line: Line, layout: TextLayout) -> tuple[list[str], int]:
    """Split a row that strict CSV rejects as one line. Return its fields, and the position of its end."""
    separator = layout.separator
    with suppress(csv.Error):  # spaces after a closing quote
        unpadded = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line.text)
        return parse_record([unpadded], separator), line.end
    with suppress(csv.Error):  # quotes escaped with a backslash, as Spark writes them
        return parse_record([line.text], separator, escape="\\"), line.end
    plain = line.text.split(separator)
    if line.text.count('"') % 2 == 0 and _fits(plain, len(layout.header)):  # quotes as text, as in most TSV
        return plain, line.end
    with suppress(csv.Error):  # a line break inside quotes
        fields, spanned = _parse_across_lines(data, line.start, separator)
        if not _swallows_rows(spanned, layout):
            return fields, spanned[-1].end
    raise OpenQuoteError(
        line.start,
        f"a quote isn't closed where its field ends, in {quoted(line.text)}. "
        "If it is part of the text, double it and put the whole field in quotes.",
    )


def _parse_across_lines(data: bytes, start: int, separator: str) -> tuple[list[str], list[Line]]:
    """Parse one record whose cells may hold line breaks. Return its fields, and the lines that it took."""
    spanned: list[Line] = []

    def texts() -> Iterator[str]:
        position = start
        for line in lines(data, start):
            line_ends = data[position : line.start].decode().replace("\r\n", "\n")
            position = line.end
            spanned.append(line)
            yield line_ends + line.text

    return parse_record(texts(), separator), spanned


def _swallows_rows(spanned: list[Line], layout: TextLayout) -> bool:
    """Say whether a record's lines are really several rows, which two stray quotes have joined."""
    first, *later = spanned
    if any(layout.header[len(first.text.split(layout.separator)) :]):
        # The first line is too short to be a row, so the last one must hold the rest of its fields.
        later = later[:-1]
    return any(_could_be_a_row(line.text, layout) for line in later)


def _could_be_a_row(text: str, layout: TextLayout) -> bool:
    """Say whether a line inside a quoted cell looks like a row of the table, and not like prose."""
    fields = text.split(layout.separator)
    if any(layout.header[len(fields) :]):
        return False
    if layout.separator not in ",;" or fields[0].strip().isdigit():
        return True
    # Prose has commas and semicolons too, but it puts a space after them. Only some tables do.
    unspaced = sum(not field.startswith(" ") for field in fields[1:])
    if unspaced >= min(len(layout.header), len(fields)) - 1:
        return True
    position = layout.columns.get("timestamp", len(fields))
    return position < len(fields) and re.match(r"\s*(\d{8}|\d{4}-\d\d)", fields[position]) is not None


def _with_whole_title(fields: list[str], line: Line, layout: TextLayout) -> list[str]:
    """Rejoin a title that holds the separator and a space, as `Matrix, The` does when nothing quotes it."""
    surplus = len(fields) - len(layout.header)
    title = layout.columns.get("title")
    if title is None or surplus < 1 or (layout.separator != "::" and '"' in line.text):
        return fields
    end = title + surplus + 1
    pieces = fields[title:end]
    if pieces[0].startswith(" ") or not all(piece.startswith(" ") for piece in pieces[1:]):
        return fields
    return [*fields[:title], layout.separator.join(pieces), *fields[end:]]


def _wrong_width(fields: list[str], line: Line, layout: TextLayout) -> str:
    """Describe a row that has too few or too many fields."""
    width = len(layout.header)
    cause = f"expected {width} fields, but found {len(fields)} in {quoted(line.text)}."
    if len(fields) < width:
        return f"{cause} The field {quoted(layout.header[len(fields)])} is missing."
    if layout.named:
        return cause
    return f"{cause} A file with further columns needs a header."
