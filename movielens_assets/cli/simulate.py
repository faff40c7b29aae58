"""Defines `movielens-assets simulate`, which writes a policy's simulated log."""

import shlex
from typing import Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.flags import flags_of, given
from movielens_assets.cli.simulation_flags import SIMULATION_FLAGS, allow_local_policies
from movielens_assets.cli.summary import print_lines, short_path
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common.arrays import to_numpy
from movielens_assets.evaluation.options import SIMULATOR
from movielens_assets.evaluation.protocols import naming_the_policy
from movielens_assets.exports.destination import free_folder
from movielens_assets.exports.simulated_log import SimulatedLogOptions, log_recipe, write_simulated_log
from movielens_assets.scoring import resolve_policies
from movielens_assets.simulator.rollouts import Trial


@click.command("simulate")
@click.argument("out")
@flags_of(SimulatedLogOptions, policy={"metavar": "NAME"}, **SIMULATION_FLAGS)
@options.store
@options.as_of
@options.version
def command(out: str, store: str | None, as_of: str | None, version: str | None, **flags: Any) -> None:
    """Write the log of a policy in the simulator, with true propensities, as a source for `build`.

    OUT is a new or empty folder.
    """
    chosen = SimulatedLogOptions.checked(**given(flags))
    folder = free_folder(out)
    episodes = on_request.open_episodes(store, as_of, version, build=True)
    allow_local_policies([chosen.policy])
    seeds = resolve_policies(episodes, [chosen.policy], SIMULATOR)[chosen.policy]
    with progress_bars():
        trial = Trial(episodes.simulator(chosen.simulator_seed), chosen, chosen.seed, newcomers=True)
        with naming_the_policy(chosen.policy):
            ratings = write_simulated_log(trial, chosen.policy, seeds[0], folder)

    path = short_path(str(folder))
    click.echo(printable(f"Wrote {chosen.visits:,} SIMULATED visits by users {episodes.span} to {path}"))
    print_lines(
        {
            "policy": f"{chosen.policy} {trial.describe_acting()}",
            "offers": f"{len(ratings):,}, of which {to_numpy(ratings['taken']).mean():.1%} were taken",
            "assumed": chosen.describe_assumptions(episodes),
        }
    )
    build = ["movielens-assets", "build", path]
    for assignment in log_recipe(trial).assignments():
        build += ["--set", assignment]
    click.echo(printable(f"Build it with: {shlex.join(build)}"))
