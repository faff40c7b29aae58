"""Making an export as a version in a store, where Ray's workers can write it and trainers can read it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from movielens_assets.cluster import run_tasks
from movielens_assets.common.extras import require_extra
from movielens_assets.common.progress import report
from movielens_assets.common.threads import map_in_threads
from movielens_assets.exports.destination import draft_beside, put_in_place
from movielens_assets.exports.options import (
    ASSET_OF_FORMAT,
    FOLDER,
    ExportError,
    ExportManifest,
    ExportOptions,
)
from movielens_assets.exports.rllib import write_parquet
from movielens_assets.exports.sample_batches import write_json
from movielens_assets.exports.transitions import Observer, Transitions
from movielens_assets.observations.state import StateSpace
from movielens_assets.store import Manifest, Store, StoredFile, version_of
from movielens_assets.store.store import version_key
from movielens_assets.store.versions import file_checksum

RAY_FROM_STEPS = 1_000_000  # below this, Ray takes longer to start than it saves
_LABEL = "Exporting episodes"
_Writer = Callable[[Iterator[Transitions], ExportOptions, Path], None]
_WRITERS: dict[str, tuple[_Writer, str]] = {
    "rllib": (write_parquet, "parquet"),
    "sample-batches": (write_json, "json"),
}


@dataclass(frozen=True)
class _Job:
    store: Store
    kind: str
    version: str
    observer: Observer
    options: ExportOptions

    def key(self, name: str) -> str:
        return version_key(ASSET_OF_FORMAT[self.kind], self.version, name)

    def draft(self) -> AbstractContextManager[Path]:
        """Where files are written: in a local store, so that they need only be renamed."""
        local = self.store.folder
        return draft_beside(
            local / self.key(FOLDER) if local else Path(tempfile.gettempdir(), "movielens-export")
        )

    def keep(self, draft: Path) -> list[StoredFile]:
        """Move a draft's files into the store, under the names that their consumer looks for."""
        files = []
        for path in sorted(path for path in draft.rglob("*") if path.is_file()):
            key = self.key(f"{FOLDER}/{path.relative_to(draft).as_posix()}")
            files.append(StoredFile(key=key, size=path.stat().st_size, checksum=file_checksum(path)))
            if self.store.folder:
                with path.open("rb") as file:
                    os.fsync(file.fileno())
                (self.store.folder / key).parent.mkdir(parents=True, exist_ok=True)
                path.replace(self.store.folder / key)
            else:
                with pa.memory_map(str(path)) as content:
                    self.store.files.write(key, content.read_buffer())
        return files


def build_export(
    kind: str,
    space: StateSpace,
    options: ExportOptions,
    start_ray: Callable[[], None] | None = None,
    store: Store | None = None,
) -> ExportManifest:
    """Commit the export, by default to its episodes' store, unless a sound copy exists."""
    if kind not in ASSET_OF_FORMAT:
        raise ExportError(f"The format must be {' or '.join(ASSET_OF_FORMAT)}, not {kind!r}.")
    episodes, asset = space.episodes, ASSET_OF_FORMAT[kind]
    place = [episodes.store.url] * (kind == "minari")  # where its environment finds the simulator
    store, version = (
        store or episodes.store,
        version_of(asset, kind, episodes.version, episodes.as_of, asdict(options), *place),
    )
    if manifest := store.find(asset, version, ExportManifest):
        return manifest
    if kind == "minari":
        require_extra("minari")
    job = _Job(store, kind, version, Observer(space, options), options)
    manifest = _described(job)
    files = [] if manifest.dataset_id else _part_files(job, start_ray)
    with job.draft() as draft:
        if manifest.dataset_id:
            from movielens_assets.exports.minari import write_minari

            (draft / manifest.dataset_id).mkdir()
            write_minari(job.observer, draft / manifest.dataset_id / "data", manifest.dataset_id)
        # Readers that are given the export's folder pass over one whose name starts like this.
        about = draft / (".about" if kind == "minari" else "_about")
        about.mkdir()
        facts = manifest.model_dump_json(indent=1, exclude=set(Manifest.model_fields), exclude_none=True)
        (about / "export.json").write_text(facts, encoding="utf-8")
        (about / "preprocessor.json").write_text(job.observer.preprocessor.to_json(), encoding="utf-8")
        files += job.keep(draft)
    return store.commit(manifest.model_copy(update={"files": tuple(files)}))


def write_export(kind: str, space: StateSpace, options: ExportOptions, folder: Path) -> ExportManifest:
    """Write the export in this process, and only to the folder."""
    with draft_beside(folder) as draft:
        manifest = build_export(kind, space, options, store=Store(draft))
        put_in_place(draft / version_key(manifest.asset, manifest.version, FOLDER), folder)
    return manifest


def _described(job: _Job) -> ExportManifest:
    space, episodes = job.observer.space, job.observer.episodes
    is_holdout = episodes.is_holdout
    name = (
        f"{'synthetic' if episodes.synthetic else 'movielens'}-{episodes.as_of}{'-holdout' * is_holdout}-v0"
    )
    preprocessor = job.observer.preprocessor
    return ExportManifest(
        asset=ASSET_OF_FORMAT[job.kind],
        version=job.version,
        uses={"movie_vectors": space.movie_vectors.version} if preprocessor.vectors else {},
        format=job.kind,
        as_of=episodes.as_of,
        synthetic=episodes.synthetic,
        episodes_version=space.snapshot.version,
        holdout=episodes.span if is_holdout else None,
        same_time=episodes.recipe.same_time,
        encoders=episodes.encoders.versions,
        episodes=len(episodes),
        steps=episodes.steps,
        action_count=space.action_count,
        feature_names=episodes.observation_names if job.options.stored_obs else preprocessor.feature_names,
        gamma=job.options.gamma if job.kind == "rllib" else None,
        dataset_id=name if job.kind == "minari" else None,
    )


def _part_files(job: _Job, start_ray: Callable[[], None] | None) -> list[StoredFile]:
    episodes = job.observer.episodes
    items = list(range(episodes.part_count))
    if start_ray and episodes.steps >= RAY_FROM_STEPS:
        start_ray()
        return run_tasks(_LABEL, _write_part, job, items, needs=["gymnasium"])
    files: list[StoredFile] = []
    report(_LABEL, 0, len(items))
    for file in map_in_threads(lambda item: _write_part(job, item), items):
        files.append(file)
        report(_LABEL, len(files), len(items))
    return files


def _write_part(job: _Job, number: int) -> StoredFile:
    write, suffix = _WRITERS[job.kind]
    with job.draft() as draft:
        write(job.observer.read(number), job.options, draft / f"part-{number:05}.{suffix}")
        return job.keep(draft)[0]
