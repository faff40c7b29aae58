"""`movielens-assets list`"""

from collections import Counter

import click
from rich.filesize import decimal

from movielens_assets.cli import options
from movielens_assets.cli.policy_list import print_policies
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.terminal import printable
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.episodes.accepted import accepted_reading
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.records import EpisodesPointer
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.store import Store
from movielens_assets.store.choice import existing_store


@click.command("list")
@options.store
def command(store: str | None) -> None:
    """List a store's snapshots, versions and policies."""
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
        f"{'snapshot':10} {'version':17} {'state':11} {'episodes':>9} {'steps':>12}  published (UTC)   recipe"
    )
    reading = accepted_reading(opened)
    outdated = outdated_snapshots(reading) if reading else {}
    for pointer in history:
        described = _describe(opened, pointer, pointer.partition in outdated)
        click.echo(f"{pointer.partition:10} {pointer.version:17} {described}")
    print_policies(opened)
    click.echo(_usage(opened))


def _usage(store: Store) -> str:
    sizes = Counter[str]()
    for key, size in (store.files.sizes("assets") | store.files.sizes("dagster-runs")).items():
        sizes[key.removeprefix("assets/").partition("/")[0]] += size
    largest = ", ".join(f"{name} {decimal(size)}" for name, size in sizes.most_common(4))
    return f"\nThe store takes {decimal(sizes.total())}. The largest parts: {largest}."


def _describe(store: Store, pointer: EpisodesPointer, is_outdated: bool) -> str:
    try:
        episodes = EpisodeReader(store, pointer)
        current = store.current("episodes", pointer.partition)
    except DamagedFileError as error:
        return printable(str(error))
    state = "outdated" if is_outdated else "current"
    if current is None or current.version != pointer.version:
        state = "superseded"
    return (
        f"{state:11} {len(episodes):>9,} {episodes.steps:>12,}  "
        f"{pointer.published[:16].replace('T', ' '):17} {episodes.recipe.changes() or 'defaults'}"
    )
