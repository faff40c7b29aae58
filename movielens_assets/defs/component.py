"""The Dagster Component that adds the graph to a `dg` project from a `defs.yaml`."""

from pathlib import Path
from typing import Any, Literal

import dagster as dg
from pydantic import BaseModel, Field

from movielens_assets.defs.factory import build_definitions, default_store
from movielens_assets.defs.upstream import DeclaredSource, PathOrAsset
from movielens_assets.sources.editions import EDITIONS
from movielens_assets.sources.locations import DEMO


class UpstreamAsset(dg.Model):
    """This is an asset of the project whose value is a table."""

    asset: str = Field(
        description="The asset's key, with slashes between its parts.", examples=["shop/events"]
    )


class SourceTables(dg.Model):
    """These are the tables of a source. Each is a path, or an upstream asset."""

    ratings: str | UpstreamAsset = Field(description="The log of ratings or events.")
    movies: str | UpstreamAsset | None = Field(default=None, description="The movies, items or products.")
    users: str | UpstreamAsset | None = Field(default=None, description="The users.")


class ScaffoldParameters(BaseModel):
    """These are the flags of `dg scaffold defs`."""

    ratings_asset: str | None = Field(default=None, description="The key of the asset that holds the log.")


class EpisodesScaffolder(dg.Scaffolder[ScaffoldParameters]):
    """This scaffolder writes a `defs.yaml` for an upstream asset, or else for the demo."""

    @classmethod
    def get_scaffold_params(cls) -> type[ScaffoldParameters]:
        """Return the model of the flags."""
        return ScaffoldParameters

    def scaffold(self, request: dg.ScaffoldRequest[ScaffoldParameters]) -> None:
        """Write the file. The store and the key prefix are named after its folder."""
        asset = request.params.ratings_asset
        name = request.target_path.name.replace("-", "_")
        source = {"ratings": {"asset": asset}} if asset else DEMO
        dg.scaffold_component(
            request, {"source": source, "store": f"movielens-store/{name}", "key_prefix": name}
        )


@dg.scaffold_with(EpisodesScaffolder)
class EpisodesComponent(dg.Component, dg.Model, dg.Resolvable):
    """Turn a log of ratings or events into versioned episodes for offline RL.

    This adds the assets, checks, jobs and automation of `build_definitions`. A relative path starts at the
    project's root.

    Example:
        .. code-block:: yaml

            type: movielens_assets.definitions.EpisodesComponent
            attributes:
              source:
                ratings: {asset: events}
                movies: data/products.csv
              store: movielens-store/shop
              recipe:
                events: {view: 0, buy: 1}
    """

    source: str | SourceTables | None = Field(
        default=None,
        description="A path, an edition or demo; or the ratings, movies and users. Unset: the store's.",
    )
    store: str | None = Field(
        default=None, description="A folder or an s3:// prefix. Unset: a folder in movielens-store."
    )
    key_prefix: str | list[str] | None = Field(
        default=None, description="What every name starts with, so that several sources can share a project."
    )
    recipe: dict[str, Any] | None = Field(
        default=None,
        description="Recipe keys, of which the others have their defaults. Unset: the store's recipe.",
        examples=[{"history_length": 20}],
    )
    period: Literal["month", "day"] | None = Field(
        default=None, description="What a new store has a snapshot for. Unset: each month."
    )
    first_month: str | None = Field(
        default=None, description="The first partition, a month or a day in quotes.", examples=["2024-03"]
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """Define the graph."""
        root = context.project_root
        source: dict[str, PathOrAsset] | None = None
        if self.source is not None:
            tables = {"ratings": self.source} if isinstance(self.source, str) else dict(self.source)
            source = {name: _path_or_key(table, root) for name, table in tables.items() if table is not None}
        store = _from_root(self.store, root) if self.store else None
        if store is None and source is not None:
            store = str(root / default_store(DeclaredSource.of(source)))
        return build_definitions(
            source,
            store,
            self.key_prefix,
            first_month=self.first_month,
            recipe=self.recipe,
            period=self.period,
        )


def _path_or_key(table: str | UpstreamAsset, root: Path) -> PathOrAsset:
    if isinstance(table, UpstreamAsset):
        return dg.AssetKey.from_user_string(table.asset)
    is_name = table == DEMO or (table.lower() in EDITIONS and not (root / table).exists())
    return table if is_name else _from_root(table, root)


def _from_root(path: str, root: Path) -> str:
    return path if "://" in path or path.startswith("~") else str(root / path)
