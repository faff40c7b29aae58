"""Recognises Delta, Iceberg and Hudi tables, and finds the live files of a Delta table.

Such a table keeps the files that it has replaced, so reading all of its Parquet files would bring deleted
rows back. Only its own log says which are live.
"""

import json
import re
import tempfile
from functools import lru_cache
from pathlib import Path

from movielens_assets.common.errors import SourceError
from movielens_assets.common.extras import require_extra
from movielens_assets.sources import limits
from movielens_assets.sources.files import SourceFile, reading
from movielens_assets.sources.folders import Entry, Folder
from movielens_assets.sources.formats import PASS_A_TABLE

# The key and value of each partition column.
PartitionValues = tuple[tuple[str, str | None], ...]
_DELTA_LOG = "_delta_log"


def lake_format(folder: Folder) -> str | None:
    """Name the table format of a folder: Delta, Iceberg or Hudi. Return None for a plain folder."""
    if folder.subfolder(_DELTA_LOG):
        return "Delta"
    if folder.subfolder(".hoodie"):
        return "Hudi"
    metadata = folder.subfolder("metadata")
    if metadata and any(".metadata.json" in name for name in metadata.children):
        return "Iceberg"
    return None


def live_files(folder: Folder) -> list[tuple[Entry, PartitionValues]]:
    """List the files that hold a Delta table's current rows. Any other table format is refused."""
    log = folder.subfolder(_DELTA_LOG)
    if log is None:
        raise SourceError(
            f"{folder.name} is a table in the {lake_format(folder)} format, whose files may hold deleted "
            f"rows. Read it with its own client, and {PASS_A_TABLE}."
        )
    require_extra("delta")
    log_files = _current_log_files(log)
    paths = _live_paths(folder.name, log_files, tuple(file.state() for file in log_files))
    return [(_entry_at(folder, path), values) for path, values in paths]


def _current_log_files(log: Folder) -> tuple[SourceFile, ...]:
    """List the log's latest checkpoint, and the commits since. Older ones may be many thousands."""
    first_version = 0
    pointer = log.children.get("_last_checkpoint")
    if isinstance(pointer, Entry):
        file = pointer.opener(pointer.name)
        with reading(file):
            first_version = json.loads(file.stored_bytes(0, limits.MIB)).get("version", 0)
    versioned = [entry for entry in log.files if re.match(r"\d{20}\.", entry.name)]
    return tuple(entry.opener(entry.name) for entry in versioned if int(entry.name[:20]) >= first_version)


@lru_cache(maxsize=4)
def _live_paths(
    table_name: str, log_files: tuple[SourceFile, ...], _states: object
) -> list[tuple[str, PartitionValues]]:
    """Ask deltalake for the live files. `_states` keeps the cache from answering for a log that changed."""
    import pyarrow.dataset as ds
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError, DeltaProtocolError

    # deltalake gets a local copy of the log. So it reads a table in a zip too, and on S3 it needs no client
    # of its own, which would have other settings than ours and might query the cloud metadata address.
    with tempfile.TemporaryDirectory() as copy:
        Path(copy, _DELTA_LOG).mkdir()
        for file in log_files:
            Path(copy, _DELTA_LOG, file.name).write_bytes(file.stored_bytes(0, file.size))
        try:
            fragments = list(DeltaTable(copy).to_pyarrow_dataset().get_fragments())
        except DeltaProtocolError as error:
            raise SourceError(
                f"{table_name} is a Delta table that can't be read file by file, as with deletion vectors or "
                f"column mapping. Read it with deltalake or Spark, and {PASS_A_TABLE}."
            ) from error
        except (DeltaError, OSError) as error:
            cause = str(error).replace(copy, table_name)
            raise SourceError(f"{table_name} is a Delta table whose log can't be read: {cause}") from error
    return [(each.path, _as_texts(ds.get_partition_keys(each.partition_expression))) for each in fragments]


def _as_texts(values: dict[str, object]) -> PartitionValues:
    return tuple((key, None if value is None else str(value)) for key, value in sorted(values.items()))


def _entry_at(table: Folder, path: str) -> Entry:
    found: Folder | Entry | None = table
    for name in path.split("/"):
        found = found.children.get(name) if isinstance(found, Folder) else None
    if not isinstance(found, Entry):
        raise SourceError(f"The Delta table {table.name} lists the file {path}, which is missing.")
    return found
