"""Cuts delimited text into blocks."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from movielens_assets.common.arrays import strings
from movielens_assets.sources.chunks import Chunk
from movielens_assets.sources.columns import Header, TableKind
from movielens_assets.sources.files import CellError, UnsplittableError
from movielens_assets.sources.layout import find_layout
from movielens_assets.tabular.delimited import Columns, Convert, T, read_rows
from movielens_assets.tabular.lines import COMMENT, cells, filled_lines
from movielens_assets.tabular.rows import BadLineError, OpenQuoteError, TextLayout


@dataclass(frozen=True)
class TextBlock:
    """Holds whole lines of a delimited file.

    Attributes:
        chunk: The lines.
        layout: How they split.
        header: The file's columns, with those of its folders.
        types: The types that Arrow should try first. Other columns come as text.
        tentative: The columns that the caller reads again in another way if they fail. Their errors get no
            line, because finding that means reading all that comes before.
    """

    chunk: Chunk
    layout: TextLayout
    header: Header
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    tentative: Collection[str] = ()

    @property
    def opening(self) -> Columns:
        """The file's first rows, as text."""
        names = self.layout.header
        # A line that ends before a named column is damaged, or lies inside a quoted cell.
        rows = [row + [""] * len(names) for row in self.layout.sample if not any(names[len(row) :])]
        columns = {key: strings([row[i] for row in rows]) for key, i in self.layout.columns.items()}
        return self.header.with_constants(columns)

    def convert(self, convert: Convert[T]) -> list[T]:
        """Split the lines, and pass the wanted columns to `convert` in batches."""
        chunk = self.chunk

        def convert_own(columns: Columns) -> T:
            return convert(self.header.with_constants(columns))

        try:
            return list(read_rows(chunk.data, chunk.start, self.layout, convert_own, self.types))
        except BadLineError as error:
            if chunk.file.span and isinstance(error, OpenQuoteError):  # the piece may end inside a cell
                raise UnsplittableError(chunk.file.name) from None
            if error.column in self.tentative:
                raise CellError(str(error), *error.hints, column=error.column) from None
            raise chunk.error(error.position, str(error), *error.hints, column=error.column) from None


def text_blocks(
    chunks: Iterable[tuple[Chunk, float]], kind: TableKind, layout: TextLayout | None = None
) -> Iterator[tuple[TextBlock, float]]:
    """Make a block of each chunk from the first row on, and pass on its share of the file.

    Args:
        chunks: A file's chunks, each with the share of the file that has been read.
        kind: The columns to find.
        layout: The file's layout, if these chunks start below its header.
    """
    header = None
    for chunk, share in chunks:
        if layout is None:
            found = find_layout(chunk, kind)
            if found is None:
                continue
            layout, chunk = found
        if header is None and _has_rows(chunk, layout):
            header = kind.match(layout.header)
        if header is not None:
            yield TextBlock(chunk, layout, header), share


def _has_rows(chunk: Chunk, layout: TextLayout) -> bool:
    """Say whether a chunk holds more than blank lines, comments and repeats of the header."""
    texts = (line.text for line in filled_lines(chunk.data, chunk.start) if not line.text.startswith(COMMENT))
    return any(tuple(cells(text, layout.separator)) != layout.header for text in texts)
