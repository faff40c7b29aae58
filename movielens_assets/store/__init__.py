"""Keeps versions of assets in a folder or under an s3:// prefix.

Start at `store.py`, which writes and reads versions, and then `builds.py`, which says which episodes are
current. docs/reference/formats.md gives the layout.
"""

from movielens_assets.store.artifacts import Artifact, Committed, JsonArtifact, TableArtifact
from movielens_assets.store.builds import BuildLog, BuildRecord
from movielens_assets.store.records import Manifest, Pointer, Record, StoredFile
from movielens_assets.store.store import Store
from movielens_assets.store.versions import CODE_VERSIONS, digest, table_digest, version_of

__all__ = [
    "CODE_VERSIONS",
    "Artifact",
    "BuildLog",
    "BuildRecord",
    "Committed",
    "JsonArtifact",
    "Manifest",
    "Pointer",
    "Record",
    "Store",
    "StoredFile",
    "TableArtifact",
    "digest",
    "table_digest",
    "version_of",
]
