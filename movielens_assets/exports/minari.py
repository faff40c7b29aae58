"""A Minari dataset in HDF5."""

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
from movielens_assets.exports.transitions import Observer, Transitions
from movielens_assets.simulator.env import env_spec

_COLUMNS = {
    "actions": "actions",
    "rewards": "rewards",
    "terminations": "terminateds",
    "truncations": "truncateds",
}
_UNDATED, _WITH_PARENTS = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5p.create(h5py.h5p.LINK_CREATE)
_UNDATED.set_obj_track_times(False)  # so that the same episodes give the same bytes
_WITH_PARENTS.set_create_intermediate_group(True)


class _PatientFile(io.FileIO):
    """Keeps a failed write to itself until `check`, because HDF5 crashes the process once one has failed."""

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


def write_minari(observer: Observer, folder: Path, dataset_id: str) -> None:
    """Minari writes the metadata. Its writer of episodes makes every array resizable, which is slower."""
    episodes, observations = observer.episodes, observer.preprocessor.input_space
    actions: spaces.Space[Any] = spaces.Discrete(observer.space.action_count)
    layout = observer.layout if observer.space.chooses_movies else None  # what the simulator can observe
    spec = layout and env_spec(episodes, zipcode="zipcode" in layout.code_counts)
    storage = MinariStorage.new(folder, observations, actions, spec, data_format="hdf5", jpeg_encoding=False)
    written = 0
    with _PatientFile(folder / "main_data.hdf5", "w+") as raw:
        with h5py.File(raw, "w", track_order=True) as file:
            for run in observer.read_all():
                _write_episodes(file, raw, run, written)
                written += len(run.lengths)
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


def _put(group: Any, name: str, values: Array) -> None:
    """`group[name] = values`, in a third of the time."""
    kind, shape = _stored_type(values.dtype), h5py.h5s.create_simple(values.shape)
    dataset = h5py.h5d.create(group.id, name.encode(), kind, shape, dcpl=_UNDATED, lcpl=_WITH_PARENTS)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(values), kind)


@cache
def _stored_type(kind: np.dtype[Any]) -> Any:
    return h5py.h5t.py_create(kind, logical=True)


def _write_episodes(file: Any, raw: _PatientFile, run: Transitions, first_id: int) -> None:
    is_dict = isinstance(run.states, dict)
    states = (
        {f"observations/{name}": values for name, values in run.states.items()}
        if is_dict
        else {"observations": run.states}
    )
    columns, edges = run.columns(), np.append(0, np.cumsum(run.lengths)).tolist()
    episode_ids, user_ids = to_numpy(run.episodes["episode_id"]), to_numpy(run.episodes["user_id"])
    for row, (start, stop) in enumerate(pairwise(edges)):
        group = file.create_group(f"episode_{first_id + row}")
        group.attrs.update(
            id=first_id + row, total_steps=stop - start, episode_id=episode_ids[row], user_id=user_ids[row]
        )
        for name, values in states.items():
            _put(group, name, values[start + row : stop + row + 1])
        for name, column in _COLUMNS.items():
            _put(group, name, columns[column][start:stop])
        if "action_prob" in columns:  # infos have T+1 entries, of which the first is the reset's
            _put(group, "infos/action_prob", np.append(np.nan, columns["action_prob"][start:stop]))
        raw.check()
