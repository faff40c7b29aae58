"""Small tables that stand for large or non-tabular assets in the UI."""

from contextlib import suppress
from typing import Any

import dagster as dg
import numpy as np
import pyarrow as pa

from movielens_assets.common.arrays import strings, table_of
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.common.ids import id_column
from movielens_assets.defs.metadata import PREVIEW_ROWS, preview, table_metadata
from movielens_assets.encoders import ContextEncoder, MovieEncoder, UserEncoder
from movielens_assets.encoders.vocabulary import compare
from movielens_assets.episodes.inputs import ScaledRatings
from movielens_assets.episodes.schema import CONTEXT_PREFIX
from movielens_assets.ratings.bucket import Bucket
from movielens_assets.ratings.minimums import without
from movielens_assets.store import Store

_NEW_VALUES_SHOWN = 20


def first_ratings(bucket: Bucket) -> pa.Table:
    """Return a bucket's first few ratings as a table."""
    first = np.arange(min(PREVIEW_ROWS, len(bucket)))
    users = bucket.user_ids[np.searchsorted(bucket.starts, first, side="right") - 1]
    context = {
        name: id_column(labels.take(first).decode(), bucket.category_texts[name])
        for name, labels in bucket.categories.items()
    }
    context |= {name: numbers[first] for name, numbers in bucket.numbers.items()}
    return table_of(
        user_id=id_column(users, bucket.user_texts),
        movie_id=id_column(bucket.movies.take(first).decode(), bucket.movie_texts),
        rating=bucket.ratings.take(first).decode(),
        timestamp=bucket.timestamps[first].astype(np.int64),
        **{CONTEXT_PREFIX + name: values for name, values in context.items()},
    )


def first_scaled_ratings(scaled: ScaledRatings) -> pa.Table:
    """Return the first few ratings that become steps, with their rewards."""
    snapshot, kept = scaled.snapshot, scaled.selection
    buckets = (
        without(snapshot.read(place), kept.dropped_users, kept.dropped_movies) for place in snapshot.buckets
    )
    if credit := scaled.credit:
        buckets = (credit.apply(bucket).steps for bucket in buckets if len(bucket))
    first = first_ratings(next(filter(len, buckets)))
    rewards = table_of(reward=scaled.scaler.encode(first["rating"].to_pylist()))
    return first.append_column("reward", rewards["reward"])


def encoder_metadata(
    encoder: UserEncoder | MovieEncoder | ContextEncoder, store: Store, asset: str, period: str
) -> dict[str, Any]:
    """Describe an encoder's vocabularies, and what they have gained since the previous snapshot."""
    vocabularies = encoder.vocabularies
    rows = [
        (name, code, str(value))
        for name, values in vocabularies.items()
        for code, value in enumerate(values[:3], 1)
    ]
    table = table_of(
        vocabulary=strings([row[0] for row in rows]),
        code=np.array([row[1] for row in rows], np.int32),
        value=strings([row[2] for row in rows]),
    )
    metadata = table_metadata(table, sum(map(len, vocabularies.values()))) | {
        "preview": preview(table.to_pylist())
    }
    metadata |= {f"{name}_values": len(values) for name, values in vocabularies.items()}
    with suppress(DamagedFileError):  # another snapshot's damage is no reason to fail this one
        if earlier_period := store.partition_before(asset, period):
            earlier = type(encoder).open(store, asset, store.current_version(asset, earlier_period))
            new = {
                change.name: {"count": len(change.added), "first": change.added[:_NEW_VALUES_SHOWN]}
                for change in compare(earlier.vocabularies, vocabularies)
            }
            metadata |= {
                "previous_snapshot": earlier_period,
                "new_since_previous": dg.MetadataValue.json(new),
            }
    return metadata
