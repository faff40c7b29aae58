"""Defines what the store records of episodes, and finds a published version."""

from typing import Literal, Self

from pydantic import Field

from movielens_assets.common.errors import StoreError
from movielens_assets.common.hints import BuildSnapshot
from movielens_assets.common.ids import Id
from movielens_assets.common.periods import describe_periods, parse_period
from movielens_assets.encoders.features import Feature
from movielens_assets.ratings.credit import CreditCounts
from movielens_assets.store import BuildLog, BuildRecord, Manifest, Record, Store, StoredFile

ASSET = "episodes"
LogKind = Literal["choices", "offers"]


class EpisodeFile(StoredFile):
    """This Parquet file holds the episodes of a range of users."""

    first_user: Id
    last_user: Id


class SharedFiles(Record):
    """This says that some episodes are another version's, cut at `end`, in nanoseconds since 1970."""

    version: str
    end: int


class EpisodesManifest(Manifest):
    """This manifest describes one version of a snapshot's episodes. It uses the encoders."""

    asset: str = ASSET
    files: tuple[EpisodeFile, ...]
    episodes: int
    users: int
    movies: int
    steps: int
    observation_names: list[str]
    log_kind: LogKind = "choices"
    allows_repeats: bool = False
    has_propensities: bool = False
    has_requests: bool = False
    credit: CreditCounts | None = None  # None unless feedback is credited to offers
    # The steps are exactly those before this nanosecond. Formats 1 and 2 lack this and the next three.
    end_time: int | None = None
    features: tuple[Feature, ...] = ()
    unknown_steps: dict[str, int] = Field(default_factory=dict)  # steps without a value, by feature
    steps_before_first_row: dict[str, int] = Field(default_factory=dict)  # by dated table
    dropped: dict[str, int]  # ratings, by the recipe key that removed them
    rewards_out_of_range: int
    episode_lengths: list[tuple[int, int]]  # episodes, by the power of two at or below their length
    rewards: list[tuple[float, int]]  # steps, by reward to two decimals
    shared: SharedFiles | None = None  # in place of `files`
    is_erased: bool = False  # `forget` has left only its encoders, for a recipe that extends them

    def sharing(self, shared: SharedFiles) -> Self:
        """Return a copy that has no files of its own, and is a window on another version's files."""
        return self.model_copy(update={"files": (), "shared": shared, "shares": {ASSET: (shared.version,)}})

    def erased(self) -> Self:
        """Describe what is left of this version once its rows are gone."""
        return self.model_copy(update={"files": (), "shared": None, "shares": {}, "is_erased": True})


def pin_key(version: str) -> str:
    """Return the place of the empty file that tells scheduled runs to leave a version's own files alone."""
    return f"pins/{ASSET}/{version}"


def find_episodes(store: Store, as_of: str | None = None, version: str | None = None) -> BuildRecord:
    """Return the build record of published episodes.

    Args:
        store: The store to look in.
        as_of: The snapshot. By default it is the newest.
        version: A version, or the start of one. By default it is the snapshot's current version.
    """
    log = BuildLog(store)
    if version is not None:
        return _find_version(log, as_of, version)
    if not log.periods:
        raise StoreError(f"{store.url} has no episodes yet. Build them with `movielens-assets build SOURCE`.")
    period = log.periods[-1] if as_of is None else parse_period(as_of)
    if period not in log.current:
        raise StoreError(
            f"{store.url} has no snapshot {period} (it has {describe_periods(log.periods)}).",
            BuildSnapshot("Build it", period),
        )
    return log.read(log.current[period])


def _find_version(log: BuildLog, as_of: str | None, version: str) -> BuildRecord:
    matches = [entry for entry in log.versions(as_of) if str(entry.episodes).startswith(version)]
    if len({entry.episodes for entry in matches}) != 1:
        how_many = "more than one" if matches else "no"
        where = f" of {as_of}" if as_of else ""
        raise StoreError(
            f"{log.store.url} has {how_many} version {version!r}{where}. "
            "`movielens-assets list` shows its versions."
        )
    return log.read(matches[0])
