"""Reading published episodes, without Dagster or Ray."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import Array, lists_of, table_of, to_arrow, to_numpy
from movielens_assets.common.errors import StoreError
from movielens_assets.common.ids import Id, id_keys
from movielens_assets.common.periods import describe_periods, parse_period
from movielens_assets.common.sorting import find_sorted
from movielens_assets.common.threads import map_in_threads
from movielens_assets.config.recipe import Recipe
from movielens_assets.encoders import Encoders
from movielens_assets.episodes.records import ASSET, EpisodesManifest, EpisodesPointer
from movielens_assets.episodes.schema import Episode, episode_schema, read_parquet, step_table
from movielens_assets.store import Store, StoredFile, TableArtifact
from movielens_assets.store.s3 import S3Files

if TYPE_CHECKING:
    import pandas as pd
    import ray.data

_DECODED_BYTES = 1 << 30


def find_episodes(store: Store, as_of: str | None = None, version: str | None = None) -> EpisodesPointer:
    """The newest snapshot's current version, unless a month or a version (or its start) is given."""
    months = store.partitions(ASSET)
    if not months and version is None:
        raise StoreError(f"{store.url} has no episodes yet. Build them with `movielens-assets build SOURCE`.")
    if version is None and as_of is not None and parse_period(as_of) not in months:
        raise StoreError(
            f"{store.url} has no snapshot {as_of} (it has {describe_periods(months)}). "
            f"Build it with --as-of {as_of}."
        )
    if version is None:
        return store.require(ASSET, as_of or months[-1], EpisodesPointer)
    matches = [
        pointer
        for pointer in store.history(ASSET, EpisodesPointer, as_of or "")
        if pointer.version.startswith(version)
    ]
    for key, error in () if matches else store.damage(ASSET).items():
        if f"/{version}" in key:
            raise error
    if len({pointer.version for pointer in matches}) != 1:
        raise StoreError(
            f"{store.url} has {'more than one' if matches else 'no'} version {version!r}"
            f"{f' of {as_of}' if as_of else ''}. `movielens-assets list` shows its versions."
        )
    return matches[0]


class EpisodeReader:
    """One published version. Episodes come in order of user id, then time, a file at a time."""

    first_time = 0  # its users' earlier steps are only history. A holdout has such.
    is_holdout = False
    until: str | None = None
    advice: str

    def __init__(self, store: Store, pointer: EpisodesPointer) -> None:
        self.store = store
        self.pointer = pointer
        self.manifest = store.manifest(ASSET, pointer.version, EpisodesManifest)
        self.version: str = pointer.version
        self.as_of: str = pointer.partition
        self.steps: int = self.manifest.steps
        self.allows_repeats: bool = self.manifest.allows_repeats
        self.has_propensities: bool = self.manifest.has_propensities
        self.observation_names: list[str] = self.manifest.observation_names
        self._decoded: dict[int, pa.Table] = {}

    def __repr__(self) -> str:
        return (
            f"<{len(self):,} {'synthetic ' if self.synthetic else ''}episodes, {self.steps:,} steps, "
            f"as of {self.as_of}, version {self.version}>"
        )

    def __len__(self) -> int:
        return self.manifest.episodes

    def __iter__(self) -> Iterator[Episode]:
        for table in self.tables():
            yield from split_episodes(table)

    def __getitem__(self, index: int) -> Episode:
        """The episode at that place in the order of iteration. The last few files stay decoded."""
        position = range(len(self))[index]
        number = int(np.searchsorted(self._file_ends, position, side="right"))
        if number not in self._decoded:
            self._decoded[number] = self.read_table(self.manifest.files[number])
            while (
                len(self._decoded) > 1
                and sum(table.nbytes for table in self._decoded.values()) > _DECODED_BYTES
            ):
                del self._decoded[next(iter(self._decoded))]
        table = self._decoded[number]
        return next(split_episodes(table.slice(position - self._file_ends[number] + len(table), 1)))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_decoded": {}}  # a DataLoader sends the dataset to each of its workers

    @cached_property
    def _file_ends(self) -> Array:
        return np.cumsum([len(table) for table in self.tables(["terminated"])])

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each step: its episode, `t`, its own columns, and the stored state before it."""
        frames = [step_table(table, self.observation_names) for table in self.tables()]
        frame: pd.DataFrame = pa.concat_tables(frames).to_pandas()
        return frame

    @property
    def snapshot(self) -> "EpisodeReader":
        """The episodes that the encoders were fitted for: these, unless they are a holdout."""
        return self

    @property
    def span(self) -> str:
        """Which ratings these are, in words."""
        return f"as of {self.as_of}"

    @property
    def files(self) -> list[str]:
        return [self.store.file_url(file) for file in self.manifest.files]

    @property
    def folder(self) -> str:
        return self.files[0].rpartition("/")[0]

    @property
    def synthetic(self) -> bool:
        return self.store.info().synthetic

    @property
    def schema(self) -> pa.Schema:
        """The columns of `tables`."""
        text_users, text_movies = (
            isinstance(self.manifest.first_user, str),
            self.encoders.movie_encoder.has_text_ids,
        )
        return episode_schema(text_users, text_movies, self.has_propensities)

    @cached_property
    def recipe(self) -> Recipe:
        return self.pointer.built_with()

    @cached_property
    def encoders(self) -> Encoders:
        return Encoders.open(self.store, self.manifest.uses)

    @cached_property
    def listed_users(self) -> pa.Table:
        """The source's users file, which may have no rows."""
        return TableArtifact.open(self.store, "raw_users", self.pointer.uses["raw_users"]).table

    @cached_property
    def listed_movies(self) -> pa.Table:
        return TableArtifact.open(self.store, "raw_movies", self.pointer.uses["raw_movies"]).table

    @cached_property
    def movies(self) -> "pd.DataFrame":
        """The whole catalogue: `movie_id`, `title`, `genres`, and `action`, which is 0 if unrated."""
        import pandas as pd

        listed = self.listed_movies
        encoder = self.encoders.movie_encoder
        keys, ids = encoder.catalogue_ids(listed)
        rows, is_listed = find_sorted(id_keys(listed["movie_id"]), keys)
        described = listed.take(to_arrow(rows[is_listed]))
        titles, genres = iter(described["title"].to_pylist()), iter(described["genres"].to_pylist())
        frame = pd.DataFrame(
            {
                "movie_id": to_numpy(ids),
                "title": [next(titles) if known else "" for known in is_listed],
                "genres": [next(genres) if known else [] for known in is_listed],
                "action": encoder.encode(keys),
            }
        )
        return frame.sort_values("movie_id", ignore_index=True)

    def holdout(self, until: str | None = None) -> "EpisodeReader":
        raise NotImplementedError

    @property
    def first_user(self) -> Id:
        return self.manifest.first_user

    @property
    def movie_count(self) -> int:
        return self.manifest.movies

    @property
    def part_count(self) -> int:
        return len(self.manifest.files)

    def read_part(self, number: int, *, stored_obs: bool = True) -> pa.Table:
        return self.read_table(self.manifest.files[number], stored_obs=stored_obs)

    def read_histories(self, number: int) -> pa.Table:
        return self.read_history(self.manifest.files[number])

    def read_bytes(self, file: StoredFile) -> bytes | pa.Buffer:
        return self.store.read_file(file)

    def read_table(
        self, file: StoredFile, columns: list[str] | None = None, *, stored_obs: bool = True
    ) -> pa.Table:
        return read_parquet(self.read_bytes(file), columns, stored_obs=stored_obs)

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """An Arrow table for each file. The next are decoded while the caller works on this one."""
        return map_in_threads(lambda file: self.read_table(file, columns), self.manifest.files)

    def read_history(self, file: StoredFile) -> pa.Table:
        """The whole histories of a file's users, without `obs`: what their states are cut from."""
        return self.read_table(file, stored_obs=False)

    def history_tables(self) -> Iterator[pa.Table]:
        return map_in_threads(self.read_history, self.manifest.files)

    def whole_episode(self, episode: Episode) -> pa.Table:
        """The episode as one row of `read_history`."""
        given = {name: np.asarray(value) for name, value in vars(episode).items() if value is not None}
        lengths = np.array([len(episode)])
        return table_of(
            **{
                name: lists_of(value, lengths) if value.ndim else pa.array([value.item()])
                for name, value in given.items()
                if name != "obs"
            }
        )

    def of_user(self, user_id: Id) -> list[Episode]:
        return list(split_episodes(self.table_of_user(user_id)))

    def table_of_user(self, user_id: Id) -> pa.Table:
        key = id_keys(str(user_id))
        for file in self.manifest.files:
            if id_keys(file.first_user) <= key <= id_keys(file.last_user):
                table = self.read_table(file)
                if (is_user := id_keys(table["user_id"]) == key).any():
                    return table.filter(to_arrow(is_user))
        hint = f" One that has is {self.manifest.first_user}." if self.manifest.files else ""
        if hint and isinstance(self.manifest.first_user, int):
            hint = f" Its user ids lie between {self.manifest.first_user} and {self.manifest.last_user}."
        raise StoreError(f"User {user_id} has no episode {self.span}.{hint}")

    def to_ray(self, **read_options: Any) -> "ray.data.Dataset":
        """A lazy read, a row for each episode. Starts a quiet embedded Ray if none is running."""
        from movielens_assets.cluster import ensure_ray_data

        urls = self.files
        self.store.verify(self.manifest)  # Ray's reader knows nothing of the checksums
        ensure_ray_data(self.store)
        import ray.data

        files = self.store.files
        if isinstance(files, S3Files):
            paths = [url.removeprefix("s3://") for url in urls]
            return ray.data.read_parquet(paths, filesystem=files.arrow_filesystem(), **read_options)
        # Its filter on extensions would cut a path at a question mark.
        read_options.setdefault("file_extensions", None)
        return ray.data.read_parquet(urls, **read_options)


def split_episodes(table: pa.Table) -> Iterator[Episode]:
    """Episodes whose arrays are read-only views of the table."""
    for batch in table.to_batches():
        lengths = to_numpy(batch["actions"].value_lengths())
        names = [each.name for each in batch.schema if pa.types.is_list(each.type) and each.name != "obs"]
        steps = {name: to_numpy(batch[name].flatten()) for name in names if name in Episode.__annotations__}
        obs = to_numpy(batch["obs"].flatten().flatten()).reshape(lengths.sum() + len(lengths), -1)
        scalars = (to_numpy(batch[name]) for name in ("episode_id", "user_id", "terminated"))
        start = 0
        for row, (length, episode_id, user_id, terminated) in enumerate(
            zip(lengths.tolist(), *scalars, strict=True)
        ):
            stop = start + length
            states = obs[start + row : stop + row + 1]
            own = {name: column[start:stop] for name, column in steps.items()}
            yield Episode(episode_id, user_id, states, terminated=terminated, **own)
            start = stop
