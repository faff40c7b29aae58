"""Shows an error of ours on a run's page."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from movielens_assets.common.errors import MovieLensError
from movielens_assets.defs.advice import in_ui_words
from movielens_assets.defs.check_results import report_standing_results
from movielens_assets.defs.namespace import Namespace

_LONGEST_TAG = 300


class StepError(dg.Failure, MovieLensError):
    """A step has failed for a reason that the user can act on.

    Attributes:
        error: What the work raised, which the command words in its own way.
    """

    def __init__(self, message: str, error: MovieLensError) -> None:
        super().__init__(message)
        self.problem = message
        self.hints = ()
        self.error = error


@contextmanager
def explained(context: dg.AssetExecutionContext | dg.InputContext | dg.OutputContext) -> Iterator[None]:
    """Fail the step with a plain message if the block raises an error of ours.

    The message goes into the run's log before any stack trace, and into the tag `error` for the list of runs.
    """
    try:
        yield
    except MovieLensError as error:
        names = Namespace.of(context)
        message = in_ui_words(error.problem, error.hints, names)
        context.log.error(message)
        if isinstance(context, dg.AssetExecutionContext):
            context.instance.add_run_tags(context.run.run_id, {"error": message[:_LONGEST_TAG]})
            report_standing_results(context, names)
        else:
            step = context.step_context
            step.instance.add_run_tags(step.run_id, {"error": message[:_LONGEST_TAG]})
        raise StepError(message, error) from None
