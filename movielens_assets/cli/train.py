"""Defines `movielens-assets train`."""

import shlex
from typing import Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.flags import flags_of, given
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.terminal import printable
from movielens_assets.common.extras import require_extra
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.evaluation.options import HOLDOUT, require_movie_actions
from movielens_assets.evaluation.wording import metric_title
from movielens_assets.policies.options import TrainingOptions
from movielens_assets.policies.promoting import promote_command
from movielens_assets.policies.promotion import Promotion
from movielens_assets.policies.training import TrainingResult
from movielens_assets.store import Manifest

_ASSETS = ["holdout_episodes", "policies", "training_report", "promoted_policy"]


@click.command("train")
@flags_of(TrainingOptions)
@click.option(
    "--until",
    metavar="SNAPSHOT",
    callback=options.check_period,
    help="End the monitored holdout with this period.",
)
@options.store
@options.as_of
@options.version
def command(
    until: str | None, store: str | None, as_of: str | None, version: str | None, **flags: Any
) -> None:
    """Train a policy that predicts the next movie or its reward, and promote it if it passes the gate."""
    training = TrainingOptions.checked(**given(flags))
    training.check()
    episodes = on_request.open_episodes(store, as_of, version, build=True)
    training = training.for_log(episodes.log_kind)
    require_movie_actions(episodes)
    require_extra("rllib")

    config: dict[str, dict[str, Any]] = {
        "holdout_episodes": {"until": until},
        "policies": training.model_dump(),
    }
    # The policy goes live only after the whole run has succeeded, so a failure leaves the earlier one.
    values = on_request.materialize(episodes, _ASSETS, config, unpublished=["policies", "promoted_policy"])
    trained: TrainingResult = values["policies"]
    promotion: Promotion = values["promoted_policy"]
    trained.publish()
    promotion.publish()

    _print_result(episodes, training.group, trained, values["training_report"].manifest)
    _print_promotion(promotion)
    _print_next_steps(episodes, values["holdout_episodes"], training)


def _print_result(episodes: EpisodeDataset, group: str, trained: TrainingResult, report: Manifest) -> None:
    """Print each seed's loss and score, where its curves are, and what the training has displaced."""
    steps = "synthetic steps" if episodes.synthetic else "steps"
    click.echo(f"Trained {group} on {episodes.steps:,} {steps} as of {episodes.as_of}")
    for seed in trained.records(group):
        facts = [f"loss {seed.final['train/loss']:.3f}"]
        if seed.score is not None:
            facts.append(f"{metric_title(seed.metric)} {seed.score:.3f}")
        facts.append(f"{seed.final['seconds']:.0f} s")
        click.echo(f"  seed {seed.seed:<3} {', '.join(facts)}")

    store = episodes.store
    folder = short_path(store.version_url("policies", trained.version))
    logs = shlex.join(f"{folder}/{each}" for each in trained.groups)
    if store.folder:  # `signals` can't read S3
        logs = f"movielens-assets signals {logs}"
    click.echo(f"  logs     {logs}")
    click.echo(f"  report   {short_path(store.file_url(report.file('report.html')))}")
    for note in trained.notes:
        click.echo(printable(note))


def _print_promotion(promotion: Promotion) -> None:
    """Print what the gate decided and, if it refused the policy, how to overrule it."""
    click.echo(printable(promotion.summary))
    decision = promotion.manifest.decision
    if decision.candidate and decision.outcome in ("worse", "untested"):
        click.echo(printable(f"To serve it anyway: {promote_command(promotion.store, decision.candidate)}"))


def _print_next_steps(episodes: EpisodeDataset, holdout: EpisodeDataset, training: TrainingOptions) -> None:
    """Print the commands that test and use the new policy."""
    where = on_request.same_episodes(episodes)
    if training.protocol != HOLDOUT:
        click.echo(f"Next: movielens-assets evaluate --protocol {training.protocol} --negatives all{where}")
        return

    user = printable(shlex.quote(str(episodes.first_user)))
    if user.startswith("-"):
        user = f"-- {user}"
    recommend = f"movielens-assets recommend --policy {training.group}{where} {user}"
    if holdout.steps == 0:
        click.echo(holdout.advice, err=True)
        click.echo(f"Next: {recommend}")
        return
    until = f" --until {holdout.until}" if holdout.until else ""
    click.echo(f"Next: movielens-assets evaluate{until}{where}\n      {recommend}")
