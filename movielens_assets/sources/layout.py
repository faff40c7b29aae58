"""Works out a text table's separator, header and first row from its opening lines."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import quoted
from movielens_assets.sources.chunks import Chunk
from movielens_assets.sources.columns import BadHeaderError, Kind
from movielens_assets.tabular.lines import COMMENT, Line, cells, filled_lines, likeliest_separator
from movielens_assets.tabular.rows import TextLayout

_SEPARATORS = ("::", "\t", ";", "|", ",")
_OPENING_LINES = 100
_WIDEST_HEADER = 2_000
_ID = re.compile(r"[-+]?\d+([.,'\s]\d{3}){0,6}([.,]\d+)?([eE][-+]?\d+)?")
_TIME = re.compile(r"\d{9}|\d{4}-\d\d-\d\d")


def find_layout(chunk: Chunk, kind: Kind) -> tuple[TextLayout, Chunk] | None:
    """The layout, and the chunk with its start after the header. None if the chunk is blank."""
    opening = list(islice(filled_lines(chunk.data, chunk.start), _OPENING_LINES))
    if not opening:
        return None
    separators = (*_SEPARATORS, " ") if kind.is_log else _SEPARATORS
    line, separator, header = _likeliest_header(opening, separators, kind)
    known = kind.known(header)
    # Two words of a title may happen to be columns' names, but two cells hardly are.
    if not known.issuperset(kind.required) and (len(known) < 2 or separator == " "):
        return _without_header(chunk, opening, separators, kind)
    rest = opening[opening.index(line) + 1 :]
    while not header[-1] and len(header) > len(cells(rest[0].text, separator) if rest else ()):
        header.pop()
    layout = TextLayout(separator, tuple(header), _located(chunk, line.start, kind, header))
    return _with_sample(layout, rest), replace(chunk, start=line.end)


def _located(chunk: Chunk, position: int, kind: Kind, header: Sequence[str]) -> dict[str, int]:
    try:
        return kind.locate(header)
    except BadHeaderError as error:
        raise chunk.error(position, str(error)) from None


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
            (len(fields) > 2 and _starts_with_id(fields) and (separator != " " or _ID.fullmatch(fields[1])))
            or (most > 1 and len(fields) > 2 and any(map(_TIME.match, fields)))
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

    def is_data(fields: list[str]) -> bool:
        return _starts_with_id(fields) or (kind.is_log and len(fields) > 2 and bool(_TIME.match(fields[-1])))

    separator = likeliest_separator(opening, _SEPARATORS, is_data)
    if not any(is_data(cells(line.text, separator)) for line in opening):
        # Spaces come last, since they also pad cells and part a date from its time.
        separator = separators[-1]
    table = [cells(line.text, separator) for line in opening]
    rows = list(filter(is_data, table))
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
    layout = TextLayout(separator, header, _located(chunk, start, kind, header), named=False)
    return _with_sample(layout, opening[first:]), replace(chunk, start=start)


def _is_row(line: Line, fields: list[str]) -> bool:
    """Whether the line is a row, even a damaged one, and so must not be skipped as a title."""
    return (
        bool(re.match(r"\W*\d|.*(\d{9}|[,;:|\t]\d{4}-\d\d-\d\d)", line.text))
        or sum(bool(_ID.fullmatch(each)) for each in fields) > 1
    )


def _is_title(fields: list[str], separator: str) -> bool:
    # Several names in a row may be a header with the columns in an unknown order.
    most_fields = 1 if separator == "::" else 2
    return sum(map(bool, fields)) <= most_fields


def _no_table(chunk: Chunk, opening: list[Line], separators: tuple[str, ...], kind: Kind) -> SourceError:
    line, _, header = _likeliest_header(opening, separators, kind)
    if header:
        _located(chunk, line.start, kind, header)
    expected = f"a header with the columns {', '.join(kind.required)}, or rows that start with a number as id"
    return chunk.error(line.start, f"expected {expected}, but found {quoted(line.text)}.")


def _with_sample(layout: TextLayout, opening: list[Line]) -> TextLayout:
    sample = [
        cells(line.text, layout.separator) for line in opening[:20] if not line.text.startswith(COMMENT)
    ]
    return replace(layout, sample=tuple(sample))
