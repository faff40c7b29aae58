"""Making an export as a version in the store, where Ray's workers can write it."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from movielens_assets.cluster import run_tasks
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.exports.options import ASSET_OF_FORMAT, ExportOptions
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
    episodes_version: str
    observer: Observer
    options: ExportOptions


def build_export(
    kind: str, episodes: StoredEpisodes, options: ExportOptions, start_ray: Callable[[], None]
) -> Manifest:
    """Commit the export, unless a sound copy exists. Each file's `path` is its place in a user's folder."""
    store, asset = episodes.store, ASSET_OF_FORMAT[kind]
    version = version_of(asset, kind, episodes.version, episodes.as_of, asdict(options))
    if manifest := store.find(asset, version):
        return manifest
    job = _Job(store, kind, version, episodes.version, Observer.of(episodes, options), options)
    details = _details(episodes, job)
    if kind == "minari":
        details["dataset_id"] = f"{'synthetic' if episodes.synthetic else 'movielens'}-{episodes.as_of}-v0"
        files = _minari_files(job, episodes, details["dataset_id"])
    else:
        files = _part_files(job, episodes, start_ray)
    # Readers that are given the export's folder pass over one whose name starts like this.
    hidden = ".about" if kind == "minari" else "_about"
    notes = {
        "export.json": json.dumps(details, indent=1),
        "preprocessor.json": job.observer.preprocessor.to_json(),
    }
    files += [_put(job, f"{hidden}/{name}", text.encode()) for name, text in notes.items()]
    return store.commit(Manifest(asset, version, tuple(files), details))


def _details(episodes: StoredEpisodes, job: _Job) -> dict[str, Any]:
    features = job.observer.preprocessor.feature_names
    return {
        "format": job.kind,
        "as_of": episodes.as_of,
        "synthetic": episodes.synthetic,
        "episodes_version": episodes.version,
        "encoders": episodes.encoders.versions,
        "episodes": len(episodes),
        "steps": episodes.steps,
        "action_count": action_count(episodes),
        "feature_names": episodes.observation_names if job.options.stored_obs else features,
        **({"gamma": job.options.gamma} if job.kind == "rllib" else {}),
    }


def _put(job: _Job, name: str, data: bytes | pa.Buffer) -> StoredFile:
    asset = ASSET_OF_FORMAT[job.kind]
    return job.store.put_file(asset, job.version, name, data, path=name.removesuffix(".zst"))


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
    table = pq.ParquetFile(
        pa.BufferReader(job.store.read_file("episodes", job.episodes_version, file))
    ).read()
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
