"""How an error of ours appears on a run's page."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from movielens_assets.common.errors import MovieLensError

_LONGEST_TAG = 300


class StepError(dg.Failure, MovieLensError):
    """A failure that the user can act on. `error` is what the work raised."""

    def __init__(self, sentence: str, error: MovieLensError) -> None:
        super().__init__(sentence)
        self.error = error


def in_ui_terms(message: str, prefix: Sequence[str]) -> str:
    """Messages name the command's options. These are their twins in the Launchpad."""
    op, resource = "__".join([*prefix, ""]), "_".join([*prefix, "movielens"])
    twins = {
        r"`?--set ([^\s`]*[^\s`.,])`?": rf"\1 under ops.{op}recipe.config.set",
        "--source-shrank": f"ops.{op}raw_ratings.config.source_shrank",
        "(pass )?--source-moved": f"set resources.{resource}_source.config.moved",
        r"(with|use) --as-of ([\d-]*\d)": r"\1 the partition \2",
    }
    for option, twin in twins.items():
        message = re.sub(option, twin, message)
    return message


@contextmanager
def explained(context: dg.AssetExecutionContext | dg.InputContext | dg.OutputContext) -> Iterator[None]:
    """The sentence goes into the run's log before any stack trace, and into a tag for the list of runs."""
    try:
        yield
    except MovieLensError as error:
        sentence = in_ui_terms(str(error), context.asset_key.path[:-1])
        step = (
            context.get_step_execution_context()
            if isinstance(context, dg.AssetExecutionContext)
            else context.step_context
        )
        step.log.error(sentence)
        step.instance.add_run_tags(step.run_id, {"error": sentence[:_LONGEST_TAG]})
        raise StepError(sentence, error) from None
