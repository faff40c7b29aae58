"""What `export`, `train`, `evaluate` and `recommend` share."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from movielens_assets.cli.summary import month_option, print_warnings, store_option
from movielens_assets.cli.terminal import progress_bars
from movielens_assets.common.errors import StoreError
from movielens_assets.common.periods import current_period, parse_period
from movielens_assets.common.text import aligned
from movielens_assets.dataset import EpisodeDataset
from movielens_assets.episodes.reader import find_episodes
from movielens_assets.episodes.staleness import why_outdated
from movielens_assets.store.choice import existing_store


def open_episodes(
    store: str | None, as_of: str | None, version: str | None, *, build: bool = False
) -> EpisodeDataset:
    """With `build`, a month that the store lacks is made from its recorded source and recipe.

    Commands that ask for that also pair the episodes with later ratings, so they refuse outdated ones.
    """
    opened = existing_store(store)
    is_missing = as_of and not version and as_of not in opened.partitions("episodes")
    period = opened.info().period
    if (
        build
        and as_of
        and parse_period(as_of, period)
        and is_missing
        and opened.info().first_month <= as_of <= current_period(period)
    ):
        from movielens_assets.defs.launch import open_launcher

        with progress_bars(), open_launcher(opened) as launcher:
            launcher.build(as_of)
        click.echo(f"Built the snapshot {as_of}.", err=True)
    episodes = EpisodeDataset(opened, find_episodes(opened, as_of, version))
    if problem := why_outdated(episodes):
        if build:
            raise StoreError(problem)
        print_warnings([problem])
    return episodes


def materialize(
    episodes: EpisodeDataset, assets: Sequence[str], config: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    """One Dagster run over these very episodes. Returns each asset's value."""
    from movielens_assets.defs.launch import open_launcher

    with progress_bars(), open_launcher(episodes.store) as launcher:
        return launcher.materialize(episodes, assets, config)


def same_episodes(episodes: EpisodeDataset) -> str:
    """The options that make a later command use these episodes."""
    store = episodes.store
    is_current = (
        current := store.current("episodes", episodes.as_of)
    ) and current.version == episodes.version
    version = "" if is_current else f" --version {episodes.version}"
    return month_option(episodes) + version + store_option(store)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    click.echo(aligned(rows))
