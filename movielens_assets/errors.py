"""Errors that a user can act on. The command prints their message, and no traceback."""


class MovieLensError(Exception):
    """The base of every error that the product raises on purpose."""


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


class EncoderMismatchError(MovieLensError):
    """Two encoder fits give one code different meanings."""


class ClusterError(MovieLensError):
    """Ray can't run the work."""


class PolicyError(MovieLensError):
    """A policy can't be trained, found, used or scored as asked."""
