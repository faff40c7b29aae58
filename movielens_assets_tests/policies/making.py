"""The assets after `episodes`, made without Dagster."""

import pytest

from movielens_assets import evaluate
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.trained import train_policies
from movielens_assets.store import Pointer
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, write_log

FEBRUARY = JANUARY_2001 + 31 * DAY
# Every user rates movies 1 to 4 in order: 1 star, then 5 stars three times.
CHAIN = [(user, m, 1 if m == 1 else 5, JANUARY_2001 + 10 + m) for user in range(1, 9) for m in range(1, 5)]


def small(tmp_path, ratings, month=None, store="store", **keys):
    return build_plain(tmp_path / store, write_log(tmp_path / "log", ratings), month, **keys)


def train(dataset, seeds=1, name=None, **options):
    pytest.importorskip("torch", reason="needs the rllib extra")
    policies = train_policies(dataset, dataset.holdout(), TrainingOptions.of(**options), seeds, name)
    policies.save(dataset.store, "policies")
    store = dataset.store
    store.publish(
        Pointer(asset="policies", partition=dataset.as_of, version=policies.version)
    )  # as the graph does
    return policies


def scores_of(dataset, protocol="holdout", trained_on=None):
    return evaluate(dataset, protocol=protocol, trained_on=trained_on).scores
