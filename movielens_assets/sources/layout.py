"""Works out a text table's separator, header and first row from its opening lines."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from movielens_assets.common.errors import SourceError
from movielens_assets.common.text import quoted
from movielens_assets.sources.chunks import Chunk
from movielens_assets.sources.columns import NUMBER, BadHeaderError, TableKind
from movielens_assets.sources.roles import TIME_START
from movielens_assets.tabular.lines import COMMENT, Line, cells, filled_lines, likeliest_separator
from movielens_assets.tabular.rows import TextLayout

SAMPLE_ROWS = 20
_OPENING_LINES = 100
_WIDEST_HEADER = 2_000


class _HeaderLine(NamedTuple):
    line: Line
    separator: str
    names: list[str]


def find_layout(chunk: Chunk, kind: TableKind) -> tuple[TextLayout, Chunk] | None:
    """Find the layout of the table that starts in this chunk.

    Returns:
        The layout, and the chunk with its `start` at the first row. None if the chunk is blank.
    """
    opening = _opening_lines(chunk)
    if not opening:
        return None
    line, separator, names = _likeliest_header(opening, kind)
    known = kind.known(names)
    # Two words of a title may happen to be columns' names, but two cells hardly are.
    is_header = known.issuperset(kind.required) or (len(known) >= 2 and separator != " ")
    if not is_header:
        return _layout_without_header(chunk, opening, kind)
    rows = opening[opening.index(line) + 1 :]
    first_width = len(cells(rows[0].text, separator)) if rows else 0
    while not names[-1] and len(names) > first_width:  # only the header ends in a separator
        names.pop()
    columns = _wanted_columns(chunk, line.start, kind, names)
    layout = TextLayout(separator, tuple(names), columns, sample=_sample(rows, separator))
    return layout, replace(chunk, start=line.end)


def guess_names(chunk: Chunk, kind: TableKind) -> list[str]:
    """Guess the names of a table's columns, even if it is of another kind. Missing names are empty."""
    opening = _opening_lines(chunk)
    if not opening:
        return []
    names = _likeliest_header(opening, kind).names
    if len(kind.known(names)) >= 2:
        return names
    first = cells(opening[0].text, likeliest_separator(opening, _marks(kind)))
    return [""] * len(first) if kind.is_data(first) else first


def _opening_lines(chunk: Chunk) -> list[Line]:
    return list(islice(filled_lines(chunk.data, chunk.start), _OPENING_LINES))


def _marks(kind: TableKind) -> list[str]:
    """List the separators other than the space, which also pads cells and parts a date from its clock."""
    return [separator for separator in kind.separators if separator != " "]


def _sample(rows: list[Line], separator: str) -> tuple[list[str], ...]:
    first = rows[:SAMPLE_ROWS]
    return tuple(cells(line.text, separator) for line in first if not line.text.startswith(COMMENT))


def _wanted_columns(chunk: Chunk, position: int, kind: TableKind, names: Sequence[str]) -> dict[str, int]:
    """Find the wanted columns in a header that stands at this byte position."""
    try:
        return kind.match(names).own_positions
    except BadHeaderError as error:
        raise chunk.error(position, str(error), *error.hints) from None


def _likeliest_header(opening: list[Line], kind: TableKind) -> _HeaderLine:
    """Find the line above the first row that names the most columns. If none does, it has no names."""
    best = _HeaderLine(opening[0], kind.separators[0], [])
    most_known = 0
    for line in opening:
        splits = {separator: cells(line.text, separator) for separator in kind.separators}
        is_below_header = most_known > 1
        is_row = any(_starts_the_rows(fields, mark, is_below_header) for mark, fields in splits.items())
        if is_row and not line.text.startswith(COMMENT):
            break
        for separator, fields in splits.items():
            known_count = len(kind.known(fields[:_WIDEST_HEADER]))
            if known_count > most_known:
                best = _HeaderLine(line, separator, fields)
                most_known = known_count
    return best


def _starts_the_rows(fields: list[str], separator: str, is_below_header: bool) -> bool:
    """Say whether these cells are a row, so that no header can follow them."""
    if len(fields) < 3:
        return False
    # A title may start with a year, so between spaces it takes two numbers.
    if NUMBER.fullmatch(fields[0]) and (separator != " " or NUMBER.fullmatch(fields[1])):
        return True
    return is_below_header and any(map(TIME_START.match, fields))


def _layout_without_header(chunk: Chunk, opening: list[Line], kind: TableKind) -> tuple[TextLayout, Chunk]:
    """Find the layout of a table that has at most a title above its rows."""
    lines = [line for line in opening if not line.text.startswith(COMMENT)]
    if not lines:
        raise _no_table_error(chunk, opening, kind)
    separator = likeliest_separator(lines, _marks(kind), kind.is_data)
    if not any(kind.is_data(cells(line.text, separator)) for line in lines):
        separator = kind.separators[-1]
    table = [cells(line.text, separator) for line in lines]
    sure_rows = [fields for fields in table if kind.is_data(fields)]
    if not sure_rows:
        raise _no_table_error(chunk, lines, kind)
    first = next(i for i, fields in enumerate(table) if kind.is_data(fields) or _may_be_row(lines[i], fields))
    if not all(_is_title(fields, separator) for fields in table[:first]):
        raise _no_table_error(chunk, lines, kind)

    start = lines[first].start
    # pandas numbers the columns of a table that has no names, after an empty name for its index.
    index = [""] if table[first][0] == "" else []
    numbers = table[first][len(index) :]
    if len(numbers) in kind.assumed_headers and numbers == [str(i) for i in range(len(numbers))]:
        width = len(numbers)
        start = lines[first].end
        first += 1
    else:
        index = []
        try:
            width = kind.assumed_width(sure_rows)
        except BadHeaderError as error:
            raise chunk.error(start, str(error), *error.hints) from None
    rows = [fields[len(index) :] for fields in table[first:]]
    header = (*index, *kind.assumed_header(width, rows))
    columns = _wanted_columns(chunk, start, kind, header)
    layout = TextLayout(separator, header, columns, named=False, sample=_sample(lines[first:], separator))
    return layout, replace(chunk, start=start)


def _may_be_row(line: Line, fields: list[str]) -> bool:
    """Say whether a line may be a damaged row, which must not be skipped as a title."""
    if re.match(r"\W*\d|.*(\d{9}|[,;:|\t]\d{4}-\d\d-\d\d)", line.text):
        return True
    return sum(NUMBER.fullmatch(field) is not None for field in fields) > 1


def _is_title(fields: list[str], separator: str) -> bool:
    """Say whether a line is a title. Several names in a row may be a header with an unknown order."""
    most_fields = 1 if separator == "::" else 2
    return sum(map(bool, fields)) <= most_fields


def _no_table_error(chunk: Chunk, opening: list[Line], kind: TableKind) -> SourceError:
    """Make the error for text that starts with neither a usable header nor rows."""
    line, _, names = _likeliest_header(opening, kind)
    if names:
        _wanted_columns(chunk, line.start, kind, names)  # a missing column is the more telling error
    expected = f"a header with the columns {', '.join(kind.required)}, or rows that start with a number as id"
    return chunk.error(
        line.start, f"expected {expected}, but found {quoted(line.text)}.", *kind.headerless_hints
    )
