"""The assets beyond `episodes`, which are made only when asked for."""

import dagster as dg

ASSETS: list[dg.AssetsDefinition] = []
