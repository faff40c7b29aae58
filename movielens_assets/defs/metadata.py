"""What the UI shows of an asset. Users' text goes only into tables and JSON, which the UI shows as text."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import dagster as dg
import pyarrow as pa

PREVIEW_ROWS = 5
_PREVIEW_COLUMNS = 12
_LINEAGE = "dagster/column_lineage"
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 720, 190, 70, 34, 28


def table_metadata(table: pa.Table, rows: int | None = None) -> dict[str, Any]:
    """Row count, schema and preview. Give `rows` when `table` is only the first rows."""
    return {
        "dagster/row_count": len(table) if rows is None else rows,
        "dagster/column_schema": column_schema(table.schema),
        "preview": preview(table.slice(0, PREVIEW_ROWS).to_pylist()),
    }


def column_schema(schema: pa.Schema, meanings: Mapping[str, str] | None = None) -> dg.TableSchema:
    def named(kind: pa.DataType) -> str:
        return f"list<{named(kind.value_type)}>" if pa.types.is_list(kind) else str(kind)

    return dg.TableSchema(
        [dg.TableColumn(field.name, named(field.type), (meanings or {}).get(field.name)) for field in schema]
    )


def preview(rows: Sequence[Mapping[str, Any]]) -> dg.MetadataValue[Any]:
    def cell(value: Any) -> str:
        return ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)

    if not rows:
        return dg.MetadataValue.text("No rows")
    names = list(rows[0])[:_PREVIEW_COLUMNS]
    return dg.MetadataValue.table(
        [dg.TableRecord({name: cell(row[name]) for name in names}) for row in rows],
        dg.TableSchema([dg.TableColumn(name, "string") for name in names]),
    )


def lineage(columns: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """From each column to the `asset.column` names that it comes from."""
    sources = {
        column: [
            dg.TableColumnDep(dg.AssetKey(name.split(".", 1)[0]), name.split(".", 1)[1]) for name in names
        ]
        for column, names in columns.items()
    }
    return {_LINEAGE: dg.TableColumnLineage(sources)}


def with_prefix(metadata: Mapping[str, Any], prefix: Sequence[str]) -> dict[str, Any]:
    """The same, with the assets of its lineage under a key prefix."""
    if (columns := metadata.get(_LINEAGE)) is None:
        return dict(metadata)
    sources = {
        column: [dg.TableColumnDep(dep.asset_key.with_prefix(prefix), dep.column_name) for dep in deps]
        for column, deps in columns.deps_by_column.items()
    }
    return {**metadata, _LINEAGE: dg.TableColumnLineage(sources)}


def bar_chart(title: str, bars: Mapping[str, float]) -> str:
    """A Markdown image. The title must be our own text."""
    step, top = (_WIDTH - _LEFT - 20) / len(bars), max(bars.values()) or 1
    floor = _HEIGHT - _BOTTOM
    shapes = [
        f'<text x="{_LEFT}" y="18" font-weight="bold">{escape(title)}</text>',
    ]
    for share in (0, 0.5, 1):
        y = floor - share * (floor - _TOP)
        shapes.append(f'<path d="M{_LEFT} {y}H{_WIDTH - 20}" stroke="#ddd"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{top * share:,.0f}</text>')
    label_every = int((max(map(len, bars)) * 7 + 10) // step) + 1
    for position, (label, value) in enumerate(bars.items()):
        x, height = _LEFT + position * step, value / top * (floor - _TOP)
        shapes.append(
            f'<rect x="{x + step * 0.1:.1f}" y="{floor - height:.1f}" width="{step * 0.8:.1f}" '
            f'height="{height:.1f}" fill="#4f43dd"/>'
        )
        if position % label_every == 0:
            shapes.append(
                f'<text x="{x + step / 2:.1f}" y="{floor + 16}" text-anchor="middle">{escape(label)}</text>'
            )
    return svg_image(_WIDTH, _HEIGHT, shapes, title)


def svg_image(width: int, height: int, shapes: Sequence[str], title: str = "chart") -> str:
    """Markdown that shows the shapes on white."""
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
        f'font-size="12"><rect width="{width}" height="{height}" fill="white"/>{"".join(shapes)}</svg>'
    )
    return f"![{title}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"
