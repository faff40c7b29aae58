"""Writes a Minari dataset in HDF5."""

import io
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import minari
import numpy as np
from gymnasium import spaces
from minari.dataset.minari_storage import MinariStorage

from movielens_assets.common.arrays import Array, to_numpy
from movielens_assets.common.progress import report
from movielens_assets.exports.transitions import TransitionReader, Transitions
from movielens_assets.simulator.env import env_spec

# This maps Minari's names to RLlib's, which `Transitions.columns` has.
_COLUMNS = {
    "actions": "actions",
    "rewards": "rewards",
    "terminations": "terminateds",
    "truncations": "truncateds",
}
_UNDATED = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
_UNDATED.set_obj_track_times(False)  # Without times, the same episodes give the same bytes.
_WITH_PARENTS = h5py.h5p.create(h5py.h5p.LINK_CREATE)
_WITH_PARENTS.set_create_intermediate_group(True)


class _DeferredErrorFile(io.FileIO):
    """This file hides a failed write until `check`, because HDF5 crashes the process when one fails."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while len(rest):
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return size or 0

    def check(self) -> None:
        if self.error:
            raise self.error


def write_minari(reader: TransitionReader, folder: Path, dataset_id: str) -> None:
    """Write a dataset's `data` folder.

    Minari writes the metadata. Its own writer of episodes makes every array resizable, which is slower, so
    the episodes are written here.
    """
    episodes = reader.episodes
    observation_space = reader.preprocessor.input_space
    action_space: spaces.Space[Any] = spaces.Discrete(reader.space.action_count)
    spec = None
    if reader.layout and reader.space.chooses_movies:  # The simulator gives no other observation.
        spec = env_spec(episodes, zipcode=reader.layout.has_zipcode)
    storage = MinariStorage.new(
        folder, observation_space, action_space, spec, data_format="hdf5", jpeg_encoding=False
    )

    written = 0
    with _DeferredErrorFile(folder / "main_data.hdf5", "w+") as raw:
        with h5py.File(raw, "w", track_order=True) as file:
            for chunk in reader.read_all():
                _write_episodes(file, raw, chunk, written)
                written += len(chunk.lengths)
                report("Writing the Minari dataset", written, len(episodes))
        raw.check()

    kind = "Synthetic" if episodes.synthetic else "MovieLens"
    storage.update_metadata(
        {
            "dataset_id": dataset_id,
            "minari_version": minari.__version__,
            "total_episodes": len(episodes),
            "total_steps": episodes.steps,
            "dataset_size": storage.get_size(),
            "description": f"{kind} ratings {episodes.span}, episodes version {episodes.snapshot.version}.",
        }
    )


def _write_episodes(file: Any, raw: _DeferredErrorFile, chunk: Transitions, first_id: int) -> None:
    """Add an HDF5 group for each of the chunk's episodes, numbered from `first_id`."""
    if isinstance(chunk.states, dict):
        states = {f"observations/{name}": values for name, values in chunk.states.items()}
    else:
        states = {"observations": chunk.states}
    if chunk.masks is not None:  # The environment's infos have it under this name too.
        states["infos/action_mask"] = chunk.masks.view(np.int8)
    columns = chunk.columns()
    episode_ids = to_numpy(chunk.episodes["episode_id"])
    user_ids = to_numpy(chunk.episodes["user_id"])
    edges = np.append(0, np.cumsum(chunk.lengths)).tolist()
    for row, (start, stop) in enumerate(pairwise(edges)):
        group = file.create_group(f"episode_{first_id + row}")
        group.attrs.update(
            id=first_id + row, total_steps=stop - start, episode_id=episode_ids[row], user_id=user_ids[row]
        )
        for name, values in states.items():
            _put(group, name, values[start + row : stop + row + 1])
        for name, column in _COLUMNS.items():
            _put(group, name, columns[column][start:stop])
        if "action_prob" in columns:  # Infos have T + 1 entries, of which the first is the reset's.
            _put(group, "infos/action_prob", np.append(np.nan, columns["action_prob"][start:stop]))
        raw.check()


def _put(group: Any, name: str, values: Array) -> None:
    """Do what `group[name] = values` does, in a third of the time."""
    kind = _stored_type(values.dtype)
    shape = h5py.h5s.create_simple(values.shape)
    dataset = h5py.h5d.create(group.id, name.encode(), kind, shape, dcpl=_UNDATED, lcpl=_WITH_PARENTS)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(values), kind)


@cache
def _stored_type(kind: np.dtype[Any]) -> Any:
    return h5py.h5t.py_create(kind, logical=True)
