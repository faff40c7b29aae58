"""The shop's own part of the project: a DuckDB warehouse, and the asset that fills its table of events."""

from pathlib import Path

import dagster as dg
import duckdb

ROOT = Path(__file__).parents[2]


class Warehouse(dg.ConfigurableIOManager):
    """Stores an asset's query as a table, and loads that as a relation, whose rows are streamed."""

    path: str

    def handle_output(self, context: dg.OutputContext, query: str) -> None:
        with duckdb.connect(self.path) as database:
            database.execute(f"create or replace table {context.asset_key.path[-1]} as {query}")

    def load_input(self, context: dg.InputContext) -> duckdb.DuckDBPyRelation:
        return duckdb.connect(self.path, read_only=True).table(context.asset_key.path[-1])


@dg.asset(io_manager_key="warehouse", kinds={"duckdb"})
def events() -> dg.Output:
    """Every view and purchase that has landed."""
    files = duckdb.ConstantExpression(str(ROOT / "landing" / "*.csv"))
    return dg.Output(f"select * from read_csv({files})")


@dg.definitions
def resources():
    return dg.Definitions(assets=[events], resources={"warehouse": Warehouse(path=str(ROOT / "shop.duckdb"))})
