"""An asset's value whose files went to the store as they were made."""

from dataclasses import dataclass
from typing import Self

from movielens_assets.store.records import Manifest
from movielens_assets.store.store import Store


@dataclass(frozen=True)
class Committed:
    store: Store
    manifest: Manifest

    @property
    def version(self) -> str:
        return self.manifest.version

    def save(self, store: Store, asset: str) -> None:
        """Nothing is left to write."""

    @classmethod
    def open(cls, store: Store, asset: str, version: str) -> Self:
        return cls(store, store.manifest(asset, version))
