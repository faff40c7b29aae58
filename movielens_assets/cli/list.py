"""`movielens-assets list`"""

import click

from movielens_assets.cli import options
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.terminal import printable
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.stored import StoredEpisodes
from movielens_assets.errors import DamagedFileError
from movielens_assets.store import Store
from movielens_assets.store.choice import existing_store


@click.command("list")
@options.store
def command(store: str | None) -> None:
    """List a store's snapshots and versions."""
    opened = existing_store(store)
    info = opened.info()
    click.echo(printable(f"{short_path(opened.url)}: {info.label}, from {info.source}"))
    history = opened.history("episodes", EpisodesPointer)
    for error in opened.damage("episodes").values():
        click.echo(printable(f"Warning: {error}"), err=True)
    if not history:
        click.echo("No snapshot has been built yet.")
        return
    click.echo(
        f"{'snapshot':9} {'version':17} {'state':11} {'episodes':>9} {'steps':>12}  published (UTC)   recipe"
    )
    for pointer in history:
        click.echo(f"{pointer.partition:9} {pointer.version:17} {_describe(opened, pointer)}")


def _describe(store: Store, pointer: EpisodesPointer) -> str:
    try:
        episodes = StoredEpisodes(store, pointer)
        current = store.current("episodes", pointer.partition)
    except DamagedFileError as error:
        return printable(str(error))
    is_current = current is not None and current.version == pointer.version
    return (
        f"{'current' if is_current else 'superseded':11} {len(episodes):>9,} {episodes.steps:>12,}  "
        f"{pointer.published[:16].replace('T', ' '):17} {episodes.recipe.changes() or 'defaults'}"
    )
