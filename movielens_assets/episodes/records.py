"""What the store records of episodes."""

from typing import Any

from movielens_assets.common.ids import Id
from movielens_assets.config.recipe import Recipe
from movielens_assets.store import Manifest, Pointer, StoredFile

ASSET = "episodes"


class EpisodeFile(StoredFile):
    first_user: Id
    last_user: Id


class EpisodeListing(Manifest):
    """Files of episodes: a snapshot's, or its holdout's."""

    files: tuple[EpisodeFile, ...]
    episodes: int
    users: int
    steps: int
    observation_names: list[str]
    allows_repeats: bool = False
    has_propensities: bool = False

    @property
    def first_user(self) -> Id:
        return self.files[0].first_user

    @property
    def last_user(self) -> Id:
        return self.files[-1].last_user


class EpisodesManifest(EpisodeListing):
    asset: str = ASSET
    movies: int
    dropped: dict[str, int]  # ratings, by the recipe key that removed them
    rewards_out_of_range: int
    episode_lengths: list[tuple[int, int]]  # episodes, by the power of two at or below their length
    rewards: list[tuple[float, int]]  # steps, by reward to two decimals


class EpisodesPointer(Pointer):
    """It uses `raw_users` and `raw_movies`, which can change without changing the episodes."""

    asset: str = ASSET
    partition: str
    recipe: dict[str, Any]
    ratings_as_of: str  # that asset's version
    raw_ratings: str | None = None  # the version that it was cut from, which may since have been pruned
    ratings_lost: int = 0  # by the source, since the build before
    ratings_read: int
    duplicates: int
    ratings_per_month: dict[str, int]
    unknown_users: int
    unknown_movies: int

    def built_with(self) -> Recipe:
        """Format 1 had no `same_time`, and its states saw the ratings of their own time."""
        format_1: dict[str, Any] = {"same_time": "visible"}
        return Recipe(**(format_1 | self.recipe))
