"""Fits the scale of each number feature on a snapshot's steps."""

from weakref import WeakKeyDictionary

import numpy as np

from movielens_assets.common.arrays import Array, list_lengths, spans, to_numpy
from movielens_assets.common.ids import mix
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.step_features import StepFeatures
from movielens_assets.observations.number_scale import NumberScale
from movielens_assets.ratings.bucket import Coded

_SAMPLED_STEPS = 1_000_000
_fitted: WeakKeyDictionary[EpisodeReader, dict[str, NumberScale]] = WeakKeyDictionary()


def number_scales(snapshot: EpisodeReader) -> dict[str, NumberScale]:
    """Return the scale of each number feature by name. It is fitted once, on the snapshot's steps."""
    if snapshot not in _fitted:
        _fitted[snapshot] = _fit_number_scales(snapshot)
    return _fitted[snapshot]


def _fit_number_scales(snapshot: EpisodeReader) -> dict[str, NumberScale]:
    samples: dict[str, list[Array]] = {}
    features = [feature for feature in snapshot.features if feature.kind == "number"]
    if not features:
        return {}
    context = snapshot.encoders.context_encoder.features
    for table in snapshot.history_tables():
        steps = StepFeatures.of_stored(table, snapshot.user_features, snapshot.movie_features, context)
        # A step is sampled by a hash of its episode and its place, so the fit is the same for any files.
        lengths = list_lengths(table["actions"])
        episode_hashes = mix(to_numpy(table["episode_id"]).astype(np.uint64))
        places = spans(np.zeros_like(lengths), lengths).astype(np.uint64)
        hashes = mix(np.repeat(episode_hashes, lengths) + places)
        sampled = np.flatnonzero(hashes % np.uint64(snapshot.steps) < _SAMPLED_STEPS)
        for feature in features:
            values = steps.values(feature).take(sampled)
            samples.setdefault(feature.name, []).append(
                values.decode() if isinstance(values, Coded) else values
            )
    return {name: NumberScale.fit(np.concatenate(parts)) for name, parts in samples.items()}
