"""Fits the scale of each number feature on a snapshot."""

from collections import defaultdict
from weakref import WeakKeyDictionary

import numpy as np

from movielens_assets.common.arrays import Array, list_lengths, list_values, spans, to_numpy
from movielens_assets.common.ids import mix
from movielens_assets.encoders import Feature
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.step_features import StepFeatures
from movielens_assets.observations.catalogue import Catalogue
from movielens_assets.observations.number_scale import NumberScale
from movielens_assets.ratings.bucket import Coded

_SAMPLED_STEPS = 1_000_000
_fitted: WeakKeyDictionary[EpisodeReader, dict[str, NumberScale]] = WeakKeyDictionary()


def number_scales(snapshot: EpisodeReader) -> dict[str, NumberScale]:
    """Return the scale of each number feature by name, and that of `recent_rewards` if they are raw.

    The scales are fitted once for each reader.
    """
    if snapshot not in _fitted:
        _fitted[snapshot] = _fit_number_scales(snapshot)
    return _fitted[snapshot]


def _fit_number_scales(snapshot: EpisodeReader) -> dict[str, NumberScale]:
    numbers = [feature for feature in snapshot.features if feature.kind == "number"]
    values = _values_of_steps(snapshot, [feature for feature in numbers if feature.table != "movies"])
    # A network compares the movie that was chosen with those that weren't, so all their rows count.
    for feature in numbers:
        if feature.table == "movies":
            catalogue = Catalogue(snapshot.movie_features, snapshot.encoders.movie_encoder.movie_ids)
            rows, _ = catalogue.rows_with_actions()
            values[feature.name] = catalogue.table.values(feature.name)[rows]
    return {name: NumberScale.fit(each) for name, each in values.items()}


def _values_of_steps(snapshot: EpisodeReader, features: list[Feature]) -> dict[str, Array]:
    """Return these features' values, and any raw rewards, at a sample of up to about a million steps."""
    has_raw_rewards = snapshot.encoders.rating_scaler.raw
    if not features and not has_raw_rewards:
        return {}
    samples: dict[str, list[Array]] = defaultdict(list)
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
            samples[feature.name].append(values.decode() if isinstance(values, Coded) else values)
        if has_raw_rewards:
            samples["recent_rewards"].append(list_values(table["rewards"])[sampled])
    return {name: np.concatenate(parts) for name, parts in samples.items()}
