"""`movielens-assets evaluate`"""

import json
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.acting_options import acting_options
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common.errors import PolicyError
from movielens_assets.common.periods import next_period, period_range
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.evaluation.options import (
    BASELINES,
    HOLDOUT,
    LEAVE_LAST_OUT,
    PROTOCOL_NAMES,
    SIMULATOR,
    SLICES,
    require_movie_actions,
)
from movielens_assets.evaluation.result import SHOWN_SLICES, Evaluation
from movielens_assets.evaluation.tables import write_table
from movielens_assets.simulator.model import model_version

if TYPE_CHECKING:
    import pandas as pd


def _lengths(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[int]:
    return [click.INT(part, parameter, ctx) for value in values for part in value.split(",")]


def _new_file(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"There is no folder {path.parent}.")
    return path


_FILE: dict[str, Any] = {
    "metavar": "FILE",
    "type": click.Path(dir_okay=False, writable=True, path_type=Path),
    "callback": _new_file,
}
_PERIOD: dict[str, Any] = {"metavar": "YYYY-MM", "callback": options.check_period}


@click.command("evaluate")
@click.option(
    "--policy",
    "policies",
    metavar="NAME",
    multiple=True,
    help=f"A trained policy, {', '.join(BASELINES)}, or your own as module:function. Repeat it for several. "
    "[default: popularity, markov and every trained policy]",
)
@click.option(
    "--k", metavar="K,K", multiple=True, default=["10"], callback=_lengths, help="List lengths. [default: 10]"
)
@click.option("--until", **_PERIOD, help="End the holdout with this period. [default: the log's last]")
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
@click.option(
    "--protocol",
    type=click.Choice(PROTOCOL_NAMES),
    default=HOLDOUT,
    show_default=True,
    help="simulator gives simulated returns, and off-policy needs a log with propensities. leave-last-out "
    "leaks the future, and is only for comparing with papers.",
)
@click.option(
    "--negatives", metavar="all|N", help="What leave-last-out ranks against. [default: 100 sampled]"
)
@click.option("--trained-on", **_PERIOD, help="Score an earlier snapshot's policies.")
@click.option("--baselines-only", is_flag=True, help="Score popularity and Markov, and no policy.")
@acting_options(epsilon=0)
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
    **config: Any,
) -> None:
    """Score policies and baselines on the ratings after a snapshot."""
    named = [*config["policies"], *([against] if against and config["policies"] else [])]
    config["policies"] = list(dict.fromkeys(named))
    if any(":" in name for name in named):
        sys.path.insert(0, "")  # as `python -m` would, so that a module in the current folder is found
    walks = bool(first or last)
    if walks and (as_of or version or until or config["protocol"] in (LEAVE_LAST_OUT, SIMULATOR)):
        raise click.UsageError("--from and --to choose the snapshots and their holdouts by themselves.")
    if walks and not (first and last and first <= last):
        raise click.UsageError("Give both --from and --to, the earlier snapshot first.")

    results = {}
    for snapshot in period_range(first, last) if first and last else [as_of]:
        episodes = on_request.open_episodes(store, snapshot, version, build=True)
        end = next_period(episodes.as_of) if walks else until
        if walks and (holdout := episodes.holdout(end)).steps == 0:
            click.echo(f"Skipped {snapshot}: no rating comes {holdout.span}.", err=True)
            continue
        result = _evaluated(episodes, end, config)
        result = results[episodes.as_of] = result.against(against) if against else result
        if not as_json:
            click.echo(
                "\n" * (len(results) > 1) + textwrap.fill(result.description, 100, break_on_hyphens=False)
            )
            click.echo("In brackets: 95% intervals, from a bootstrap over users.\n")
            click.echo("\n".join(map(printable, result.text(slices).splitlines())))
    if not results:
        raise PolicyError(f"No snapshot from {first} to {last} has ratings in the period after it.")

    if csv:
        write_table(
            _stacked({name: result.table for name, result in results.items()}, walks).assign(
                **result.settings
            ),
            csv,
        )
    if per_user:
        write_table(
            _stacked({name: result.per_user for name, result in results.items()}, walks).assign(
                **result.settings
            ),
            per_user,
        )
    if as_json:
        scores = {name: result.scores for name, result in results.items()} if walks else result.scores
        click.echo(json.dumps(scores, indent=1))
    elif not (walks or named or config["baselines_only"] or result.facts.keys() - BASELINES):
        chosen = f" --protocol {LEAVE_LAST_OUT}" * (config["protocol"] == LEAVE_LAST_OUT)
        click.echo(f"\nTo add a policy: movielens-assets train{chosen}{on_request.same_episodes(episodes)}")


def _evaluated(episodes: EpisodeDataset, until: str | None, config: dict[str, Any]) -> Evaluation:
    require_movie_actions(episodes)
    if episodes.store.is_writable():
        configs = {"holdout_episodes": {"until": until}, "evaluation": config}
        if config["protocol"] == SIMULATOR and not _is_shown(episodes, seed := config["simulator_seed"] or 0):
            configs["simulator"] = {"seed": seed}
        result: Evaluation = on_request.materialize(episodes, list(configs), configs)["evaluation"]
        return result
    from movielens_assets.scoring import evaluate_as_configured

    with progress_bars():
        return evaluate_as_configured(episodes, until, **config)


def _is_shown(episodes: EpisodeDataset, seed: int) -> bool:
    """Whether the UI has this simulator's fidelity report, which takes a while to make."""
    current = episodes.store.current("simulator", episodes.as_of)
    return current is not None and current.version == model_version(episodes, seed)


def _stacked(frames: dict[str, "pd.DataFrame"], walks: bool) -> "pd.DataFrame":
    import pandas as pd

    stacked = pd.concat(frames, names=["as_of"])
    return stacked.reset_index("as_of") if walks else stacked
