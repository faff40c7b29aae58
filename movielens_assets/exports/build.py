"""Makes an export as a version in a store, where Ray's workers can write it and trainers can read it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa

from movielens_assets.cluster import run_tasks
from movielens_assets.common.extras import require_extra
from movielens_assets.common.threads import in_threads
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.exports.destination import draft_beside, put_in_place
from movielens_assets.exports.options import ExportOptions
from movielens_assets.exports.records import ASSET_OF_FORMAT, FOLDER, ExportError, ExportManifest
from movielens_assets.exports.rllib import write_parquet
from movielens_assets.exports.sample_batches import write_json
from movielens_assets.exports.transitions import TransitionReader, Transitions
from movielens_assets.observations.state import StateSpace
from movielens_assets.store import Manifest, Store, StoredFile, version_of
from movielens_assets.store.store import version_key
from movielens_assets.store.versions import file_checksum

RAY_FROM_STEPS = 1_000_000  # Below this, Ray takes longer to start than it saves.
_LABEL = "Exporting episodes"

# These formats have a file for each part of the episodes. Each has a writer and a suffix.
_PartWriter = Callable[[Iterator[Transitions], ExportOptions, Path], None]
_PART_WRITERS: dict[str, tuple[_PartWriter, str]] = {
    "rllib": (write_parquet, "parquet"),
    "sample-batches": (write_json, "json"),
}


@dataclass(frozen=True)
class _ExportJob:
    """This is all that a thread or a Ray task needs to write files of one export."""

    store: Store
    kind: str
    version: str
    reader: TransitionReader
    options: ExportOptions

    def key(self, name: str) -> str:
        return version_key(ASSET_OF_FORMAT[self.kind], self.version, name)

    def draft(self) -> AbstractContextManager[Path]:
        """Make a folder to write files in. It is inside a local store, so that they need only be renamed."""
        if self.store.folder:
            return draft_beside(self.store.folder / self.key(FOLDER))
        return draft_beside(Path(tempfile.gettempdir(), "movielens-export"))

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
    """Write an export to a store and commit it, unless the store has a sound copy.

    Args:
        kind: The format: rllib, sample-batches or minari.
        space: The state space of the episodes to export.
        options: The export's options.
        start_ray: Starts Ray, which then writes a large export. Without it, threads do.
        store: Where the export goes. By default it is the episodes' store.
    """
    if kind not in ASSET_OF_FORMAT:
        raise ExportError(f"The format must be {' or '.join(ASSET_OF_FORMAT)}, not {kind!r}.")
    episodes = space.episodes
    store = store or episodes.store
    asset = ASSET_OF_FORMAT[kind]
    inputs = [kind, episodes.version, episodes.as_of, options.model_dump()]
    if kind == "minari":
        inputs.append(episodes.store.url)  # The dataset records where its environment finds the simulator.
    version = version_of(asset, *inputs)
    if stored := store.find(asset, version, ExportManifest):
        return stored

    if kind == "minari":
        require_extra("minari")
    job = _ExportJob(store, kind, version, TransitionReader(space, options), options)
    manifest = _manifest_without_files(job)
    files = _write_minari(job) if kind == "minari" else _write_parts(job, start_ray)
    files += _write_notes(job, manifest)
    return store.commit(manifest.model_copy(update={"files": tuple(files)}))


def write_export(kind: str, space: StateSpace, options: ExportOptions, folder: Path) -> ExportManifest:
    """Write an export in this process, straight to a user's folder, and leave the store as it is."""
    with draft_beside(folder) as draft:
        manifest = build_export(kind, space, options, store=Store(draft))
        put_in_place(draft / version_key(manifest.asset, manifest.version, FOLDER), folder)
    return manifest


def _manifest_without_files(job: _ExportJob) -> ExportManifest:
    space = job.reader.space
    episodes = space.episodes
    preprocessor = job.reader.preprocessor
    return ExportManifest(
        asset=ASSET_OF_FORMAT[job.kind],
        version=job.version,
        uses={"movie_vectors": space.movie_vectors.version} if preprocessor.vectors else {},
        format=job.kind,
        as_of=episodes.as_of,
        synthetic=episodes.synthetic,
        episodes_version=space.snapshot.version,
        holdout=episodes.span if episodes.is_holdout else None,
        same_time=episodes.recipe.same_time,
        encoders=episodes.encoders.versions,
        episodes=len(episodes),
        steps=episodes.steps,
        action_count=space.action_count,
        feature_names=episodes.observation_names if job.options.stored_obs else preprocessor.feature_names,
        gamma=job.options.gamma if job.kind == "rllib" else None,
        dataset_id=_minari_id(episodes) if job.kind == "minari" else None,
    )


def _minari_id(episodes: EpisodeReader) -> str:
    source = "synthetic" if episodes.synthetic else "movielens"
    suffix = "-holdout" if episodes.is_holdout else ""
    return f"{source}-{episodes.as_of}{suffix}-v0"


def _write_minari(job: _ExportJob) -> list[StoredFile]:
    from movielens_assets.exports.minari import write_minari

    dataset_id = _minari_id(job.reader.episodes)
    with job.draft() as draft:
        (draft / dataset_id).mkdir()
        write_minari(job.reader, draft / dataset_id / "data", dataset_id)
        return job.keep(draft)


def _write_parts(job: _ExportJob, start_ray: Callable[[], None] | None) -> list[StoredFile]:
    episodes = job.reader.episodes
    numbers = list(range(episodes.part_count))
    if start_ray and episodes.steps >= RAY_FROM_STEPS:
        start_ray()
        return list(chain.from_iterable(run_tasks(_LABEL, _write_part, job, numbers, needs=["gymnasium"])))
    return list(chain.from_iterable(in_threads(_LABEL, _write_part, job, numbers)))


def _write_part(job: _ExportJob, number: int) -> list[StoredFile]:
    """Write one part's file, or none if the part has no episodes."""
    chunks = job.reader.read_part(number)
    first = next(chunks, None)
    if first is None:
        return []
    write, suffix = _PART_WRITERS[job.kind]
    with job.draft() as draft:
        write(chain([first], chunks), job.options, draft / f"part-{number:05}.{suffix}")
        return job.keep(draft)


def _write_notes(job: _ExportJob, manifest: ExportManifest) -> list[StoredFile]:
    """Write what the export holds, and its preprocessor, in a folder that the format's readers pass over."""
    facts = manifest.model_dump_json(indent=1, exclude=set(Manifest.model_fields), exclude_none=True)
    with job.draft() as draft:
        about = draft / (".about" if job.kind == "minari" else "_about")
        about.mkdir()
        (about / "export.json").write_text(facts, encoding="utf-8")
        (about / "preprocessor.json").write_text(job.reader.preprocessor.to_json(), encoding="utf-8")
        return job.keep(draft)
