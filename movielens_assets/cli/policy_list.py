"""Prints the policies' part of `movielens-assets list`."""

from typing import NamedTuple

import click

from movielens_assets.cli.on_request import print_table
from movielens_assets.cli.terminal import printable
from movielens_assets.common.errors import DamagedFileError
from movielens_assets.evaluation.wording import metric_title
from movielens_assets.policies.catalog import ASSET, Policies, damage_in, latest_versions, mean_score
from movielens_assets.policies.options import name_and_protocol
from movielens_assets.policies.promotion import served_policies
from movielens_assets.store import Store


class _Row(NamedTuple):
    """This is one policy's row. Its `metric` is the title of what its score measures."""

    policy: str
    snapshot: str
    episodes: str
    seeds: str
    metric: str
    score: str
    options: str


def print_policies(store: Store) -> None:
    """Print a row for each of the store's policies. A damaged record is named, and hides no other policy."""
    rows: list[_Row] = []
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
        print_table(_as_table(rows))
    try:
        for promoted in served_policies(store)[-1:]:
            click.echo(f"The promoted policy is {promoted.title}.")
    except DamagedFileError as error:
        problems.append(error)
    for problem in dict.fromkeys(map(str, problems)):
        click.echo(printable(f"Warning: {problem}"), err=True)


def _as_table(rows: list[_Row]) -> list[list[str]]:
    """Put a header on the rows. A metric that all the policies share is the title of their scores."""
    table = [list(_Row._fields), *map(list, rows)]
    if len({row.metric for row in rows}) > 1:
        return table
    table[0][_Row._fields.index("score")] = rows[0].metric
    for cells in table:
        del cells[_Row._fields.index("metric")]
    return table


def _row(policies: Policies, group: str) -> _Row:
    name, _ = name_and_protocol(group)
    seeds = policies.records(group)
    score = mean_score(seeds)
    shown_score = "-" if score is None else f"{score:.3f}"
    first = seeds[0]
    metric = metric_title(first.metric)
    return _Row(name, first.as_of, policies.trained_on, str(len(seeds)), metric, shown_score, first.flags)
