"""Reads a whole users or movies table, of any format."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from movielens_assets.common.arrays import to_arrow, to_numpy
from movielens_assets.common.errors import SourceError
from movielens_assets.common.hints import set_keys
from movielens_assets.common.ids import id_keys
from movielens_assets.common.text import some
from movielens_assets.config.log_schema import VALID_FROM, LogSchema
from movielens_assets.sources import id_columns, limits
from movielens_assets.sources.blocks import Block
from movielens_assets.sources.chunks import CHUNK_BYTES, whole_text
from movielens_assets.sources.columns import Header, TableKind
from movielens_assets.sources.files import SourceFile
from movielens_assets.sources.formats import is_json_lines, is_parquet
from movielens_assets.sources.json_lines import json_blocks
from movielens_assets.sources.parquet import parquet_blocks
from movielens_assets.sources.streams import SpooledTable
from movielens_assets.sources.text_blocks import text_blocks
from movielens_assets.sources.values import as_text, matches, or_empty
from movielens_assets.tabular.delimited import Columns


def id_values(columns: Columns, role: str, schema: LogSchema) -> pa.Array:
    """Read a table's ids, as text if those of the ratings are."""
    if not schema.is_text(role):
        return to_arrow(id_columns.number_ids(columns[role], role))
    distinct, indices = id_columns.text_ids(columns[role], role, is_declared=schema.ids == "text")
    return distinct.take(to_arrow(indices))


def table_blocks(file: SourceFile, kind: TableKind, schema: LogSchema) -> Iterator[Block]:
    """Yield the blocks of a table's file, or of all its parts if it is a folder."""
    if file.size > limits.TABLE_BYTES and file.parts:
        raise SourceError(f"{file} holds more than the limit of {limits.TABLE_BYTES // limits.MIB:,} MiB.")
    for part in file.parts or (file,):
        part = replace(part, encoding=schema.encoding)
        part_kind = replace(kind, folder_values=dict(part.folder_values))
        blocks: Iterator[tuple[Block, float]]
        if isinstance(part, SpooledTable):
            blocks = part.blocks(part_kind, limits.TABLE_BYTES)
        elif is_parquet(part):
            blocks = parquet_blocks(part, part_kind, CHUNK_BYTES, limits.TABLE_BYTES)
        elif is_json_lines(part):
            blocks = json_blocks(part, [(whole_text(part), 1.0)], part_kind)
        else:
            blocks = text_blocks([(whole_text(part), 1.0)], part_kind)
        yield from (block for block, _ in blocks)


def read_table(
    file: SourceFile, kind: TableKind, schema: LogSchema, convert: Callable[[Header, Columns], pa.Table]
) -> pa.Table:
    """Read a table, of which `convert` validates each batch. A table without rows is refused."""

    def convert_batch(header: Header, columns: Columns) -> pa.Table:
        return convert(header, _with_split_tokens(header, columns))

    batches: list[pa.Table] = []
    for block in table_blocks(file, kind, schema):
        batches += block.convert(partial(convert_batch, block.header))
    if not any(batch.num_rows for batch in batches):
        raise SourceError(
            f"{file} is empty: expected rows of {', '.join(kind.names)}, but found none. "
            "Remove it to build without it."
        )
    # A later part may have gained a column, which is null in the earlier ones.
    return pa.concat_tables(batches, promote_options="default").combine_chunks()


def without_repeats(file: SourceFile, table: pa.Table) -> pa.Table:
    """Drop exact repeats, and refuse rows that differ for one id or, if they are dated, one id and time.

    The rows must be in order of id and then time.
    """
    is_dated = VALID_FROM in table.column_names
    is_repeat = np.diff(id_keys(table.column(0)), prepend=-1) == 0
    if is_dated:
        is_repeat &= np.diff(to_numpy(table[VALID_FROM]), prepend=-1) == 0
    repeats = np.flatnonzero(is_repeat)
    if len(repeats) == 0:
        return table
    later = table.take(to_arrow(repeats))
    earlier = table.take(to_arrow(repeats - 1))
    if later.equals(earlier):
        return table.filter(to_arrow(~is_repeat))

    id_name = table.column_names[0]
    pairs = zip(later.to_pylist(), earlier.to_pylist(), strict=True)
    clashes = some(list(map(str, sorted({one[id_name] for one, other in pairs if one != other}))), 5)
    if is_dated:
        raise SourceError(
            f"{file} has rows that differ for one {id_name} and one time: {clashes}. "
            "Keep one row for each id and time."
        )
    raise SourceError(
        f"{file} has rows that differ for one {id_name}: {clashes}. Keep one row for each id.",
        set_keys("If they are a history, name the column that dates them", "columns.valid_from=NAME"),
    )


def _with_split_tokens(header: Header, columns: Columns) -> Columns:
    """Split the genres at spaces if the header says so, as RecBole's `genres:token_seq` does."""
    if "genres" not in columns or not header.name_of("genres").strip().endswith(":token_seq"):
        return columns
    if pa.types.is_nested(columns["genres"].type):
        return columns
    texts = or_empty(as_text(columns["genres"]))
    if matches(texts, r"[,|]").any():  # some of RecBole's own files have labels such as `Fast Food, Pizza`
        return columns
    return columns | {"genres": pc.utf8_split_whitespace(texts)}
