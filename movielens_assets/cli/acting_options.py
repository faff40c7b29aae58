"""The options that `evaluate` and `simulate` share: how a policy acts, and the simulator's settings."""

from collections.abc import Callable
from typing import Any

import click

from movielens_assets.evaluation.options import SIMULATED_VISITS
from movielens_assets.simulator.assumptions import Assumptions

_Command = Callable[..., Any]


def acting_options(epsilon: float) -> Callable[[_Command], _Command]:
    """Each is None unless it is given, so that a protocol can refuse what it has no use for."""
    rows = [
        ("temperature", float, "Offer by the softmax of the scores over this. 0 offers the best.", 0),
        ("epsilon", float, "The share of offers that are uniform over the allowed movies.", epsilon),
        ("episodes", click.IntRange(1), "Simulated visits.", SIMULATED_VISITS),
        (
            "acceptance",
            float,
            "Assumed: the chance of taking a movie as appealing as one's own picks.",
            Assumptions.acceptance,
        ),
        ("patience", int, "Assumed: the refusals in a row at which a user leaves.", Assumptions.patience),
        ("max-steps", int, "The offers after which a simulated visit is cut off.", Assumptions.max_steps),
        ("simulator-seed", click.IntRange(0), "Which fit of the simulator.", 0),
    ]

    def decorate(command: _Command) -> _Command:
        command = click.option(
            "--show-refusals/--hide-refusals",
            default=None,
            help="Ask a policy with the simulated refusals in its state, as for one that trained on them. "
            "[default: only if the log has propensities]",
        )(command)
        for name, kind, meaning, default in reversed(rows):
            command = click.option(
                f"--{name}",
                "visits" if name == "episodes" else name.replace("-", "_"),
                type=kind,
                help=f"{meaning} [default: {default}]",
            )(command)
        return command

    return decorate
