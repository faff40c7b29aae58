"""Computes versions and checksums. They hash content or inputs, never times or paths."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from movielens_assets.common.arrays import to_numpy

VERSION_LENGTH = 16

# Raise an asset's number whenever the same inputs would give it another result.
# Keep upstream assets first, because `defs/run_history.py` reports stored versions to Dagster in this order.
# `rating_runs` (the sorted runs) and `episode_counts` are stored like assets, but are not in Dagster's graph.
CODE_VERSIONS = {
    "recipe": "1",
    "raw_users": "2",
    "raw_movies": "1",
    "rating_runs": "3",
    "raw_ratings": "3",
    "ratings_as_of": "1",
    "user_encoder": "2",
    "movie_encoder": "1",
    "context_encoder": "1",
    "rating_scaler": "2",
    "encoded_users": "1",
    "encoded_movies": "1",
    "scaled_ratings": "1",
    "episodes": "1",
    "episode_counts": "1",
    "movie_vectors": "1",
    "obs_preprocessor": "2",
    "holdout_episodes": "2",
    "rllib_transitions": "2",
    "minari_dataset": "2",
    "policies": "3",
    "simulator": "3",
    "evaluation": "3",
    "training_report": "1",
    "promoted_policy": "1",
    "recommendations": "2",
}


def digest(value: object) -> str:
    """Return a short hash of anything that JSON can hold."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:VERSION_LENGTH]


def version_of(asset: str, *inputs: object) -> str:
    """Name a version of an asset by the asset's code version and these inputs."""
    return digest([asset, CODE_VERSIONS[asset], *inputs])


def checksum(data: bytes | pa.Buffer) -> str:
    """Hash a file's bytes."""
    return xxhash.xxh3_64_hexdigest(data)


def file_checksum(path: Path) -> str:
    """Compute the `checksum` of a local file without holding it in memory."""
    hashed = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            hashed.update(block)
    return hashed.hexdigest()


def table_digest(table: pa.Table) -> str:
    """Hash a table's values, whatever its chunks, padding or Arrow release."""
    return digest([[name, _column_digest(table[name].combine_chunks())] for name in table.column_names])


def _column_digest(values: pa.Array) -> list[object]:
    present = values.drop_null()
    nulls = checksum(to_numpy(values.is_null()).tobytes())
    if len(present) == 0:
        return [nulls]
    if pa.types.is_list(values.type):
        return [nulls, _column_digest(present.value_lengths()), _column_digest(present.flatten())]
    if pa.types.is_string(values.type):
        _, offsets, text = present.buffers()
        edges = np.frombuffer(offsets, np.int32)[present.offset :][: len(present) + 1]
        return [nulls, checksum(np.diff(edges).tobytes()), checksum(text[edges[0] : edges[-1]])]
    return [nulls, checksum(to_numpy(present).tobytes())]
