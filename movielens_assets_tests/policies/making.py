"""The assets after `episodes`, made without Dagster."""

import pytest

from movielens_assets.episodes.holdout import build_holdout
from movielens_assets.observations.saved import SavedPreprocessor
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.scores import evaluate
from movielens_assets.policies.trained import Policies, train_policies
from movielens_assets.ratings.raw import RawRatings
from movielens_assets.store import TableArtifact


def holdout_of(dataset):
    kinds = {"raw_ratings": RawRatings, "raw_users": TableArtifact, "raw_movies": TableArtifact}
    store = dataset.store
    return build_holdout(
        dataset, *(kind.open(store, name, store.current_version(name)) for name, kind in kinds.items())
    )


def train(dataset, seeds=1, **options):
    pytest.importorskip("torch", reason="needs the rllib extra")
    saved = SavedPreprocessor.fit(dataset)
    saved.save(dataset.store, "obs_preprocessor")
    policies = train_policies(dataset, saved, holdout_of(dataset), TrainingOptions(**options), seeds)
    policies.save(dataset.store, "policies")
    return policies


def scores_of(dataset, protocol="holdout", trained_on=None):
    return evaluate(dataset, holdout_of(dataset), Policies.find(dataset, trained_on), protocol).scores
