"""`movielens-assets recommend`"""

import csv
import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.evaluation.tables import write_table
from movielens_assets.policies.catalog import load_policy

if TYPE_CHECKING:
    import pandas as pd


def _listed(ctx: click.Context, parameter: click.Parameter, value: str | None) -> list[str] | None:
    """Read as a row of CSV, so that an id with a comma can be quoted."""
    if value is None:
        return None
    cells = (cell.strip() for row in csv.reader(value.splitlines(), skipinitialspace=True) for cell in row)
    return list(filter(None, cells))


def _numbers(ctx: click.Context, parameter: click.Parameter, value: str | None) -> list[float] | None:
    cells = _listed(ctx, parameter, value)
    return None if cells is None else [click.FLOAT(cell, parameter, ctx) for cell in cells]


def _fields(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("Give FIELD=VALUE, such as gender=F.")
    return {name.strip(): text.strip() for value in values for name, _, text in [value.partition("=")]}


def _table_file(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix not in (".csv", ".parquet"):
        raise click.BadParameter("The name must end in .csv or .parquet.")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"There is no folder {path.parent}.")
    return path


@click.command("recommend")
@click.argument("user_ids", metavar="[USER_ID]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Every user of the snapshot. Needs --out or --json.")
@click.option("--history", metavar="ID,ID", callback=_listed, help="Someone new's movies, oldest first.")
@click.option("--ratings", metavar="N,N", callback=_numbers, help="Of those movies. [default: all liked]")
@click.option("--profile", metavar="FIELD=VALUE", multiple=True, callback=_fields, help="Of someone new.")
@click.option("--top", "--k", type=click.IntRange(1), default=10, show_default=True, help="How many movies.")
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_table_file,
    help="Write the lists to this .csv or .parquet file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print only the rows, as a list of objects.")
@click.option(
    "--policy", "--algorithm", "name", metavar="NAME", help="[default: the one with the best score]"
)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--trained-on",
    metavar="SNAPSHOT",
    callback=options.check_period,
    help="The policy's snapshot. [default: the latest up to --as-of that has one]",
)
@options.store
@options.as_of
@options.version
def command(
    user_ids: tuple[str, ...],
    everyone: bool,
    history: list[str] | None,
    ratings: list[float] | None,
    profile: dict[str, str],
    top: int,
    out: Path | None,
    as_json: bool,
    name: str | None,
    seed: int,
    trained_on: str | None,
    store: str | None,
    as_of: str | None,
    version: str | None,
) -> None:
    """List a trained policy's best movies for users, or for someone new."""
    if bool(user_ids) + everyone + (history is not None) != 1:
        raise click.UsageError("Give one of: user ids, --all, or --history ID,ID.")
    if everyone and not (out or as_json):
        raise click.UsageError("--all needs --out FILE, ending in .csv or .parquet, or --json.")
    episodes = on_request.open_episodes(store, as_of, version)
    policy = load_policy(episodes, name, seed, trained_on)
    with progress_bars():
        lists = policy.recommend(user_ids or None, history, top, ratings=ratings, profile=profile)
    source = f"of {printable(episodes.store.info().label)}, as of {episodes.as_of}, by the {policy.title}"
    if out:
        write_table(lists, out)
        click.echo(f"Wrote {len(lists):,} rows to {printable(str(out))}: movies {source}", err=as_json)
    if as_json:
        click.echo(json.dumps(lists.to_dict("records"), indent=1))
    elif not out:
        genres = episodes.movies.set_index("movie_id")["genres"]
        shown = {f"User {user}": lists[lists["user_id"].astype(str) == user] for user in user_ids}
        for number, (who, rows) in enumerate((shown or {"A new user": lists}).items()):
            click.echo("\n" * (number > 0) + f"{printable(who)} {source}")
            _print_list(rows, genres)


def _print_list(rows: "pd.DataFrame", genres: "pd.Series") -> None:
    if rows.empty:
        click.echo("The user has rated every movie that the policy knows.")
        return
    columns = rows["rank"], rows["score"], rows["movie_id"], rows["title"], genres.loc[rows["movie_id"]]
    cells = [
        [str(rank), f"{chance:.1%}", str(movie), title, ", ".join(labels)]
        for rank, chance, movie, title, labels in zip(*columns, strict=True)
    ]
    header = ["rank", "chance", "movie", "title", "genres"]
    on_request.print_table([header, *([printable(cell) for cell in row] for row in cells)])
