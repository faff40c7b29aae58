"""`movielens-assets simulate`"""

import shlex
import sys
from dataclasses import replace
from typing import Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.acting_options import acting_options
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common.arrays import to_numpy
from movielens_assets.evaluation.options import BASELINES, ORACLE, SIMULATOR, EvaluationOptions
from movielens_assets.evaluation.protocols import naming
from movielens_assets.exports.destination import free_folder
from movielens_assets.exports.simulated_log import log_recipe, write_simulated_log
from movielens_assets.scoring import resolve_policies
from movielens_assets.simulator.rollouts import Trial

_EPSILON = 0.2  # a log tells nothing of movies that its policy would never offer


@click.command("simulate")
@click.argument("out")
@click.option(
    "--policy",
    metavar="NAME",
    default="random",
    show_default=True,
    help=f"A trained policy, {', '.join(BASELINES)}, {ORACLE}, or your own as module:function.",
)
@acting_options(_EPSILON)
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the users and their luck. [default: 0]")
@options.store
@options.as_of
@options.version
def command(
    out: str, policy: str, seed: int, store: str | None, as_of: str | None, version: str | None, **chosen: Any
) -> None:
    """Write the log of a policy in the simulator, with true propensities, as a source for `build`.

    OUT is a new or empty folder.
    """
    chosen["epsilon"] = _EPSILON if chosen["epsilon"] is None else chosen["epsilon"]
    settings = EvaluationOptions(SIMULATOR, **chosen)
    folder, episodes = free_folder(out), on_request.open_episodes(store, as_of, version, build=True)
    if ":" in policy:
        sys.path.insert(0, "")  # as `python -m` would
    seeds = resolve_policies(episodes, [policy], SIMULATOR)[policy]
    with progress_bars():
        trial = replace(Trial.of(episodes, settings), seed=seed, newcomers=True)
        with naming(policy):
            ratings = write_simulated_log(trial, policy, seeds[0], folder)

    path = short_path(str(folder))
    click.echo(printable(f"Wrote {trial.count:,} SIMULATED visits by users {episodes.span} to {path}"))
    click.echo(printable(f"  policy   {policy} {trial.manner}"))
    click.echo(f"  offers   {len(ratings):,}, of which {to_numpy(ratings['taken']).mean():.1%} were taken")
    click.echo(f"  assumed  {trial.assumed}")
    keys = [word for each in log_recipe(trial).assignments() for word in ("--set", each)]
    click.echo(printable(f"Build it with: {shlex.join(['movielens-assets', 'build', path, *keys])}"))
