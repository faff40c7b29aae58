"""Our graph under a prefix, in a Dagster project that has assets of its own.

Run it with Python, or serve it with `dagster dev -f examples/own_project.py`.
"""

import dagster as dg

from movielens_assets import EpisodeDataset
from movielens_assets.definitions import build_definitions

films = build_definitions("demo", "movielens-store/films", key_prefix="films", first_month="2023-01")
snapshots = films.resolve_assets_def(["films", "episodes"]).partitions_def


@dg.asset(partitions_def=snapshots, ins={"episodes": dg.AssetIn(["films", "episodes"])})
def mean_length(episodes: EpisodeDataset) -> float:
    return episodes.steps / len(episodes)


report = dg.define_asset_job("report", dg.AssetSelection.assets(mean_length).upstream())
defs = dg.Definitions.merge(films, dg.Definitions(assets=[mean_length], jobs=[report]))

if __name__ == "__main__":
    result = defs.resolve_job_def("report").execute_in_process(partition_key="2023-06")
    print(f"{result.output_for_node('mean_length'):.1f} steps an episode")
