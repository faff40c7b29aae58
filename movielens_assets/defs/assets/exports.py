"""The preprocessor, and the episodes in trainers' formats. Heavy libraries load only when an asset runs."""

from collections.abc import Iterator
from typing import Any, Literal

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import rows_as_lists, strings, table_of
from movielens_assets.common.extras import MissingExtraError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.failures import explained
from movielens_assets.defs.metadata import PREVIEW_ROWS, preview, result, table_metadata
from movielens_assets.defs.namespace import Graph
from movielens_assets.defs.resources import RayResource
from movielens_assets.defs.skipping import skip_unless_asked_for
from movielens_assets.encoders.vectors import MovieVectors
from movielens_assets.exports.options import Export, ExportManifest, ExportOptions
from movielens_assets.observations.movie_vectors import load_movie_vectors
from movielens_assets.observations.saved import SavedPreprocessor

OBSERVATION_SOURCES = ["episodes.obs", "episodes.actions", "episodes.rewards"]
_FLAT_SOURCES = [*OBSERVATION_SOURCES, "movie_vectors.vector"]


class ObservationConfig(dg.Config):
    stored_obs: bool = False
    zipcode: bool = False


class RllibConfig(ObservationConfig):
    format: Literal["rllib", "sample-batches"] = "rllib"
    gamma: float = ExportOptions.gamma


def export_assets(graph: Graph) -> list[dg.AssetsDefinition]:
    """Define `movie_vectors`, `obs_preprocessor`, `rllib_transitions` and `minari_dataset`."""

    @dg.asset(**graph.asset("movie_vectors", group="trainers", inputs=["episodes"]))
    def movie_vectors(
        context: dg.AssetExecutionContext, episodes: EpisodeDataset
    ) -> dg.MaterializeResult[MovieVectors]:
        """Each movie has a vector, fitted on the movies that users rated just before and after it."""
        with explained(context):
            fit = load_movie_vectors(episodes)
        table = table_of(action=np.arange(len(fit.components)), vector=rows_as_lists(fit.components))
        metadata = table_metadata(table.slice(1), len(table))
        metadata["without_vector"] = int((~fit.components[1:].any(axis=1)).sum())
        return result(fit, metadata | graph.lineage({"vector": ["episodes.actions"]}))

    @dg.asset(
        **graph.asset("obs_preprocessor", group="trainers", inputs=["episodes"], deps=["movie_vectors"])
    )
    def obs_preprocessor(
        context: dg.AssetExecutionContext, episodes: EpisodeDataset
    ) -> dg.MaterializeResult[SavedPreprocessor]:
        """The preprocessor turns a structured observation into the flat one that the exports hold."""
        with explained(context):
            saved = SavedPreprocessor(**episodes.preprocessor.to_state())
        names = saved.preprocessor.feature_names
        metadata = table_metadata(table_of(column=np.arange(len(names)), feature=strings(names)))
        metadata["space"] = {name: str(space) for name, space in episodes.observation_space.items()}
        return result(saved, metadata | graph.lineage({"feature": _FLAT_SOURCES}))

    @dg.asset(
        **graph.asset(
            "rllib_transitions",
            group="trainers",
            inputs=["episodes"],
            deps=["movie_vectors"],
            resources=["ray"],
        ),
        kinds={"ray", "parquet"},
    )
    def rllib_transitions(
        context: dg.AssetExecutionContext, config: RllibConfig, episodes: EpisodeDataset
    ) -> dg.MaterializeResult[Export]:
        """This export is for RLlib: Parquet with a row for each step, or SampleBatch JSON."""
        from movielens_assets.exports.build import build_export

        ray: RayResource = graph.resource(context, "ray")
        with explained(context):
            options = ExportOptions(config.stored_obs, config.zipcode, config.gamma)
            manifest = build_export(
                config.format, episodes.state_space, options, lambda: ray.start(episodes.store)
            )
        columns = _rllib_columns(config, episodes)
        return result(Export(episodes.store, manifest), _export_metadata(manifest, columns, graph))

    @dg.asset(
        **graph.asset("minari_dataset", group="trainers", inputs=["episodes"], deps=["movie_vectors"]),
        kinds={"hdf5"},
        output_required=False,
    )
    def minari_dataset(
        context: dg.AssetExecutionContext, config: ObservationConfig, episodes: EpisodeDataset
    ) -> Iterator[dg.MaterializeResult[Export]]:
        """This export is a Minari dataset, with structured observations."""
        from movielens_assets.exports.build import build_export

        with explained(context):
            options = ExportOptions(config.stored_obs, config.zipcode)
            try:
                manifest = build_export("minari", episodes.state_space, options)
            except MissingExtraError as reason:
                skip_unless_asked_for(context, reason)
                return
        columns = {
            "observations": ("Box", ["episodes.obs"]) if config.stored_obs else ("Dict", OBSERVATION_SOURCES),
            "actions": ("int64", ["episodes.actions"]),
            "rewards": ("float", ["episodes.rewards"]),
            "terminations": ("bool", ["episodes.terminated"]),
            "truncations": ("bool", ["episodes.terminated"]),
        }
        place = "the path" if episodes.store.folder else "the path of a local copy"
        call = f"minari.load_dataset({manifest.dataset_id!r})"
        usage = {
            "dataset_id": manifest.dataset_id,
            "load_with": f"{call}, with MINARI_DATASETS_PATH set to {place}",
        }
        yield result(Export(episodes.store, manifest), _export_metadata(manifest, columns, graph) | usage)

    return [movie_vectors, obs_preprocessor, rllib_transitions, minari_dataset]


def _rllib_columns(config: RllibConfig, episodes: EpisodeDataset) -> dict[str, tuple[str, list[str]]]:
    observation = _FLAT_SOURCES[: 1 if config.stored_obs else None]
    return {
        "eps_id": ("int64", ["episodes.episode_id"]),
        "t": ("int64", ["episodes.timestamps"]),
        "actions": ("int64", ["episodes.actions"]),
        "rewards": ("float", ["episodes.rewards"]),
        "terminateds": ("bool", ["episodes.terminated"]),
        "truncateds": ("bool", ["episodes.terminated"]),
        "timestamps": ("int64", ["episodes.timestamps"]),
        "nanoseconds": ("int32", ["episodes.nanoseconds"]),
        **dict.fromkeys(
            ["action_prob", "action_logp"] if episodes.has_propensities else [],
            ("double", ["episodes.propensities"]),
        ),
        **({"returns_to_go": ("float", ["episodes.rewards"])} if config.format == "rllib" else {}),
        "obs": ("list<float>", observation),
        "new_obs": ("list<float>", observation),
    }


def _export_metadata(
    manifest: ExportManifest, columns: dict[str, tuple[str, list[str]]], graph: Graph
) -> dict[str, Any]:
    files = [{"file": manifest.place_of(file), "stored bytes": file.size} for file in manifest.files]
    return {
        "dagster/row_count": manifest.steps,
        "dagster/column_schema": dg.TableSchema(
            [dg.TableColumn(name, kind) for name, (kind, _) in columns.items()]
        ),
        "preview": preview(files[:PREVIEW_ROWS]),
        **{name: getattr(manifest, name) for name in ("format", "episodes", "action_count")},
        "observation_width": len(manifest.feature_names),
        **graph.lineage({name: sources for name, (_, sources) in columns.items()}),
    }
