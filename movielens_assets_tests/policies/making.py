"""The assets after `episodes`, made without Dagster."""

import pytest

from movielens_assets import evaluate
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.trained import train_policies


def train(dataset, seeds=1, **options):
    pytest.importorskip("torch", reason="needs the rllib extra")
    policies = train_policies(dataset, dataset.holdout(), TrainingOptions(**options), seeds)
    policies.save(dataset.store, "policies")
    return policies


def scores_of(dataset, protocol="holdout", trained_on=None):
    return evaluate(dataset, protocol=protocol, trained_on=trained_on).scores
