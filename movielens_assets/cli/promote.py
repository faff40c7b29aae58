"""Defines `movielens-assets promote`."""

import click

from movielens_assets.cli import options
from movielens_assets.cli.terminal import printable
from movielens_assets.defs.launch import open_launcher
from movielens_assets.policies.promoting import PromotionOptions
from movielens_assets.store.choice import existing_store


@click.command("promote")
@click.argument("name")
@click.option(
    "--trained-on",
    metavar="SNAPSHOT",
    callback=options.check_period,
    help="The policy's snapshot. [default: the latest that has the policy]",
)
@options.store
def command(name: str, trained_on: str | None, store: str | None) -> None:
    """Serve the policy NAME from now on, whatever the gate said of it.

    This also rolls back to an earlier policy. `movielens-assets list` shows the names.
    """
    with open_launcher(existing_store(store)) as launcher:
        promotion = launcher.promote(PromotionOptions(policy=name, trained_on=trained_on, override=True))
    click.echo(printable(promotion.summary))
