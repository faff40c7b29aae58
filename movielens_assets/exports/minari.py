"""A Minari dataset in HDF5."""

from pathlib import Path
from typing import Any

import h5py
import minari
import numpy as np
import pyarrow as pa
from gymnasium import spaces
from minari.dataset.minari_storage import MinariStorage

from movielens_assets.arrays import Array, to_numpy
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.exports.transitions import Observer, step_columns
from movielens_assets.observations.layout import action_count
from movielens_assets.observations.steps import Steps, last_of_each
from movielens_assets.progress import report


def write_minari(episodes: StoredEpisodes, observer: Observer, folder: Path, dataset_id: str) -> None:
    """Minari writes the metadata. Its writer of episodes makes every array resizable, which is slower."""
    actions: spaces.Space[Any] = spaces.Discrete(action_count(episodes))
    storage = MinariStorage.new(folder, observer.space, actions, data_format="hdf5", jpeg_encoding=False)
    written = 0
    with h5py.File(folder / "main_data.hdf5", "w", track_order=True) as file:
        for table in episodes.tables():
            for part in observer.slices(table):
                _write_episodes(file, part, observer, written)
                written += len(part)
                report("Writing the Minari dataset", written, len(episodes))
    kind = "Synthetic" if episodes.synthetic else "MovieLens"
    storage.update_metadata(
        {
            "dataset_id": dataset_id,
            "minari_version": minari.__version__,
            "total_episodes": len(episodes),
            "total_steps": episodes.steps,
            "dataset_size": storage.get_size(),
            "description": f"{kind} ratings as of {episodes.as_of}, episodes version {episodes.version}.",
        }
    )


def _write_episodes(file: Any, table: pa.Table, observer: Observer, first_id: int) -> None:
    steps = Steps.of(table)
    lasts = last_of_each(steps.episode_start)
    before = _leaves(observer.structured(steps, steps.rows))
    final = _leaves(observer.structured(steps, lasts, after=True))
    states = {name: np.insert(values, lasts + 1, final[name], axis=0) for name, values in before.items()}
    columns = step_columns(table, steps)
    names = {
        "actions": "actions",
        "rewards": "rewards",
        "terminations": "terminateds",
        "truncations": "truncateds",
    }
    episode_ids, user_ids = to_numpy(table["episode_id"]), to_numpy(table["user_id"])
    for row, last in enumerate(lasts.tolist()):
        start, stop = int(steps.episode_start[last]), last + 1
        group = file.create_group(f"episode_{first_id + row}")
        group.attrs.update(
            id=first_id + row, total_steps=stop - start, episode_id=episode_ids[row], user_id=user_ids[row]
        )
        for name, values in states.items():
            group[name] = values[start + row : stop + row + 1]
        for name, column in names.items():
            group[name] = columns[column][start:stop]


def _leaves(observations: Array | dict[str, Array]) -> dict[str, Array]:
    if isinstance(observations, dict):
        return {f"observations/{name}": values for name, values in observations.items()}
    return {"observations": observations}
