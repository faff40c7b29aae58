"""The names under which one source's definitions stand in a Dagster project."""

from dataclasses import dataclass

import dagster as dg


@dataclass(frozen=True)
class Namespace:
    """A key prefix, and the snapshots that its assets are partitioned by."""

    prefix: tuple[str, ...]
    snapshots: dg.PartitionsDefinition[str]
    note: str = ""  # opens each asset's description

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, asset])

    def name(self, name: str) -> str:
        """Of a job, a schedule or a sensor."""
        return "_".join([*self.prefix, name])

    def op(self, asset: str) -> str:
        """The asset's name in run config."""
        return self.key(asset).to_python_identifier()

    def resource(self, name: str) -> str:
        return self.name(f"movielens_{name}")


def is_selected(context: dg.AssetExecutionContext, asset: str) -> bool:
    """Whether the run also makes that asset of the same source."""
    key = dg.AssetKey([*context.asset_key.path[:-1], asset])
    return key in context.job_def.asset_layer.selected_asset_keys
