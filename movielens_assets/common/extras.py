"""Checks that an optional extra is installed."""

from importlib.util import find_spec

from movielens_assets.common.errors import MovieLensError

_MODULES = {
    "rllib": ("torch", "tree", "lz4"),
    "minari": ("minari", "h5py", "PIL"),
    "d3rlpy": ("d3rlpy",),
    "delta": ("deltalake",),
}


class MissingExtraError(MovieLensError, ImportError):
    """A feature needs packages that are not installed."""


def require_extra(extra: str) -> None:
    """Raise an error that says how to install this extra, if one of its packages is missing."""
    missing = [module for module in _MODULES[extra] if find_spec(module) is None]
    if missing:
        raise MissingExtraError(
            f"This needs the {extra} extra ({missing[0]} is missing). "
            f"Install it with: pip install 'movielens-assets[{extra}]'"
        )
