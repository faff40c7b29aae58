"""Defines `movielens-assets evaluate`, which scores policies."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.flags import flags_of, given
from movielens_assets.cli.simulation_flags import SIMULATION_FLAGS, allow_local_policies
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.periods import next_period, period_range
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.evaluation.options import (
    BASELINES,
    LEAVE_LAST_OUT,
    SIMULATOR,
    SLICES,
    EvaluationOptions,
    HoldoutOptions,
    require_movie_actions,
)
from movielens_assets.evaluation.result import SHOWN_SLICES, Evaluation
from movielens_assets.evaluation.tables import write_table
from movielens_assets.simulator.model import model_version

if TYPE_CHECKING:
    import pandas as pd


def _split_lengths(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[int]:
    return [click.INT(part, parameter, ctx) for value in values for part in value.split(",")]


def _check_folder(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"There is no folder {path.parent}.")
    return path


_FILE: dict[str, Any] = {
    "metavar": "FILE",
    "type": click.Path(dir_okay=False, writable=True, path_type=Path),
    "callback": _check_folder,
}
_PERIOD: dict[str, Any] = {"metavar": "PERIOD", "callback": options.check_period}


@click.command("evaluate")
@flags_of(
    EvaluationOptions,
    policies={"names": ["--policy"], "metavar": "NAME"},
    k={"metavar": "K,K", "type": str, "callback": _split_lengths},
    negatives={"metavar": "all|N"},
    trained_on=_PERIOD,
    **SIMULATION_FLAGS,
)
@flags_of(HoldoutOptions, until=_PERIOD)
@click.option("--from", "first", **_PERIOD, help="With --to: test each snapshot on the one period after it.")
@click.option("--to", "last", **_PERIOD, help="The last snapshot that --from tests.")
@click.option("--against", metavar="NAME", help="Add each policy's paired difference from this one.")
@click.option(
    "--slice",
    "slices",
    type=click.Choice(SLICES),
    multiple=True,
    default=SHOWN_SLICES,
    help="What to print. Repeat it for several. [default: all and new_visit]",
)
@click.option("--json", "as_json", is_flag=True, help="Print only the scores, by policy.")
@click.option("--csv", **_FILE, help="Write every slice and metric, with intervals.")
@click.option("--per-user", **_FILE, help="Write each user's own scores, as CSV or .parquet.")
@options.store
@options.as_of
@options.version
def command(
    until: str | None,
    first: str | None,
    last: str | None,
    against: str | None,
    slices: tuple[str, ...],
    as_json: bool,
    csv: Path | None,
    per_user: Path | None,
    store: str | None,
    as_of: str | None,
    version: str | None,
    **flags: Any,
) -> None:
    """Score policies and baselines on the ratings after a snapshot.

    Repeat --policy to score several.
    """
    if flags["policies"] and against:
        flags["policies"] = [*flags["policies"], against]
    chosen = EvaluationOptions.checked(**given(flags))
    allow_local_policies(chosen.policies)

    walks_forward = bool(first or last)
    if walks_forward and (as_of or version or until or chosen.protocol in (LEAVE_LAST_OUT, SIMULATOR)):
        raise click.UsageError("--from and --to choose the snapshots and their holdouts by themselves.")
    if walks_forward and not (first and last and first <= last):
        raise click.UsageError("Give both --from and --to, the earlier snapshot first.")
    snapshots = period_range(first, last) if first and last else [as_of]

    results: dict[str, Evaluation] = {}
    for snapshot in snapshots:
        episodes = on_request.open_episodes(store, snapshot, version, build=True)
        if walks_forward:
            until = next_period(episodes.as_of)
            holdout = episodes.holdout(until)
            if holdout.steps == 0:
                click.echo(f"Skipped {snapshot}: no rating comes {holdout.span}.", err=True)
                continue
        result = _evaluate(episodes, until, chosen)
        if against:
            result = result.against(against)
        if not as_json:
            _print_result(result, slices, is_first=not results)
        results[episodes.as_of] = result
    if not results:
        raise PolicyError(f"No snapshot from {first} to {last} has ratings in the period after it.")

    if csv:
        tables = {name: each.table.assign(**each.settings) for name, each in results.items()}
        write_table(_stacked(tables, walks_forward), csv)
    if per_user:
        tables = {name: each.per_user.assign(**each.settings) for name, each in results.items()}
        write_table(_stacked(tables, walks_forward), per_user)
    if as_json:
        scores = {name: each.scores for name, each in results.items()} if walks_forward else result.scores
        click.echo(json.dumps(scores, indent=1))
    elif not walks_forward:
        _suggest_training(episodes, chosen, result)


def _evaluate(episodes: EpisodeDataset, until: str | None, chosen: EvaluationOptions) -> Evaluation:
    """Score in a Dagster run, which the UI then shows, or in this process if the store is read-only."""
    require_movie_actions(episodes)
    if not episodes.store.is_writable():
        from movielens_assets.scoring import evaluate_with

        with progress_bars():
            return evaluate_with(episodes.holdout(until), chosen)

    configs: dict[str, dict[str, Any]] = {
        "holdout_episodes": {"until": until},
        "evaluation": chosen.model_dump(exclude_unset=True),
    }
    if chosen.protocol == SIMULATOR and not _has_fidelity_report(episodes, chosen.simulator_seed):
        configs["simulator"] = {"seed": chosen.simulator_seed}
    result: Evaluation = on_request.materialize(episodes, list(configs), configs)["evaluation"]
    return result


def _has_fidelity_report(episodes: EpisodeDataset, seed: int) -> bool:
    """Tell whether the UI already shows this simulator's report, which takes a while to make."""
    current = episodes.store.current("simulator", episodes.as_of)
    return current is not None and current.version == model_version(episodes, seed)


def _print_result(result: Evaluation, slices: tuple[str, ...], *, is_first: bool) -> None:
    if not is_first:
        click.echo()
    for line in result.text(slices).splitlines():
        click.echo(printable(line))


def _suggest_training(episodes: EpisodeDataset, chosen: EvaluationOptions, result: Evaluation) -> None:
    """Print the command that trains a policy, if there was none to score."""
    has_only_baselines = all(name in BASELINES for name in result.facts)
    if has_only_baselines and not chosen.policies and not chosen.baselines_only:
        protocol = f" --protocol {LEAVE_LAST_OUT}" if chosen.protocol == LEAVE_LAST_OUT else ""
        click.echo(
            f"\nTo add a policy:\n  movielens-assets train{protocol}{on_request.same_episodes(episodes)}"
        )


def _stacked(frames: dict[str, "pd.DataFrame"], with_snapshot: bool) -> "pd.DataFrame":
    """Put the snapshots' tables below each other, and name the snapshot in a column if asked to."""
    import pandas as pd

    stacked = pd.concat(frames, names=["as_of"])
    return stacked.reset_index("as_of") if with_snapshot else stacked
