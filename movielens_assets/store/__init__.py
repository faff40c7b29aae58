"""The versioned store: a folder or an s3:// prefix. docs/reference/formats.md gives its layout."""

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
