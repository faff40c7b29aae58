"""The versioned store: a folder or an s3:// prefix. docs/formats.md gives its layout."""

from movielens_assets.store.artifacts import Artifact, JsonArtifact, TableArtifact
from movielens_assets.store.records import Manifest, Pointer, StoredFile
from movielens_assets.store.store import Store
from movielens_assets.store.versions import CODE_VERSIONS, digest, table_digest, version_of

__all__ = [
    "CODE_VERSIONS",
    "Artifact",
    "JsonArtifact",
    "Manifest",
    "Pointer",
    "Store",
    "StoredFile",
    "TableArtifact",
    "digest",
    "table_digest",
    "version_of",
]
