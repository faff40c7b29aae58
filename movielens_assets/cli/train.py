"""`movielens-assets train`"""

import shlex
from dataclasses import asdict
from typing import Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.summary import short_path
from movielens_assets.evaluation.options import HOLDOUT, require_movie_actions
from movielens_assets.extras import require_extra
from movielens_assets.policies.options import ALGORITHMS, TrainingOptions

_ASSETS = ["holdout_episodes", "policies", "training_report"]


@click.command("train", context_settings={"show_default": True})
@click.option("--algorithm", type=click.Choice(ALGORITHMS), default=TrainingOptions.algorithm)
@click.option("--seeds", type=click.IntRange(1), default=1, help="How many policies, with seeds from 0.")
@click.option("--updates", type=int, help="Gradient steps. [default: three passes, from 200 to 2,500 steps]")
@click.option("--learning-rate", type=float, default=TrainingOptions.learning_rate, help="At its peak.")
@click.option("--width", type=int, default=TrainingOptions.width, help="The size of a movie's embedding.")
@click.option("--gamma", type=float, default=TrainingOptions.gamma, help="MARWIL's discount.")
@click.option("--beta", type=float, default=TrainingOptions.beta, help="How much MARWIL weighs advantages.")
@click.option(
    "--until", metavar="YYYY-MM", callback=options.month, help="End the curves' holdout with this period."
)
@on_request.protocol
@options.store
@options.as_of
@options.version
def command(
    seeds: int, until: str | None, store: str | None, as_of: str | None, version: str | None, **settings: Any
) -> None:
    """Train baseline policies with RLlib."""
    chosen = TrainingOptions(**settings)
    episodes = on_request.open_episodes(store, as_of, version, build=True)
    require_movie_actions(episodes)
    require_extra("rllib")
    made = on_request.materialize(
        episodes,
        _ASSETS,
        {"holdout_episodes": {"until": until}, "policies": asdict(chosen) | {"seeds": seeds}},
    )

    holdout, report = made["holdout_episodes"], made["training_report"].manifest
    kind = "synthetic " if episodes.synthetic else ""
    click.echo(f"Trained {chosen.group} on {episodes.steps:,} {kind}steps as of {episodes.as_of}")
    for seed, policy in enumerate(made["policies"].seeds(chosen.group)):
        final = policy.manifest.final
        watched = (
            f", HR@10 {final['holdout/hr_at_10']:.3f} on a holdout sample"
            if "holdout/hr_at_10" in final
            else ""
        )
        click.echo(f"  seed {seed:<3} loss {final['train/loss']:.3f}{watched}, {final['seconds']:.0f} s")
    logs = short_path(episodes.store.version_url("policies", made["policies"].version))
    groups = shlex.join(f"{logs}/{group}" for group in made["policies"].groups)
    click.echo(f"  logs     {'movielens-assets signals ' * bool(episodes.store.folder)}{groups}")
    click.echo(f"  report   {short_path(episodes.store.file_url(report.file('report.html')))}")

    same, user = on_request.same_episodes(episodes), episodes.manifest.first_user
    recommend = f"movielens-assets recommend {user} --algorithm {chosen.algorithm}{same}"
    if chosen.protocol != HOLDOUT:
        click.echo(f"Next: movielens-assets evaluate --protocol {chosen.protocol}{same}")
    elif holdout.steps:
        click.echo(
            f"Next: movielens-assets evaluate{f' --until {until}' if until else ''}{same}\n      {recommend}"
        )
    else:
        click.echo(holdout.advice, err=True)
        click.echo(f"Next: {recommend}")
