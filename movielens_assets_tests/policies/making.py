"""Ways for tests to train and use policies, without Dagster or a subprocess."""

from importlib import import_module

import pytest
from click.testing import CliRunner

from movielens_assets import evaluate
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.promoting import apply_gate
from movielens_assets.policies.promotion import PinnedPolicy
from movielens_assets.policies.training import train_policies
from movielens_assets_tests.building import DAY, JANUARY_2001, build_plain, write_log

FEBRUARY = JANUARY_2001 + 31 * DAY
# Every user rates movies 1 to 4 in order: 1 star, then 5 stars three times.
CHAIN = [(user, m, 1 if m == 1 else 5, JANUARY_2001 + 10 + m) for user in range(1, 9) for m in range(1, 5)]


def small(tmp_path, ratings, as_of=None, store="store", *, movies=None, users=None, **keys):
    """Build a snapshot of these rows. Another call with the same folder changes the log and builds again."""
    return build_plain(tmp_path / store, write_log(tmp_path / "log", ratings, movies, users), as_of, **keys)


def train(dataset, seeds=1, **options):
    pytest.importorskip("torch", reason="needs the rllib extra")
    policies = train_policies(dataset, dataset.holdout(), TrainingOptions(seeds=seeds, **options))
    policies.publish()
    return policies


def train_and_gate(dataset, retraining=False, **options):
    """Do what the command `train` does, and return the gate's decision."""
    policies = train(dataset, **options)
    promotion = apply_gate(dataset.store, PinnedPolicy.of(policies, policies.trained), retraining=retraining)
    promotion.publish()
    return promotion.manifest.decision


def scores_of(dataset, protocol="holdout", trained_on=None):
    return evaluate(dataset, protocol=protocol, trained_on=trained_on).scores


def invoke(subcommand, *arguments):
    """Run a subcommand in this process. An error of ours is raised, where the real command prints it."""
    command = import_module(f"movielens_assets.cli.{subcommand}").command
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
