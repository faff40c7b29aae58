"""Defines `movielens-assets recommend`."""

import csv
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from movielens_assets.cli import on_request, options
from movielens_assets.cli.flags import flags_of, given
from movielens_assets.cli.simulation_flags import allow_local_policies
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.evaluation.tables import write_table
from movielens_assets.policies.recommendations import RecommendationOptions

if TYPE_CHECKING:
    import pandas as pd


def _parse_list(ctx: click.Context, parameter: click.Parameter, value: str | None) -> list[str] | None:
    """Split a list as a row of CSV, so that an id with a comma can be quoted."""
    if value is None:
        return None
    rows = csv.reader(value.splitlines(), skipinitialspace=True)
    return [cell.strip() for row in rows for cell in row if cell.strip()]


def _parse_fields(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    fields = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not equals:
            raise click.BadParameter("Give FIELD=VALUE, such as gender=F.")
        fields[name.strip()] = text.strip()
    return fields


def _check_table_file(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix not in (".csv", ".parquet"):
        raise click.BadParameter("The name must end in .csv or .parquet.")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"There is no folder {path.parent}.")
    return path


@click.command("recommend")
@click.argument("user_ids", metavar="[USER_ID]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Every user of the snapshot. Needs --out or --json.")
@click.option(
    "--history",
    metavar="ID,ID",
    callback=_parse_list,
    help="Someone new's movies, oldest first. With one USER_ID, that user's since the snapshot.",
)
@click.option(
    "--ratings",
    "--events",
    metavar="N,N",
    callback=_parse_list,
    help="Their rating or event label for each of those movies. By default, they liked them all.",
)
@click.option("--same-visit", is_flag=True, help="The visit of the last step goes on, and no new one starts.")
@click.option(
    "--profile",
    metavar="FIELD=VALUE",
    multiple=True,
    callback=_parse_fields,
    help="A field of their profile.",
)
@click.option(
    "--context",
    metavar="FIELD=VALUE",
    multiple=True,
    callback=_parse_fields,
    help="A feature of the request's context, such as device=phone.",
)
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_check_table_file,
    help="Write the lists to this .csv or .parquet file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print only the rows, as a list of objects.")
@flags_of(
    RecommendationOptions,
    policy={"names": ["--policy", "--algorithm"], "metavar": "NAME"},
    trained_on={"metavar": "SNAPSHOT", "callback": options.check_period},
    k={"names": ["--top", "--k"], "type": click.IntRange(1)},
)
@options.store
@options.as_of
@options.version
def command(
    user_ids: tuple[str, ...],
    everyone: bool,
    history: list[str] | None,
    ratings: list[str] | None,
    same_visit: bool,
    profile: dict[str, str],
    context: dict[str, str],
    out: Path | None,
    as_json: bool,
    store: str | None,
    as_of: str | None,
    version: str | None,
    **flags: Any,
) -> None:
    """List the promoted policy's best movies, or another's, for users or for someone new."""
    if everyone == (bool(user_ids) or history is not None):
        raise click.UsageError("Give user ids, --history ID,ID, or one user id and a history. Or give --all.")
    if everyone and not (out or as_json):
        raise click.UsageError("--all needs --out FILE, ending in .csv or .parquet, or --json.")
    request = RecommendationOptions.checked(**given(flags))
    episodes = on_request.open_episodes(store, as_of, version)
    allow_local_policies([request.policy or ""])
    policy = request.load_policy(episodes)
    with progress_bars():
        lists = policy.recommend(
            user_ids or None,
            history,
            request.k,
            ratings=ratings,
            profile=profile,
            context=context,
            new_visit=not same_visit,
        )

    source = f"of {printable(episodes.store.info().label)}, as of {episodes.as_of}, by the {policy.title}"
    if out:
        write_table(lists, out)
        click.echo(f"Wrote {len(lists):,} rows to {printable(str(out))}: movies {source}", err=as_json)
    if as_json:
        click.echo(json.dumps(lists.to_dict("records"), indent=1))
    elif not out:
        genres = episodes.movies.set_index("movie_id")["genres"]
        _print_lists(lists, user_ids, source, genres, are_chances=policy.gives_chances)


def _print_lists(
    lists: "pd.DataFrame", user_ids: tuple[str, ...], source: str, genres: "pd.Series", *, are_chances: bool
) -> None:
    """Print a heading and a table for each user or, without users, for someone new."""
    if not user_ids:
        click.echo(f"A new user {source}")
        _print_list(lists, genres, are_chances)
    for number, user in enumerate(dict.fromkeys(user_ids)):
        if number > 0:
            click.echo()
        click.echo(f"User {printable(user)} {source}")
        _print_list(lists[lists["user_id"].astype(str) == user], genres, are_chances)


def _print_list(rows: "pd.DataFrame", genres: "pd.Series", are_chances: bool) -> None:
    if rows.empty:
        click.echo("The user has rated every movie that the policy knows and that is available.")
        return
    table = [["rank", "chance" if are_chances else "score", "movie", "title", "genres"]]
    for row in rows.to_dict("records"):
        labels = ", ".join(genres.loc[row["movie_id"]])
        score = f"{row['score']:.1%}" if are_chances else f"{row['score']:.4g}"
        cells = [str(row["rank"]), score, str(row["movie_id"]), row["title"], labels]
        table.append([printable(cell) for cell in cells])
    on_request.print_table(table)
