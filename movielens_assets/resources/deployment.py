"""The source and store that a code location serves."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from movielens_assets.errors import StoreError
from movielens_assets.resources.scope import Scope, default_store
from movielens_assets.settings import Settings
from movielens_assets.sources import known_first_month, source_location
from movielens_assets.store import Store
from movielens_assets.store.choice import DEFAULT_PARENT, stores_in

_FIRST_MOVIELENS_MONTH = "1995-01"


@dataclass(frozen=True)
class Deployment:
    store: Store
    source: str | None = None
    recipe_file: Path | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """With no settings: the only store in the default folder, or else the demo."""
        settings = Settings()
        source = source_location(settings.source) if settings.source else None
        if settings.store:
            return cls(Store(settings.store), source, settings.recipe)
        if source is None and len(stores := stores_in(DEFAULT_PARENT)) == 1:
            return cls(Store(stores[0]), None, settings.recipe)
        return cls(default_store(source or "demo"), source or "demo", settings.recipe)

    def scope(self) -> Scope:
        return Scope(self.store, self.source, recipe_file=self.recipe_file)

    def describe(self) -> tuple[str | None, str]:
        """The source, and the first month to offer as a partition. Reads no ratings."""
        info: dict[str, Any] = {}
        with suppress(StoreError):  # a run will say what is wrong, which beats a UI that doesn't load
            info = vars(self.store.info())
        source = self.source or info.get("source")
        return source, info.get("first_month") or (
            source and known_first_month(source)
        ) or _FIRST_MOVIELENS_MONTH
