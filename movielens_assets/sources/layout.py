"""Works out a text table's separator, header and first row from its opening lines."""

import re
from dataclasses import replace
from itertools import islice

from movielens_assets.errors import SourceError
from movielens_assets.sources.chunks import Chunk
from movielens_assets.sources.columns import BadHeaderError, Kind
from movielens_assets.tabular.lines import COMMENT, Line, cells, filled_lines, likeliest_separator
from movielens_assets.tabular.rows import TextLayout
from movielens_assets.text import quoted

_SEPARATORS = ("::", "\t", ";", "|", ",")
_OPENING_LINES = 100
_WIDEST_HEADER = 2_000
_ID = re.compile(r"[-+]?\d+([.,'\s]\d{3}){0,6}([.,]\d+)?([eE][-+]?\d+)?")


def find_layout(chunk: Chunk, kind: Kind) -> tuple[TextLayout, Chunk] | None:
    """The layout, and the chunk with its start after the header. None if the chunk is blank."""
    opening = list(islice(filled_lines(chunk.data, chunk.start), _OPENING_LINES))
    if not opening:
        return None
    separators = (*_SEPARATORS, " ") if kind.numeric else _SEPARATORS
    line, separator, header = _likeliest_header(opening, separators, kind)
    if not kind.known(header).issuperset(kind.required):
        return _without_header(chunk, opening, separators, kind)
    while not header[-1]:
        header.pop()
    try:
        layout = TextLayout(separator, tuple(header), kind.locate(header))
    except BadHeaderError as error:
        raise chunk.error(line.start, str(error)) from None
    return _with_sample(layout, opening[opening.index(line) + 1 :]), replace(chunk, start=line.end)


def _starts_with_id(fields: list[str]) -> bool:
    return len(fields) > 1 and bool(_ID.fullmatch(fields[0]))


def _likeliest_header(
    opening: list[Line], separators: tuple[str, ...], kind: Kind
) -> tuple[Line, str, list[str]]:
    """Of the lines above the first row, the one that names the most columns, its separator and fields."""
    best: tuple[Line, str, list[str]] = (opening[0], separators[0], [])
    most = 0
    for line in opening:
        splits = {separator: cells(line.text, separator) for separator in separators}
        if not line.text.startswith(COMMENT) and any(
            len(fields) > 2 and _starts_with_id(fields) and (separator != " " or _ID.fullmatch(fields[1]))
            for separator, fields in splits.items()
        ):
            break
        for separator, fields in splits.items():
            if (count := len(kind.known(fields[:_WIDEST_HEADER]))) > most:
                best, most = (line, separator, fields), count
    return best


def _without_header(
    chunk: Chunk, opening: list[Line], separators: tuple[str, ...], kind: Kind
) -> tuple[TextLayout, Chunk]:
    opening = [line for line in opening if not line.text.startswith(COMMENT)] or opening[:1]
    separator = likeliest_separator(opening, _SEPARATORS, _starts_with_id)
    if not any(_starts_with_id(cells(line.text, separator)) for line in opening):
        separator = separators[
            -1
        ]  # spaces come last, since they also pad cells and part a date from its time
    table = [cells(line.text, separator) for line in opening]
    rows = list(filter(_starts_with_id, table))
    if not rows or opening[0].text.startswith(COMMENT):
        raise _no_table(chunk, opening, separators, kind)
    width = max(kind.unnamed, key=lambda size: sum(len(row) >= size and not any(row[size:]) for row in rows))
    first = next(i for i, line in enumerate(opening) if _is_row(line, table[i]))
    if not all(_is_title(table[i], separator) for i in range(first)):
        raise _no_table(chunk, opening, separators, kind)
    start, index = opening[first].start, []
    # pandas numbers the columns of a table that has no names, after an empty name for its index.
    numbered = table[first][1:] if table[first][0] == "" else table[first]
    if len(numbered) in kind.unnamed and numbered == [str(column) for column in range(len(numbered))]:
        width, index = len(numbered), [""] * (len(table[first]) - len(numbered))
        start, first = opening[first].end, first + 1
    header = kind.unnamed[width]
    if kind.reorder:
        header = kind.reorder(header, [fields[len(index) :] for fields in table[first:]])
    header = (*index, *header)
    layout = TextLayout(separator, header, kind.locate(header), named=False)
    return _with_sample(layout, opening[first:]), replace(chunk, start=start)


def _is_row(line: Line, fields: list[str]) -> bool:
    """Whether the line is a row, even a damaged one, and so must not be skipped as a title."""
    return (
        bool(re.match(r"\W*\d|.*\d{9}", line.text)) or sum(bool(_ID.fullmatch(each)) for each in fields) > 1
    )


def _is_title(fields: list[str], separator: str) -> bool:
    # Several names in a row may be a header with the columns in an unknown order.
    most_fields = 1 if separator == "::" else 2
    return sum(map(bool, fields)) <= most_fields


def _no_table(chunk: Chunk, opening: list[Line], separators: tuple[str, ...], kind: Kind) -> SourceError:
    line, _, header = _likeliest_header(opening, separators, kind)
    try:
        if header:
            kind.locate(header)
    except BadHeaderError as error:
        return chunk.error(line.start, str(error))
    expected = f"a header with the columns {', '.join(kind.names)}, or rows that start with a number as id"
    return chunk.error(line.start, f"expected {expected}, but found {quoted(line.text)}.")


def _with_sample(layout: TextLayout, opening: list[Line]) -> TextLayout:
    sample = [
        cells(line.text, layout.separator) for line in opening[:20] if not line.text.startswith(COMMENT)
    ]
    return replace(layout, sample=tuple(sample))
