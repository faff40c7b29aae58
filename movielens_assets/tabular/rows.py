"""Splits text into rows one line at a time: the slow way, for text that Arrow can't be trusted with."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from movielens_assets.common.text import quoted
from movielens_assets.tabular.lines import COMMENT, Line, filled_lines, lines, record, split_line


class BadLineError(Exception):
    """The line at byte `position` of the text can't be used; the caller knows the file."""

    def __init__(self, position: int, cause: str, column: str | None = None) -> None:
        super().__init__(cause)
        self.position = position
        self.column = column


class OpenQuoteError(BadLineError):
    """The text that follows may close it."""


@dataclass(frozen=True)
class TextLayout:
    """How a text splits into cells, and the position of each column that is wanted."""

    separator: str
    header: tuple[str, ...]
    columns: dict[str, int]
    # Whether the header is the file's own.
    named: bool = True
    sample: tuple[list[str], ...] = ()


def rows(data: bytes, start: int, layout: TextLayout) -> Iterator[tuple[int, list[str]]]:
    """Each row's position and its fields, which are at least as many as the header's."""
    width, header, resume = len(layout.header), list(layout.header), 0
    # Where a title comes first, a line that looks like a comment may be a movie.
    has_comments = layout.columns.get("title") != 0
    has_trailing_separator = any(len(row) > width and _fits(row, width) for row in layout.sample[:1])
    for line in filled_lines(data, start):
        if line.start < resume or (has_comments and line.text.startswith(COMMENT)):
            continue
        try:
            fields = split_line(line.text, layout.separator)
        except csv.Error:
            fields, resume = _oddly_quoted(data, line, layout)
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
    return len(fields) >= width and not any(field.strip() for field in fields[width:])


def _oddly_quoted(data: bytes, line: Line, layout: TextLayout) -> tuple[list[str], int]:
    """The fields of a row that strict CSV rejects as one line, and where the next row starts."""
    separator, width = layout.separator, len(layout.header)
    with suppress(csv.Error):  # spaces after a closing quote
        return record([re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line.text)], separator), line.end
    with suppress(csv.Error):  # quotes escaped with a backslash, as Spark writes them
        return record([line.text], separator, escape="\\"), line.end
    plain = line.text.split(separator)
    if line.text.count('"') % 2 == 0 and _fits(plain, width):  # quotes that are only text, as in most TSV
        return plain, line.end

    spanned: list[Line] = []

    def following() -> Iterator[str]:
        for each in lines(data, line.start):
            # What lies between two lines belongs to the cell too.
            between = data[spanned[-1].end if spanned else each.start : each.start].decode()
            spanned.append(each)
            yield between.replace("\r\n", "\n") + each.text

    with suppress(csv.Error):  # a line break inside quotes
        fields = record(following(), separator)
        inner = [each.text.split(separator) for each in spanned[1:]]
        # Two stray quotes would otherwise swallow the rows between them.
        if not any(len(row) >= width and row[0].strip().isdigit() for row in inner):
            return fields, spanned[-1].end
    raise OpenQuoteError(line.start, f"a quote isn't closed where its field ends, in {quoted(line.text)}.")


def _with_whole_title(fields: list[str], line: Line, layout: TextLayout) -> list[str]:
    """Rejoin a title that holds the separator and a space, as `Matrix, The` does when nothing quotes it."""
    surplus, title = len(fields) - len(layout.header), layout.columns.get("title")
    if title is None or surplus < 1 or (layout.separator != "::" and '"' in line.text):
        return fields
    first, *rest = pieces = fields[title : title + surplus + 1]
    if first.startswith(" ") or not all(piece.startswith(" ") for piece in rest):
        return fields
    return [*fields[:title], layout.separator.join(pieces), *fields[title + surplus + 1 :]]


def _wrong_width(fields: list[str], line: Line, layout: TextLayout) -> str:
    width = len(layout.header)
    cause = f"expected {width} fields, but found {len(fields)} in {quoted(line.text)}."
    if len(fields) < width:
        return f"{cause} The field {quoted(layout.header[len(fields)])} is missing."
    return cause if layout.named else f"{cause} A file with further columns needs a header."
