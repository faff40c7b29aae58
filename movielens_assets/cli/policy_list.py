"""Prints the policies' part of `movielens-assets list`."""

import click

from movielens_assets.cli.on_request import print_table
from movielens_assets.cli.terminal import printable
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.policies.catalog import ASSET, Policies, damage_in, latest_versions, mean_score
from movielens_assets.policies.options import name_and_protocol
from movielens_assets.store import Store

_HEADER = ["policy", "snapshot", "episodes", "seeds", "HR@10", "options"]


def print_policies(store: Store) -> None:
    """Print a row for each of the store's policies. A damaged record is named, and hides no other policy."""
    rows: list[list[str]] = []
    problems: list[DamagedFileError] = []
    for period in store.partitions(ASSET):
        problems += damage_in(store, period).values()
        for version in latest_versions(store, period):
            try:
                policies = Policies.open(store, ASSET, version)
            except DamagedFileError as error:
                problems.append(error)
                continue
            for group in policies.groups:
                try:
                    rows.append(_row(policies, group))
                except DamagedFileError as error:
                    problems.append(error)
    if rows:
        click.echo()
        print_table([_HEADER, *rows])
    for problem in problems:
        click.echo(printable(f"Warning: {problem}"), err=True)


def _row(policies: Policies, group: str) -> list[str]:
    name, _ = name_and_protocol(group)
    seeds = policies.records(group)
    score = mean_score(seeds)
    shown_score = "-" if score is None else f"{score:.3f}"
    return [name, seeds[0].as_of, policies.trained_on, str(len(seeds)), shown_score, seeds[0].flags]
