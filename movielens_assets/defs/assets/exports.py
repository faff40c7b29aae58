"""Defines the assets that trainers read. Heavy libraries load only when such an asset runs."""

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
from movielens_assets.exports.options import ExportOptions, ObservationOptions
from movielens_assets.exports.records import Export, ExportManifest
from movielens_assets.observations.movie_vectors import load_movie_vectors
from movielens_assets.observations.saved import SavedPreprocessor
from movielens_assets.observations.state import StateSpace

_INPUTS = ["episodes", "movie_vectors"]
OBSERVATION_SOURCES = ["episodes.obs", "episodes.actions", "episodes.rewards"]
_FLAT_SOURCES = [*OBSERVATION_SOURCES, "movie_vectors.vector"]


# Each column of an export has a type, and the columns that it comes from.
_Columns = dict[str, tuple[str, list[str]]]


class MinariConfig(dg.Config, ObservationOptions):
    """This run config chooses the dataset's observation."""


class RllibConfig(dg.Config, ExportOptions):
    """This run config chooses between RLlib's two formats, and has the export's options."""

    format: Literal["rllib", "sample-batches"] = "rllib"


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

    @dg.asset(**graph.asset("obs_preprocessor", group="trainers", inputs=_INPUTS))
    def obs_preprocessor(
        context: dg.AssetExecutionContext, episodes: EpisodeDataset, movie_vectors: MovieVectors
    ) -> dg.MaterializeResult[SavedPreprocessor]:
        """The preprocessor turns a structured observation into the flat one that the exports hold."""
        with explained(context):
            saved = SavedPreprocessor(**StateSpace(episodes, movie_vectors).preprocessor.to_state())
        names = saved.preprocessor.feature_names
        metadata = table_metadata(table_of(column=np.arange(len(names)), feature=strings(names)))
        metadata["space"] = {name: str(space) for name, space in episodes.observation_space.items()}
        return result(saved, metadata | graph.lineage({"feature": _FLAT_SOURCES}))

    @dg.asset(
        **graph.asset("rllib_transitions", group="trainers", inputs=_INPUTS, resources=["ray"]),
        kinds={"ray", "parquet"},
    )
    def rllib_transitions(
        context: dg.AssetExecutionContext,
        config: RllibConfig,
        episodes: EpisodeDataset,
        movie_vectors: MovieVectors,
    ) -> dg.MaterializeResult[Export]:
        """This export is for RLlib: Parquet with a row for each step, or SampleBatch JSON."""
        from movielens_assets.exports.build import build_export

        ray: RayResource = graph.resource(context, "ray")
        # Ray's workers get the options, and must not need Dagster to read them.
        options = ExportOptions(**config.model_dump(exclude={"format"}))
        with explained(context):
            space = StateSpace(episodes, movie_vectors)
            manifest = build_export(config.format, space, options, lambda: ray.start(episodes.store))
        metadata = _export_metadata(manifest, _rllib_columns(config, episodes), graph)
        return result(Export(episodes.store, manifest), metadata)

    @dg.asset(
        **graph.asset("minari_dataset", group="trainers", inputs=_INPUTS),
        kinds={"hdf5"},
        output_required=False,
    )
    def minari_dataset(
        context: dg.AssetExecutionContext,
        config: MinariConfig,
        episodes: EpisodeDataset,
        movie_vectors: MovieVectors,
    ) -> Iterator[dg.MaterializeResult[Export]]:
        """This export is a Minari dataset, with structured observations."""
        from movielens_assets.exports.build import build_export

        with explained(context):
            space = StateSpace(episodes, movie_vectors)
            try:
                manifest = build_export("minari", space, ExportOptions(**config.model_dump()))
            except MissingExtraError as reason:
                skip_unless_asked_for(context, reason)
                return
        place = "the path" if episodes.store.folder else "the path of a local copy"
        call = f"minari.load_dataset({manifest.dataset_id!r})"
        metadata = _export_metadata(manifest, _minari_columns(config), graph)
        metadata["dataset_id"] = manifest.dataset_id
        metadata["load_with"] = f"{call}, with MINARI_DATASETS_PATH set to {place}"
        yield result(Export(episodes.store, manifest), metadata)

    return [movie_vectors, obs_preprocessor, rllib_transitions, minari_dataset]


def _rllib_columns(config: RllibConfig, episodes: EpisodeDataset) -> _Columns:
    columns = {
        "eps_id": ("int64", ["episodes.episode_id"]),
        "t": ("int64", ["episodes.timestamps"]),
        "actions": ("int64", ["episodes.actions"]),
        "rewards": ("float", ["episodes.rewards"]),
        "terminateds": ("bool", ["episodes.terminated"]),
        "truncateds": ("bool", ["episodes.terminated"]),
        "timestamps": ("int64", ["episodes.timestamps"]),
        "nanoseconds": ("int32", ["episodes.nanoseconds"]),
    }
    if episodes.has_propensities:
        columns["action_prob"] = ("double", ["episodes.propensities"])
        columns["action_logp"] = ("double", ["episodes.propensities"])
    if config.format == "rllib":
        columns["returns_to_go"] = ("float", ["episodes.rewards"])
    if config.action_mask:
        columns["action_mask"] = columns["new_action_mask"] = ("list<bool>", ["episodes.actions"])
    observation = ("list<float>", ["episodes.obs"] if config.stored_obs else _FLAT_SOURCES)
    return columns | {"obs": observation, "new_obs": observation}


def _minari_columns(config: MinariConfig) -> _Columns:
    return {
        "observations": ("Box", ["episodes.obs"]) if config.stored_obs else ("Dict", OBSERVATION_SOURCES),
        "actions": ("int64", ["episodes.actions"]),
        "rewards": ("float", ["episodes.rewards"]),
        "terminations": ("bool", ["episodes.terminated"]),
        "truncations": ("bool", ["episodes.terminated"]),
    }


def _export_metadata(manifest: ExportManifest, columns: _Columns, graph: Graph) -> dict[str, Any]:
    files = [{"file": manifest.place_of(file), "stored bytes": file.size} for file in manifest.files]
    schema = dg.TableSchema([dg.TableColumn(name, kind) for name, (kind, _) in columns.items()])
    return {
        "dagster/row_count": manifest.steps,
        "dagster/column_schema": schema,
        "preview": preview(files[:PREVIEW_ROWS]),
        "format": manifest.format,
        "episodes": manifest.episodes,
        "action_count": manifest.action_count,
        "observation_width": len(manifest.feature_names),
        **graph.lineage({name: sources for name, (_, sources) in columns.items()}),
    }
