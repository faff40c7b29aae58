"""The preprocessor, and the episodes in trainers' formats. Heavy libraries load only when an asset runs."""

from typing import Any, Literal

import dagster as dg
import numpy as np

from movielens_assets.common.arrays import rows_as_lists, strings, table_of
from movielens_assets.common.extras import MissingExtraError
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.defs.declare import Made, asset
from movielens_assets.defs.metadata import PREVIEW_ROWS, lineage, preview, table_metadata
from movielens_assets.defs.resources import RayResource
from movielens_assets.defs.skipping import skipped_in_a_whole_run
from movielens_assets.encoders.vectors import MovieVectors
from movielens_assets.exports.options import Export, ExportManifest, ExportOptions
from movielens_assets.observations.saved import SavedPreprocessor

OBSERVATION_SOURCES = ["episodes.obs", "episodes.actions", "episodes.rewards"]
_FLAT_SOURCES = [*OBSERVATION_SOURCES, "movie_vectors.vector"]


class ObservationConfig(dg.Config):
    stored_obs: bool = False
    zipcode: bool = False


class RllibConfig(ObservationConfig):
    format: Literal["rllib", "sample-batches"] = "rllib"
    gamma: float = ExportOptions.gamma


@asset("trainers")
def movie_vectors(episodes: EpisodeDataset) -> Made[MovieVectors]:
    """A vector for each movie, from the movies that the snapshot's users rated just before and after it."""
    fit = episodes.state_space.movie_vectors
    table = table_of(action=np.arange(len(fit.components)), vector=rows_as_lists(fit.components))
    shown = table_metadata(table.slice(1), len(table)) | {
        "without_vector": int((~fit.components[1:].any(axis=1)).sum())
    }
    return Made(fit, shown | lineage({"vector": ["episodes.actions"]}))


# The vectors are no input: the episodes find their own, which can't be an older snapshot version's.
@asset("trainers", deps=["movie_vectors"])
def obs_preprocessor(episodes: EpisodeDataset) -> Made[SavedPreprocessor]:
    """How a structured observation becomes the flat one that the exports hold and `batch.flat` gives."""
    saved = SavedPreprocessor(**episodes.preprocessor.to_state())
    names = saved.preprocessor.feature_names
    features = table_of(column=np.arange(len(names)), feature=strings(names))
    parts = {name: str(space) for name, space in episodes.observation_space.items()}
    return Made(saved, table_metadata(features) | {"space": parts} | lineage({"feature": _FLAT_SOURCES}))


@asset("trainers", kinds={"ray", "parquet"}, deps=["movie_vectors"])
def rllib_transitions(config: RllibConfig, ray: RayResource, episodes: EpisodeDataset) -> Made[Export]:
    """The episodes for RLlib: per-step Parquet or, with the format `sample-batches`, SampleBatch JSON."""
    from movielens_assets.exports.build import build_export

    options = ExportOptions(config.stored_obs, config.zipcode, config.gamma)
    manifest = build_export(config.format, episodes.state_space, options, lambda: ray.start(episodes.store))
    observation = _FLAT_SOURCES[: 1 if config.stored_obs else None]
    columns = {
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
    return Made(Export(episodes.store, manifest), _export_metadata(manifest, columns))


@asset("trainers", kinds={"hdf5"}, deps=["movie_vectors"], output_required=False)
def minari_dataset(
    context: dg.AssetExecutionContext, config: ObservationConfig, episodes: EpisodeDataset
) -> Made[Export]:
    """The episodes as a Minari dataset, with structured observations."""
    from movielens_assets.exports.build import build_export

    columns = {
        "observations": ("Box", ["episodes.obs"]) if config.stored_obs else ("Dict", OBSERVATION_SOURCES),
        "actions": ("int64", ["episodes.actions"]),
        "rewards": ("float", ["episodes.rewards"]),
        "terminations": ("bool", ["episodes.terminated"]),
        "truncations": ("bool", ["episodes.terminated"]),
    }
    with skipped_in_a_whole_run(context, MissingExtraError):
        options = ExportOptions(config.stored_obs, config.zipcode)
        manifest = build_export("minari", episodes.state_space, options)
        load = f"minari.load_dataset({manifest.dataset_id!r}), with MINARI_DATASETS_PATH set to the path"
        shown = {
            "dataset_id": manifest.dataset_id,
            "load_with": load + ("" if episodes.store.folder else " of a local copy"),
        }
        return Made(Export(episodes.store, manifest), _export_metadata(manifest, columns) | shown)


def _export_metadata(manifest: ExportManifest, columns: dict[str, tuple[str, list[str]]]) -> dict[str, Any]:
    files = [{"file": manifest.place_of(file), "stored bytes": file.size} for file in manifest.files]
    return {
        "dagster/row_count": manifest.steps,
        "dagster/column_schema": dg.TableSchema(
            [dg.TableColumn(name, kind) for name, (kind, _) in columns.items()]
        ),
        "preview": preview(files[:PREVIEW_ROWS]),
        **{name: getattr(manifest, name) for name in ("format", "episodes", "action_count")},
        "observation_width": len(manifest.feature_names),
        **lineage({name: sources for name, (_, sources) in columns.items()}),
    }


ASSETS = [movie_vectors, obs_preprocessor, rllib_transitions, minari_dataset]
