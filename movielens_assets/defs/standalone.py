"""The code location of `movielens-assets ui` and of a checkout's `dagster dev`."""

import dagster as dg

from movielens_assets.defs.factory import definitions_from_settings

# Here the project is ours, so backfills and ad hoc runs can also do without a process for each step.
defs = dg.Definitions.merge(definitions_from_settings(), dg.Definitions(executor=dg.in_process_executor))
