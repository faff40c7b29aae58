"""Options that several subcommands share."""

from pathlib import Path
from typing import get_args

import click

from movielens_assets.common import periods


def check_period(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    return None if value is None else periods.parse_period(value)


def check_begun_period(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    return None if value is None else periods.parse_begun_period(value)


store = click.option(
    "--store",
    metavar="PATH",
    envvar="MOVIELENS_STORE",
    help="A folder or an s3:// prefix. [default: in ./movielens-store]",
)
as_of = click.option(
    "--as-of", metavar="YYYY-MM", callback=check_period, help="The snapshot. [default: the newest]"
)
version = click.option("--version", help="An earlier version, as `list` shows it.")
recipe = click.option(
    "--recipe",
    "recipe_file",
    metavar="FILE.toml",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Recipe keys, in place of the defaults.",
)
assignments = click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="One recipe key.")
source_shrank = click.option(
    "--source-shrank", is_flag=True, help="Accept a log that has lost over 5% of its ratings."
)
source_moved = click.option(
    "--source-moved", is_flag=True, help="SOURCE is the store's source, in a new place."
)
period = click.option(
    "--period",
    type=click.Choice(get_args(periods.PeriodUnit)),
    help="What a new store has a snapshot for. A day is written YYYY-MM-DD. [default: month]",
)
