"""The assets after `episodes`, made without Dagster."""

import pytest

from movielens_assets.episodes.holdout import build_holdout
from movielens_assets.observations.saved import SavedPreprocessor
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.scores import evaluate
from movielens_assets.policies.trained import Policies, train_policies


def holdout_of(dataset):
    return build_holdout(dataset)


def train(dataset, seeds=1, **options):
    pytest.importorskip("torch", reason="needs the rllib extra")
    saved = SavedPreprocessor.fit(dataset)
    saved.save(dataset.store, "obs_preprocessor")
    policies = train_policies(dataset, saved, holdout_of(dataset), TrainingOptions(**options), seeds)
    policies.save(dataset.store, "policies")
    return policies


def scores_of(dataset, protocol="holdout", trained_on=None):
    return evaluate(dataset, holdout_of(dataset), Policies.find(dataset, trained_on), protocol).scores
