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
def explained(
    context: dg.AssetExecutionContext | dg.OpExecutionContext | dg.InputContext | dg.OutputContext,
) -> Iterator[None]:
    """Fail the step with a plain message if the block raises an error of ours.

    The message goes into the run's log before any stack trace, and into the tag `error` for the list of runs.
    """
    try:
        yield
    except MovieLensError as error:
        # Only the command runs plain ops, and its graph has no prefix.
        names = Namespace(()) if isinstance(context, dg.OpExecutionContext) else Namespace.of(context)
        message = in_ui_words(error.problem, error.hints, names)
        context.log.error(message)
        step = context.step_context if isinstance(context, dg.InputContext | dg.OutputContext) else context
        run_id = step.run.run_id if isinstance(step, dg.AssetExecutionContext) else step.run_id
        step.instance.add_run_tags(run_id, {"error": message[:_LONGEST_TAG]})
        if isinstance(context, dg.AssetExecutionContext):
            report_standing_results(context, names)
        raise StepError(message, error) from None
