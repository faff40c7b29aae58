"""What the UI shows of an asset. Users' text goes only into tables and JSON, which the UI shows as text."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

import dagster as dg
import pyarrow as pa

PREVIEW_ROWS = 5
_PREVIEW_COLUMNS = 12


class Versioned(Protocol):
    """A versioned value has a name for its content."""

    @property
    def version(self) -> str:
        """Return that name."""


Value = TypeVar("Value", bound=Versioned)


def result(
    value: Value, metadata: Mapping[str, Any], key: dg.AssetKey | None = None
) -> dg.MaterializeResult[Value]:
    """Make an asset's result, with the value's own version as Dagster's data version."""
    return dg.MaterializeResult(key, metadata, data_version=dg.DataVersion(value.version), value=value)


def table_metadata(table: pa.Table, rows: int | None = None) -> dict[str, Any]:
    """Describe a table by its row count, schema and first rows. Give `rows` if `table` is only its start."""
    return {
        "dagster/row_count": len(table) if rows is None else rows,
        "dagster/column_schema": column_schema(table.schema),
        "preview": preview(table.slice(0, PREVIEW_ROWS).to_pylist()),
    }


def column_schema(schema: pa.Schema, meanings: Mapping[str, str] | None = None) -> dg.TableSchema:
    """Describe an Arrow schema, with what each column means if that is given."""
    meanings = meanings or {}
    return dg.TableSchema(
        [dg.TableColumn(field.name, _type_name(field.type), meanings.get(field.name)) for field in schema]
    )


def preview(rows: Sequence[Mapping[str, Any]]) -> dg.MetadataValue[Any]:
    """Show these rows as a table of text."""
    if not rows:
        return dg.MetadataValue.text("No rows")
    names = list(rows[0])[:_PREVIEW_COLUMNS]
    return dg.MetadataValue.table(
        [dg.TableRecord({name: _cell(row[name]) for name in names}) for row in rows],
        dg.TableSchema([dg.TableColumn(name, "string") for name in names]),
    )


def _type_name(kind: pa.DataType) -> str:
    return f"list<{_type_name(kind.value_type)}>" if pa.types.is_list(kind) else str(kind)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
