"""`movielens-assets prune` frees space in a store."""

from contextlib import nullcontext

import click
from rich.filesize import decimal

from movielens_assets.cli import options
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.store.choice import existing_store
from movielens_assets.store.leases import lease
from movielens_assets.store.prune import Removal, plan_removals, remove


@click.command("prune")
@options.store
@click.option("--superseded", is_flag=True, help="Also remove old versions that no policy uses.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("--yes", is_flag=True, help="Don't ask before removing old versions.")
def command(store: str | None, superseded: bool, dry_run: bool, yes: bool) -> None:
    """Remove what interrupted runs left and, on request, old versions.

    It waits for running builds to finish.
    """
    opened = existing_store(store)

    def plan() -> list[Removal]:
        return plan_removals(opened, superseded=superseded)

    # A dry run writes nothing, not even a lease, so it works on a read-only store.
    with progress_bars(), nullcontext() if dry_run else lease(opened, alone=True):
        removals = plan()
    if not removals:
        click.echo("Nothing to remove.")
        return
    click.echo("Would remove:" if dry_run else "To remove:")
    for removal in removals:
        click.echo(printable(f"  {removal.description} ({decimal(removal.size)})"))
    if dry_run:
        return
    if superseded and not yes:
        # The lease is not held meanwhile, so that builds needn't wait for a person.
        click.confirm("Remove them?", abort=True)
    with progress_bars(), lease(opened, alone=True):
        shown = set(removals)
        removals = [removal for removal in plan() if removal in shown]
        remove(opened, removals)
    click.echo(f"Removed {len(removals)} item(s), {decimal(sum(removal.size for removal in removals))}.")
