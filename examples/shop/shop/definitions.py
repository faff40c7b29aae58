from pathlib import Path

import dagster as dg


@dg.definitions
def defs():
    loaded = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
    # By default Dagster starts a process for each step, which takes longer than most of these steps do.
    return dg.Definitions.merge(loaded, dg.Definitions(executor=dg.in_process_executor))
