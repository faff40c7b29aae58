"""The policies' part of `movielens-assets list`."""

import click

from movielens_assets.cli.on_request import print_table
from movielens_assets.cli.terminal import printable
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.policies.catalog import ASSET, Policies, damage_in, latest_versions, mean_score
from movielens_assets.policies.options import name_and_protocol
from movielens_assets.store import Store


def print_policies(store: Store) -> None:
    """Nothing, if the store has none. Damage is named, and hides no other policy."""
    rows: list[list[str]] = []
    problems: list[DamagedFileError] = []
    for month in store.partitions(ASSET):
        problems += damage_in(store, month).values()
        for version in latest_versions(store, month):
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
        print_table([["policy", "snapshot", "episodes", "seeds", "HR@10", "options"], *rows])
    for problem in problems:
        click.echo(printable(f"Warning: {problem}"), err=True)


def _row(policies: Policies, group: str) -> list[str]:
    seeds = policies.records(group)
    score, first = mean_score(seeds), seeds[0]
    shown = "-" if score is None else f"{score:.3f}"
    return [
        name_and_protocol(group)[0],
        first.as_of,
        policies.trained_on,
        str(len(seeds)),
        shown,
        first.flags,
    ]
