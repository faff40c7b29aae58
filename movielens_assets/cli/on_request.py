"""What the subcommands that work on built episodes share: opening them, and making assets from them."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from movielens_assets.cli.advice import in_command_words
from movielens_assets.cli.summary import as_of_option, store_option
from movielens_assets.cli.terminal import progress_bars
from movielens_assets.common.periods import current_period, parse_period
from movielens_assets.common.text import aligned
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.episodes.records import find_episodes
from movielens_assets.episodes.staleness import why_outdated
from movielens_assets.store import BuildLog, Store
from movielens_assets.store.choice import existing_store


def open_episodes(
    store: str | None, as_of: str | None, version: str | None, *, build: bool = False
) -> EpisodeDataset:
    """Open the episodes that the flags name, and warn if they are outdated.

    With `build`, a snapshot that the store lacks is built from the store's source and recipe. The commands
    that ask for that also pair the episodes with later ratings, so outdated episodes are then refused.
    """
    opened = existing_store(store)
    if build and as_of and not version and _can_be_built(opened, as_of):
        from movielens_assets.defs.launch import open_launcher

        with progress_bars(), open_launcher(opened) as launcher:
            launcher.build(as_of)
        click.echo(f"Built the snapshot {as_of}.", err=True)

    episodes = EpisodeDataset(opened, find_episodes(opened, as_of, version))
    if error := why_outdated(opened, episodes.record):
        if build:
            raise error
        click.echo(f"Warning: {in_command_words(error.problem, error.hints)}", err=True)
    return episodes


def _can_be_built(store: Store, period: str) -> bool:
    info = store.info()
    parse_period(period, info.period_unit)
    is_in_range = info.first_period <= period <= current_period(info.period_unit)
    return is_in_range and period not in BuildLog(store).periods


def materialize(
    episodes: EpisodeDataset,
    assets: Sequence[str],
    config: Mapping[str, Mapping[str, Any]],
    unpublished: Sequence[str] = (),
) -> dict[str, Any]:
    """Make these assets from these very episodes in one Dagster run, and return each one's value."""
    from movielens_assets.defs.launch import open_launcher

    with progress_bars(), open_launcher(episodes.store) as launcher:
        return launcher.materialize(episodes, assets, config, unpublished)


def same_episodes(episodes: EpisodeDataset) -> str:
    """Return the flags that make a later command use these episodes."""
    current = BuildLog(episodes.store).current.get(episodes.as_of)
    is_current = current is not None and current.episodes == episodes.version
    version = "" if is_current else f" --version {episodes.version}"
    return as_of_option(episodes) + version + store_option(episodes.store)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of cells in aligned columns."""
    click.echo(aligned(rows))
