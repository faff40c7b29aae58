"""The examples in the docstrings give what they show."""

import doctest
from importlib import import_module

import pytest


@pytest.mark.parametrize("module", ["inputs", "losses", "options"])
def test_examples(module):
    pytest.importorskip("torch", reason="needs the rllib extra")
    results = doctest.testmod(import_module(f"movielens_assets.policies.{module}"))
    assert results.attempted and not results.failed
