"""The lines that end a build."""

import shlex
from pathlib import Path

import click

from movielens_assets.cli.terminal import printable
from movielens_assets.common.periods import describe_periods
from movielens_assets.episodes.accepted import accepted_reading
from movielens_assets.episodes.checks import dropped_ratings
from movielens_assets.episodes.reader import EpisodeReader
from movielens_assets.episodes.staleness import outdated_snapshots
from movielens_assets.store import Store
from movielens_assets.store.choice import DEFAULT_PARENT, stores_in


def short_path(url: str) -> str:
    path = Path(url)
    return printable(str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else url)


def store_option(store: Store) -> str:
    """What a later command needs in order to find this store."""
    if [path.resolve() for path in stores_in(DEFAULT_PARENT)] == [store.folder]:
        return ""
    return f" --store {shlex.quote(short_path(store.url))}"


def month_option(episodes: EpisodeReader) -> str:
    """What a later command needs in order to find this snapshot."""
    return "" if episodes.as_of == episodes.store.partitions("episodes")[-1] else f" --as-of {episodes.as_of}"


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)


def print_outdated(store: Store) -> None:
    """A build of some snapshots leaves the others as they were."""
    if (reading := accepted_reading(store)) and (outdated := list(outdated_snapshots(reading))):
        print_warnings(
            [f"Outdated by the source's changes: {describe_periods(outdated)}. `backfill` builds them again."]
        )


def print_lines(lines: dict[str, str]) -> None:
    for name, text in lines.items():
        if text:
            click.echo(printable(f"  {name.replace('_', ' '):11} {text}"))


def print_summary(episodes: EpisodeReader, reading: dict[str, str], *, reused: bool) -> None:
    scale = episodes.encoders.rating_scaler
    store, manifest = episodes.store, episodes.manifest
    lines = reading | {
        "users": f"{manifest.users:,}",
        "movies": f"{manifest.movies:,}",
        "steps": f"{episodes.steps:,}, with {len(episodes.observation_names)}-wide observations",
        "rewards": f"0 for a rating of {scale.lowest:g}, and 1 for {scale.highest:g}",
        "repeats": "a movie can be recommended again" * episodes.allows_repeats,
        "dropped": ", ".join(
            f"{count:,} ({cause})" for cause, count in dropped_ratings(episodes).items() if count
        ),
        "recipe": episodes.recipe.changes(),
        "version": episodes.version,
        "files": short_path(episodes.folder),
    }
    verb = "Up to date:" if reused else "Built"
    click.echo(f"{verb} {len(episodes):,} episodes of {printable(store.info().label)} as of {episodes.as_of}")
    print_lines(lines)
    where = store_option(store)
    user = printable(shlex.quote(str(manifest.first_user)))
    click.echo(
        f"Next: movielens-assets show {user}{month_option(episodes)}{where}\n      movielens-assets ui{where}"
    )
