"""What the steps of one run share. Free of Dagster, so that the command can use it while Dagster loads."""

from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from movielens_assets.cluster import ray_session
from movielens_assets.errors import DamagedFileError, StoreError
from movielens_assets.ratings.reading import SourceReading
from movielens_assets.recipe import Recipe
from movielens_assets.sources import source_name
from movielens_assets.store import Pointer, Store
from movielens_assets.store.choice import DEFAULT_PARENT
from movielens_assets.store.leases import lease


def default_store(source: str) -> Store:
    return Store(DEFAULT_PARENT / source_name(source))


class Scope:
    """The store, one reading of the source, the pinned inputs, and Ray once something needs it."""

    def __init__(
        self,
        store: Store,
        source: str | None = None,
        *,
        recipe: Recipe | None = None,
        recipe_file: Path | None = None,
        source_moved: bool = False,
        lean_ray: bool = False,
    ) -> None:
        self.store = store
        self.pinned: dict[tuple[str, str | None], Any] = {}
        self.has_loaded_inputs = False  # from earlier runs
        self._recipe_at_start: dict[str, Any] | None = None
        self._source = source
        self._recipe = recipe
        self._recipe_file = recipe_file
        self._source_moved = source_moved
        self._lean_ray = lean_ray
        self._held = ExitStack()

    def __enter__(self) -> Self:
        with suppress(DamagedFileError):
            # This also refuses a newer format before anything is written.
            self._recipe_at_start = info.recipe if (info := self.store.find_info()) else None
        self._held.enter_context(lease(self.store))
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    @property
    def has_own_recipe(self) -> bool:
        return self._recipe is not None

    @property
    def source(self) -> str:
        source = self._source or self.store.info().source
        if source is None:
            raise StoreError(f"{self.store.url} has no source yet. Set MOVIELENS_SOURCE.")
        return source

    @cached_property
    def reading(self) -> SourceReading:
        return SourceReading(self.store, self.source, has_moved=self._source_moved)

    def recipe(self, *, prefer_recorded: bool = False) -> Recipe:
        """The one given to the command; else MOVIELENS_RECIPE's; else the store's; else the defaults."""
        if self._recipe is not None:
            return self._recipe
        recorded = info.recipe if (info := self.store.find_info()) else None
        if self._recipe_file and not (recorded and prefer_recorded):
            return Recipe.from_file(self._recipe_file)
        return Recipe(**(recorded or {}))

    def publish_episodes(self, pointer: Pointer, recipe: Recipe) -> None:
        if self._source and (held := self.store.info().source) != self._source:
            raise StoreError(f"Another build has since given {self.store.url} to the source {held}.")
        # A run that merely went on with the store's recipe must not undo one that was recorded meanwhile.
        if self.has_own_recipe or recipe.to_dict() != self._recipe_at_start:
            self.store.record(recipe=recipe.to_dict())
            self.store.publish(Pointer(asset="recipe", version=recipe.version))
        self.store.publish(pointer, keep_history=True)

    def start_ray(self) -> None:
        """Starts Ray if it isn't running, and keeps it until the scope ends."""
        self._held.enter_context(ray_session(self.store, lean=self._lean_ray))
