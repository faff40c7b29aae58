"""Reads one ratings file, of any format, as blocks that any thread can parse."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa

from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import set_keys
from movielens_assets.config.assignments import toml_key
from movielens_assets.config.feature_columns import category_names, number_names
from movielens_assets.config.log_schema import LogSchema
from movielens_assets.sources import limits, numbers
from movielens_assets.sources.blocks import Block, unusable_column_error
from movielens_assets.sources.chunks import CHUNK_BYTES, chunks
from movielens_assets.sources.columns import header_key
from movielens_assets.sources.conversion import Converted, RatingsConverter, Refused
from movielens_assets.sources.details import DETAIL
from movielens_assets.sources.files import SourceFile, UnsplittableError
from movielens_assets.sources.formats import is_json_lines, is_parquet
from movielens_assets.sources.id_columns import ID_ROLES
from movielens_assets.sources.json_lines import json_blocks
from movielens_assets.sources.parquet import parquet_blocks
from movielens_assets.sources.rating_arrays import CONTEXT
from movielens_assets.sources.roles import EVERY_ROW_WORTH_ONE, VAGUE_RATING_NAMES, LogColumns
from movielens_assets.sources.streams import SpooledTable
from movielens_assets.sources.text_blocks import TextBlock, text_blocks
from movielens_assets.sources.values import as_text, matches
from movielens_assets.tabular.delimited import Convert, T
from movielens_assets.tabular.rows import TextLayout

Parser = Callable[[], list[Converted]]
_MOST_EVENTS_SHOWN = 20


class RatingsFile:
    """Reads one file, or a span of one, under a schema. How it is read depends on no other file.

    Args:
        file: The file.
        schema: How to read it.
        tentative: The id roles that are read as numbers on trial. The caller reads the file again if one
            fails, and so needs no line in that error.
    """

    def __init__(self, file: SourceFile, schema: LogSchema, tentative: Collection[str] = ()) -> None:
        self.file = replace(file, encoding=schema.encoding)
        self.schema = schema
        self._tentative = tentative
        self._whole_file = replace(self.file, span=None)
        self._kind = replace(LogColumns.of(schema), folder_values=dict(file.folder_values))
        self._first: Block | None = None

    def digest(self) -> list[str]:
        """Name all that the ratings depend on: the bytes, the folders' values, and the top of the file."""
        digest = [self.file.digest(), repr(self.file.folder_values)]
        if self._starts_midway:
            first = self._first_block()
            opening = {key: column.to_pylist() for key, column in first.opening.items()}
            digest.append(repr([self._inherited_layout(), first.header, opening]))
        return digest

    def parsers(
        self, size: int | None = None, refused: Refused | None = None
    ) -> Iterator[tuple[Parser, float]]:
        """Yield a function that parses each block, with the share of the file that has been read.

        Args:
            size: About how many bytes a block holds.
            refused: Ratings whose first row is to be reported as an error.
        """
        layout = self._inherited_layout() if self._starts_midway else None
        for block, share in self._blocks(self.file, size or CHUNK_BYTES, layout):
            if self._first is None and not self._starts_midway:
                self._first = block  # this saves reading it again
            convert = partial(self._converter.convert, refused=refused)
            yield partial(self._convert, block, convert), share

    @property
    def roles(self) -> dict[str, str]:
        """The name of the column that plays each role, in the file's order. The file must have rows."""
        header = self._first_block().header
        roles = [key for key in header.positions if not key.startswith(DETAIL)]
        if "date" in roles and not self._converter.uses_date:
            roles.remove("date")
        return {role: header.name_of(role) for role in sorted(roles, key=header.positions.__getitem__)}

    @property
    def ignored(self) -> list[str]:
        """The names of the columns that play no role. The file must have rows."""
        return self._first_block().header.names_except(self.roles)

    @property
    def _starts_midway(self) -> bool:
        return self.file.span is not None and self.file.span.start > 0

    def _blocks(
        self, file: SourceFile, size: int, layout: TextLayout | None = None
    ) -> Iterator[tuple[Block, float]]:
        """Cut the file into blocks. There are none if it has no row."""
        if isinstance(file, SpooledTable):
            return file.blocks(self._kind, limits.RATINGS_BYTES)
        if is_parquet(file):
            return parquet_blocks(file, self._kind, size, limits.RATINGS_BYTES)
        file_chunks = chunks(file, size, limits.RATINGS_BYTES)
        if is_json_lines(file):
            return json_blocks(file, file_chunks, self._kind)
        return text_blocks(file_chunks, self._kind, layout)

    def _first_block(self) -> Block:
        """Return the first block of the whole file, whichever span is being read."""
        if self._first is None:
            self._first, _ = next(self._blocks(self._whole_file, limits.LINE_BYTES), (None, 0))
        if self._first is None:  # only a span can have got this far without rows
            raise UnsplittableError(self.file.name)
        return self._first

    def _inherited_layout(self) -> TextLayout | None:
        """Return the layout that the top of a delimited file gives to a later span."""
        first = self._first_block()
        if not isinstance(first, TextBlock):
            return None
        if self.file.span and first.chunk.offset + first.chunk.start >= self.file.span.start:
            raise UnsplittableError(self.file.name)  # the span starts above the first row
        return first.layout

    @cached_property
    def _converter(self) -> RatingsConverter:
        first = self._first_block()
        has_ratings = "rating" in first.header.positions or self.schema.events or self.schema.given("rating")
        if "event" in first.header.positions and not has_ratings:
            raise self._unrated_events_error()
        headerless_row = None
        if isinstance(first, TextBlock) and not first.layout.named:
            first_cells = first.layout.sample[0] if first.layout.sample else []
            headerless_row = first.layout.separator.join(first_cells)
        try:
            return RatingsConverter(self.schema, first.opening, self._whole_column_or_retry, headerless_row)
        except pa.ArrowException as error:
            raise unusable_column_error(self.file.name, error) from error

    def _convert(self, block: Block, convert: Convert[T]) -> list[T]:
        """Convert a block. Text is first prepared, so that Arrow does as much of the work as it can."""
        if not isinstance(block, TextBlock):
            return block.convert(convert)
        has_text_ids = any(map(self.schema.is_text, ID_ROLES))
        has_labels = self.schema.profile_columns or category_names(self.schema.context_columns)
        if has_text_ids or has_labels or not {"event", "request"}.isdisjoint(block.header.positions):
            block = replace(block, chunk=block.chunk.as_utf8())
        types = _likely_types(block, self.schema)
        batches = replace(block, types=types, tentative=self._tentative).convert(convert)
        _refuse_cut_date(block)
        return batches

    def _whole_column(self, pick: Convert[pa.Array]) -> Iterator[pa.Array]:
        for block, _ in self._blocks(self._whole_file, CHUNK_BYTES):
            yield from block.convert(pick)

    def _whole_column_or_retry(self, pick: Convert[pa.Array]) -> Iterator[pa.Array]:
        """Read a whole column. A span must not depend on other spans, so it has its file read whole."""
        if self.file.span:
            raise UnsplittableError(self.file.name)
        return self._whole_column(pick)

    def _unrated_events_error(self) -> SourceError:
        """Make the error for a log of events whose recipe doesn't say what each is worth."""
        header = self._first_block().header
        found: set[str] = set()
        for distinct in self._whole_column(lambda columns: as_text(columns["event"]).drop_null().unique()):
            found.update(distinct.slice(0, _MOST_EVENTS_SHOWN).to_pylist())
        labels = sorted(found - {""})[:_MOST_EVENTS_SHOWN]
        table = ",".join(f"{toml_key(label)}=?" for label in labels)
        hints = [set_keys("Give each a rating", f"events={{{table}}}")]
        for name in header.names:
            if header_key(name) in VAGUE_RATING_NAMES:
                advice = f"If {name!r} is the user's own rating, and not a ranker's prediction, use it"
                hints.append(set_keys(advice, f"columns.rating={name}"))
        problem = (
            f"{self.file.name}: the column {header.name_of('event')!r} has the events {', '.join(labels)}."
        )
        return SourceError(problem, *hints, EVERY_ROW_WORTH_ONE)


def _likely_types(block: TextBlock, schema: LogSchema) -> dict[str, pa.DataType]:
    """Guess from the first rows which columns Arrow can convert as it splits the lines."""
    opening = block.opening
    integer_roles = ["timestamp", *(role for role in ID_ROLES if not schema.is_text(role))]
    number_keys = ["rating", *(CONTEXT + name for name in number_names(schema.context_columns))]
    types = {}
    for key in block.layout.columns:
        if key.startswith(DETAIL):
            types[key] = pa.binary()  # it is only hashed, so its encoding doesn't matter
        elif key in number_keys:
            types[key] = _likely_number_type(opening[key], block.chunk.data)
        elif key.startswith(CONTEXT):
            types[key] = pa.dictionary(pa.int32(), pa.string())
        elif key in integer_roles and matches(opening[key], r"^\d*$").all():
            types[key] = pa.int64()
    return types


def _likely_number_type(opening: pa.Array, data: bytes) -> pa.DataType:
    """Choose a type that can't hide a thousands mark, as a float would in `1.200`."""
    if matches(opening, r"^[-0-9.]*$").all():
        if b"." not in data:
            return pa.int32()
        if numbers.proven_decimal_mark(opening) == ".":
            return pa.float32()
    return pa.dictionary(pa.int32(), pa.string())


def _refuse_cut_date(block: TextBlock) -> None:
    """Refuse a file that ends in the middle of a time.

    A number that is cut short falls before 1990, but what is left of a date and clock may still be a time.
    """
    chunk = block.chunk
    layout = block.layout
    ends_in_time = layout.columns.get("timestamp") == len(layout.header) - 1
    if chunk.data.endswith((b"\n", b"\r")) or not ends_in_time or not layout.sample:
        return
    first = layout.sample[0][-1]
    last = chunk.data.rpartition(layout.separator.encode())[2].strip().decode(errors="replace")
    if not re.match(r"\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d", first) or not re.match(r"\d{4}-", last):
        return
    has_zone = re.search(r"[-+]\d\d:?\d\d$", first)
    whole_time = r".{19,}([-+]\d\d:?\d\d|Z)\W*" if has_zone else r".{19,}"
    if not re.fullmatch(whole_time, last):
        raise chunk.error(len(chunk.data), f"timestamp {last!r} is cut short.")
