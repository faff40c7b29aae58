"""`movielens-assets list` shows what a store holds."""

from collections import Counter

import click
from rich.filesize import decimal

from movielens_assets.cli import options
from movielens_assets.cli.advice import in_command_words
from movielens_assets.cli.policy_list import print_policies
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.terminal import printable
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.ratings.raw_tables import built_tables
from movielens_assets.store import BuildLog, Store
from movielens_assets.store.builds import BuildEntry
from movielens_assets.store.choice import existing_store


@click.command("list")
@options.store
def command(store: str | None) -> None:
    """List a store's snapshots, versions and policies."""
    opened = existing_store(store)
    info, log = opened.info(), BuildLog(opened)
    click.echo(printable(f"{short_path(opened.url)}: {info.label}, from {info.source}"))
    if not log.versions():
        click.echo("No snapshot has been built yet.")
        return

    outdated = _outdated(opened)
    click.echo(
        f"{'snapshot':10} {'version':17} {'state':11} {'episodes':>9} {'steps':>12}  published (UTC)   recipe"
    )
    for entry in log.versions():
        if entry not in log.current.values():
            state = "superseded"
        else:
            state = "outdated" if entry.period in outdated else "current"
        click.echo(f"{entry.period:10} {entry.episodes:17} {_describe(log, entry, state)}")
    print_policies(opened)
    click.echo(_usage(opened))


def _outdated(store: Store) -> list[str]:
    try:
        tables = built_tables(store)
        return list(outdated_snapshots(tables)) if tables else []
    except DamagedFileError as error:
        click.echo(f"Warning: {in_command_words(error.problem, error.hints)}", err=True)
        return []


def _describe(log: BuildLog, entry: BuildEntry, state: str) -> str:
    try:
        episodes = EpisodeReader(log.store, log.read(entry))
    except DamagedFileError as error:
        return in_command_words(error.problem, error.hints)
    published = episodes.record.published[:16].replace("T", " ")
    recipe = printable(episodes.recipe.changes() or "defaults")
    return f"{state:11} {len(episodes):>9,} {episodes.steps:>12,}  {published:17} {recipe}"


def _usage(store: Store) -> str:
    sizes = Counter[str]()
    for key, size in (store.files.sizes("assets") | store.files.sizes("dagster-runs")).items():
        sizes[key.removeprefix("assets/").partition("/")[0]] += size
    largest = ", ".join(f"{name} {decimal(size)}" for name, size in sizes.most_common(4))
    return f"\nThe store takes {decimal(sizes.total())}. The largest parts: {largest}."
