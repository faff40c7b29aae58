"""How an error of ours appears on a run's page."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from movielens_assets.errors import MovieLensError


class StepError(dg.Failure, MovieLensError):
    """A failure that the user can act on. `error` is what the work raised."""

    def __init__(self, error: MovieLensError) -> None:
        super().__init__(str(error))
        self.error = error


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except MovieLensError as error:
        raise StepError(error) from None
