"""Puts problems and their hints into the words of the Dagster UI."""

from collections.abc import Sequence

from movielens_assets.common.hints import AcceptLoss, AcceptMovedSource, BuildSnapshot, Hint, SetRecipeKeys
from movielens_assets.defs.namespace import Namespace


def in_ui_words(problem: str, hints: Sequence[Hint], names: Namespace) -> str:
    """Say what is wrong, and then how to go on from the Launchpad."""
    return " ".join([problem, *(_sentence(hint, names) for hint in hints)])


def _sentence(hint: Hint, names: Namespace) -> str:
    match hint:
        case SetRecipeKeys(advice, keys):
            return f"{advice} with {' and '.join(keys)} under ops.{names.op('recipe')}.config.set."
        case BuildSnapshot(advice, period):
            return f"{advice}: run the job {names.name('build_snapshot')} for the partition {period}."
        case AcceptLoss(advice):
            return f"{advice} with ops.{names.op('raw_ratings')}.config.source_shrank."
        case AcceptMovedSource(advice):
            return f"{advice} with resources.{names.resource_key('source')}.config.moved."
    return str(hint)
