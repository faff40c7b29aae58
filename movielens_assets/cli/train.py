"""`movielens-assets train`"""

import shlex
from dataclasses import asdict
from typing import Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.terminal import printable
from movielens_assets.common.extras import require_extra
from movielens_assets.evaluation.options import HOLDOUT, require_movie_actions
from movielens_assets.policies.catalog import mean_score
from movielens_assets.policies.options import ALGORITHMS, PROTOCOLS, REGIMENS, TrainingOptions

_ASSETS = ["holdout_episodes", "policies", "training_report"]


def _defaults(setting: str) -> str:
    values = ", ".join(f"{getattr(regimen, setting)} for {name}" for name, regimen in REGIMENS.items())
    return f"[default: {values}]"


@click.command("train", context_settings={"show_default": True})
@click.option("--algorithm", type=click.Choice(ALGORITHMS), default="bc")
@click.option("--name", help="Keep the policy under this name. [default: the algorithm's]")
@click.option("--seeds", type=click.IntRange(1), default=1, help="How many policies, with seeds from 0.")
@click.option("--updates", type=int, help="Gradient steps. [default: from the size of the snapshot]")
@click.option("--learning-rate", type=float, help=f"At its peak. {_defaults('learning_rate')}")
@click.option("--width", type=int, help=f"The size of a movie's embedding. {_defaults('width')}")
@click.option("--gamma", type=float, default=TrainingOptions.gamma, help="MARWIL's discount.")
@click.option("--beta", type=float, default=TrainingOptions.beta, help="How much MARWIL weighs advantages.")
@click.option(
    "--until",
    metavar="SNAPSHOT",
    callback=options.check_period,
    help="End the watched holdout with this period.",
)
@click.option(
    "--protocol",
    type=click.Choice(PROTOCOLS),
    default=HOLDOUT,
    help="leave-last-out leaks the future, and is only for comparing with papers.",
)
@options.store
@options.as_of
@options.version
def command(
    name: str | None,
    seeds: int,
    until: str | None,
    store: str | None,
    as_of: str | None,
    version: str | None,
    **settings: Any,
) -> None:
    """Train a policy that predicts each user's next movie."""
    chosen = TrainingOptions.of(**settings)
    group = chosen.group(name)
    episodes = on_request.open_episodes(store, as_of, version, build=True)
    require_movie_actions(episodes)
    require_extra("rllib")
    config: dict[str, dict[str, Any]] = {
        "holdout_episodes": {"until": until},
        "policies": asdict(chosen) | {"seeds": seeds, "name": name},
    }
    made = on_request.materialize(episodes, _ASSETS, config)

    trained, holdout, report = made["policies"], made["holdout_episodes"], made["training_report"].manifest
    kind = "synthetic " if episodes.synthetic else ""
    click.echo(f"Trained {group} on {episodes.steps:,} {kind}steps as of {episodes.as_of}")
    for seed in trained.records(group):
        score = "" if mean_score([seed]) is None else f", HR@10 {seed.score:.3f}"
        click.echo(
            f"  seed {seed.seed:<3} loss {seed.final['train/loss']:.3f}{score}, {seed.final['seconds']:.0f} s"
        )
    logs = short_path(episodes.store.version_url("policies", trained.version))
    groups = shlex.join(f"{logs}/{each}" for each in trained.groups)
    click.echo(f"  logs     {'movielens-assets signals ' * bool(episodes.store.folder)}{groups}")
    click.echo(f"  report   {short_path(episodes.store.file_url(report.file('report.html')))}")
    for note in trained.notes:
        click.echo(note)

    same, user = on_request.same_episodes(episodes), printable(shlex.quote(str(episodes.first_user)))
    recommend = f"movielens-assets recommend --policy {group}{same} {'-- ' * user.startswith('-')}{user}"
    if chosen.protocol != HOLDOUT:
        click.echo(f"Next: movielens-assets evaluate --protocol {chosen.protocol} --negatives all{same}")
    elif holdout.steps:
        click.echo(
            f"Next: movielens-assets evaluate{f' --until {until}' if until else ''}{same}\n      {recommend}"
        )
    else:
        click.echo(holdout.advice, err=True)
        click.echo(f"Next: {recommend}")
