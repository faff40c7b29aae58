"""Flags that several subcommands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from movielens_assets.cli.advice import SUBCOMMAND_CONTEXT
from movielens_assets.common import periods
from movielens_assets.config.recipe import Recipe


def check_period(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """Refuse a flag's value unless it is a month or a day."""
    return None if value is None else periods.parse_period(value)


def check_begun_period(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """Refuse a flag's value unless it is a month or a day that has begun."""
    return None if value is None else periods.parse_begun_period(value)


def _remember_context(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """Keep the subcommand's arguments, so that advice about a store can repeat them."""
    ctx.meta[SUBCOMMAND_CONTEXT] = ctx
    return value


store = click.option(
    "--store",
    metavar="PATH",
    envvar="MOVIELENS_STORE",
    callback=_remember_context,
    help="A folder or an s3:// prefix. [default: in ./movielens-store]",
)
as_of = click.option(
    "--as-of",
    metavar="PERIOD",
    callback=check_period,
    help="The snapshot, such as 2000-12. [default: the newest]",
)
version = click.option("--version", help="An earlier version, as `list` shows it.")
period = click.option(
    "--period",
    type=click.Choice(get_args(periods.PeriodUnit)),
    help="What a new store has a snapshot for. A day is written YYYY-MM-DD. [default: month]",
)

_BUILD_FLAGS = [
    click.argument("source"),
    store,
    click.option(
        "--recipe",
        "recipe_file",
        metavar="FILE.toml|defaults",
        help="The recipe's keys. With neither --recipe nor --set, the store's recipe is kept.",
    ),
    click.option(
        "--set",
        "assignments",
        metavar="KEY=VALUE",
        multiple=True,
        help="One recipe key. Keys that you don't give have their defaults.",
    ),
    period,
    click.option("--source-moved", is_flag=True, help="SOURCE is the store's source, in a new place."),
    click.option("--source-shrank", is_flag=True, help="Accept a log that has lost over 5% of its ratings."),
]


def build_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the argument and the flags that `build` and `backfill` share."""
    for flag in reversed(_BUILD_FLAGS):
        command = flag(command)
    return command


def given_recipe(recipe_file: str | None, assignments: tuple[str, ...]) -> Recipe | None:
    """Make the recipe that `--recipe` and `--set` give, or return None if the store's is to be kept."""
    if recipe_file is None and not assignments:
        return None
    base = Recipe() if recipe_file in (None, "defaults") else Recipe.from_file(Path(str(recipe_file)))
    return base.with_assignments(assignments)
