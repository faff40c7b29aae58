"""Making an export as a version in the store, where Ray's workers can write it."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.cluster import run_tasks
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.exports.options import ASSET_OF_FORMAT, ExportManifest, ExportOptions
from movielens_assets.exports.rllib import parquet_part
from movielens_assets.exports.sample_batches import json_part
from movielens_assets.exports.transitions import Observer
from movielens_assets.extras import require_extra
from movielens_assets.observations.layout import action_count
from movielens_assets.progress import report
from movielens_assets.store import Manifest, Store, StoredFile, version_of

RAY_FROM_STEPS = 1_000_000  # below this, Ray takes longer to start than it saves
_LABEL = "Exporting episodes"
_Writer = Callable[[pa.Table, Observer, ExportOptions], pa.Buffer]
_WRITERS: dict[str, tuple[_Writer, str]] = {
    "rllib": (parquet_part, "parquet"),
    "sample-batches": (json_part, "json.zst"),
}


@dataclass(frozen=True)
class _Job:
    store: Store
    kind: str
    version: str
    observer: Observer
    options: ExportOptions


def build_export(
    kind: str, episodes: StoredEpisodes, options: ExportOptions, start_ray: Callable[[], None]
) -> ExportManifest:
    """Commit the export, unless a sound copy exists. Each file's name is its place in a user's folder."""
    store, asset = episodes.store, ASSET_OF_FORMAT[kind]
    version = version_of(asset, kind, episodes.version, episodes.as_of, asdict(options))
    if manifest := store.find(asset, version, ExportManifest):
        return manifest
    job = _Job(store, kind, version, Observer.of(episodes, options), options)
    manifest = _described(episodes, job)
    if manifest.dataset_id:
        files = _minari_files(job, episodes, manifest.dataset_id)
    else:
        files = _part_files(job, episodes, start_ray)
    # Readers that are given the export's folder pass over one whose name starts like this.
    hidden = ".about" if kind == "minari" else "_about"
    notes = {
        "export.json": manifest.model_dump_json(
            indent=1, exclude=set(Manifest.model_fields), exclude_none=True
        ),
        "preprocessor.json": job.observer.preprocessor.to_json(),
    }
    files += [_put(job, f"{hidden}/{name}", text.encode()) for name, text in notes.items()]
    return store.commit(manifest.model_copy(update={"files": tuple(files)}))


def _described(episodes: StoredEpisodes, job: _Job) -> ExportManifest:
    features = job.observer.preprocessor.feature_names
    name = f"{'synthetic' if episodes.synthetic else 'movielens'}-{episodes.as_of}-v0"
    return ExportManifest(
        asset=ASSET_OF_FORMAT[job.kind],
        version=job.version,
        format=job.kind,
        as_of=episodes.as_of,
        synthetic=episodes.synthetic,
        episodes_version=episodes.version,
        encoders=episodes.encoders.versions,
        episodes=len(episodes),
        steps=episodes.steps,
        action_count=action_count(episodes),
        feature_names=episodes.observation_names if job.options.stored_obs else features,
        gamma=job.options.gamma if job.kind == "rllib" else None,
        dataset_id=name if job.kind == "minari" else None,
    )


def _put(job: _Job, name: str, data: bytes | pa.Buffer) -> StoredFile:
    asset = ASSET_OF_FORMAT[job.kind]
    return job.store.put_file(asset, job.version, name, data)


def _part_files(job: _Job, episodes: StoredEpisodes, start_ray: Callable[[], None]) -> list[StoredFile]:
    items = list(enumerate(episodes.manifest.files))
    if episodes.steps >= RAY_FROM_STEPS:
        start_ray()
        return run_tasks(_LABEL, _write_part, job, items)
    files = []
    for done, item in enumerate(items):
        report(_LABEL, done, len(items))
        files.append(_write_part(job, item))
    report(_LABEL, len(items), len(items))
    return files


def _write_part(job: _Job, item: tuple[int, StoredFile]) -> StoredFile:
    number, file = item
    write, suffix = _WRITERS[job.kind]
    table = pq.ParquetFile(pa.BufferReader(job.store.read_file(file))).read()
    return _put(job, f"part-{number:05}.{suffix}", write(table, job.observer, job.options))


def _minari_files(job: _Job, episodes: StoredEpisodes, dataset_id: str) -> list[StoredFile]:
    require_extra("minari")
    from movielens_assets.exports.minari import write_minari

    files = []
    with tempfile.TemporaryDirectory() as scratch:
        write_minari(episodes, job.observer, Path(scratch), dataset_id)
        for path in sorted(Path(scratch).iterdir()):
            with pa.memory_map(str(path)) as content:
                files.append(_put(job, f"{dataset_id}/data/{path.name}", content.read_buffer()))
    return files
