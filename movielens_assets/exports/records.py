"""Describes an export that a store holds."""

from movielens_assets.common.errors import MovieLensError
from movielens_assets.store import Committed, Manifest, StoredFile

ASSET_OF_FORMAT = {
    "rllib": "rllib_transitions",
    "sample-batches": "rllib_transitions",
    "minari": "minari_dataset",
}
FOLDER = "export"  # The files lie in this folder of a version, so that a trainer doesn't meet its manifest.


class ExportError(MovieLensError):
    """An export can't be made as asked, or can't go where asked."""


class ExportManifest(Manifest):
    """This is the stored record of an export. Its own fields are also written beside the data.

    Attributes:
        holdout: Which ratings the export has, in words, if they are the snapshot's holdout.
        encoders: The version of each encoder.
        gamma: The discount of `returns_to_go`, in the rllib format.
        dataset_id: The name under which Minari loads it, in the minari format.
    """

    format: str
    as_of: str
    synthetic: bool
    episodes_version: str
    holdout: str | None = None
    same_time: str = "visible"
    encoders: dict[str, str]
    episodes: int
    steps: int
    action_count: int
    feature_names: list[str]
    gamma: float | None = None
    dataset_id: str | None = None

    def place_of(self, file: StoredFile) -> str:
        """Return a file's path within the export's folder."""
        return file.name.removeprefix(f"{FOLDER}/")


class Export(Committed[ExportManifest]):
    """This is an export in the store, as the value of its asset."""

    kind = ExportManifest

    @property
    def folder(self) -> str:
        """Return the folder that a trainer is given."""
        return f"{self.store.version_url(self.manifest.asset, self.version)}/{FOLDER}"
