"""What can be chosen of an export."""

from dataclasses import dataclass

from movielens_assets.common.errors import MovieLensError
from movielens_assets.store import Committed, Manifest, StoredFile

ASSET_OF_FORMAT = {
    "rllib": "rllib_transitions",
    "sample-batches": "rllib_transitions",
    "minari": "minari_dataset",
}
FOLDER = "export"  # within a version, so that its manifest is not among the trainer's files


class ExportManifest(Manifest):
    """Its own fields are also written beside the data, as `export.json`."""

    format: str
    as_of: str
    synthetic: bool
    episodes_version: str
    holdout: str | None = None  # which ratings, if they are the snapshot's holdout
    same_time: str = "visible"
    encoders: dict[str, str]
    episodes: int
    steps: int
    action_count: int
    feature_names: list[str]
    gamma: float | None = None
    dataset_id: str | None = None  # Minari's

    def place_of(self, file: StoredFile) -> str:
        return file.name.removeprefix(f"{FOLDER}/")


class Export(Committed[ExportManifest]):
    """An export in the store."""

    kind = ExportManifest

    @property
    def folder(self) -> str:
        """What its trainer is given."""
        return f"{self.store.version_url(self.manifest.asset, self.version)}/{FOLDER}"


class ExportError(MovieLensError):
    """An export can't be made as asked, or can't go where asked."""


@dataclass(frozen=True)
class ExportOptions:
    stored_obs: bool = False  # the stored `obs` rows as they are, not the structured observation
    zipcode: bool = False
    gamma: float = 0.99  # the discount of the return-to-go column

    def __post_init__(self) -> None:
        if not 0 <= self.gamma <= 1:
            raise ExportError(f"gamma must be from 0 to 1, not {self.gamma}.")
