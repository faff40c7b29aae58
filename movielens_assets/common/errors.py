"""Errors that a user can act on. The command prints their message, and no traceback."""

from movielens_assets.common.hints import Hint


class MovieLensError(Exception):
    """This is the base of every error that the product raises on purpose.

    Attributes:
        problem: What is wrong, in whole sentences that suit every interface.
        hints: The ways forward that each interface puts in its own words. An error that wraps another
            must pass these on.
    """

    def __init__(self, problem: str, *hints: Hint) -> None:
        super().__init__(problem)
        self.problem = problem
        self.hints = hints

    def __str__(self) -> str:
        return " ".join([self.problem, *map(str, self.hints)])


class SourceError(MovieLensError):
    """A source is missing, or one of its files can't be read without guessing."""


class RecipeError(MovieLensError):
    """A recipe is invalid."""


class NothingLeftError(RecipeError):
    """The minimum counts leave none of a snapshot's ratings."""


class StoreError(MovieLensError):
    """A store lacks what was asked for, or can't be used."""


class DamagedFileError(StoreError):
    """A stored file differs from what its manifest records."""


class ClusterError(MovieLensError):
    """Ray can't run the work."""


class PolicyError(MovieLensError):
    """A policy can't be trained, found, used or scored as asked."""


class OptionError(MovieLensError):
    """An operation was given an option that it doesn't have, or a value that it can't take."""
