"""`movielens-assets signals`: learning curves from training logs."""

import errno
import math
from contextlib import suppress
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.signals import (
    FinalScore,
    SignalsError,
    aggregate,
    final_scores,
    list_warnings,
    write_csv,
    write_page,
)
from movielens_assets.signals.headline import headline_signal
from movielens_assets.signals.loading import Loader
from movielens_assets.signals.server import SignalsServer

_DEFAULT_PAGE = Path("signals.html")
_DEFAULT_PORT = 8050
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _print_headlines(scores: list[FinalScore]) -> None:
    table = Table("group", "signal", "runs", "final mean", "std", "95% interval", box=None, pad_edge=False)
    for index, column in enumerate(table.columns):
        column.justify, column.overflow = "left" if index < 2 else "right", "fold"
    for group in dict.fromkeys(score.group for score in scores):
        own = {score.signal: score for score in scores if score.group == group}
        score = own[headline_signal(own) or ""]
        spread = (
            []
            if math.isnan(score.std)
            else [f"{score.std:.4g}", f"{score.ci_low:.4g} to {score.ci_high:.4g}"]
        )
        names = [Text(printable(name)) for name in (group, score.signal)]
        table.add_row(*names, str(score.n), f"{score.mean:.4g}", *spread)
    Console(highlight=False).print(table)


def _check_replaceable(output: Path, own_start: bytes, loader: Loader) -> None:
    if loader.holds(output):
        raise SignalsError(f"{output} is one of the logs. Choose another file to write.")
    if output.is_file():  # `--csv runs/*.csv` would otherwise write over the first log
        with output.open("rb") as file:
            if not own_start.startswith(file.read(len(own_start))):
                raise SignalsError(f"{output} exists, and this command didn't write it. Choose another file.")


def _serve(loader: Loader, x: str | None, port: int | None) -> None:
    try:
        server = SignalsServer(loader, x, _DEFAULT_PORT if port is None else port)
    except OSError as error:
        if port is not None or error.errno != errno.EADDRINUSE:
            raise SignalsError(f"Can't serve on port {port or _DEFAULT_PORT}: {error.strerror}.") from error
        server = SignalsServer(loader, x)
    with server, suppress(KeyboardInterrupt):
        click.echo(f"Serving on {server.url} (Ctrl+C stops)")
        server.serve_forever()


@click.command("signals")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--x",
    metavar="NAME",
    help="steps, episodes, iterations, epochs, time, or a column's name. Default: the commonest axis.",
)
@click.option(
    "--html", type=_OUTPUT, help=f"Write the page here. Default without other output: {_DEFAULT_PAGE}."
)
@click.option("--csv", type=_OUTPUT, help="Write the unsmoothed statistics here.")
@click.option("--serve", is_flag=True, help="Show the page on loopback, and follow the logs as they grow.")
@click.option(
    "--port", type=click.IntRange(0, 65535), help=f"For --serve. Default: {_DEFAULT_PORT}, or a free one."
)
def command(
    paths: tuple[str, ...], x: str | None, html: Path | None, csv: Path | None, serve: bool, port: int | None
) -> None:
    """Compare learning curves over workers and seeds.

    Each PATH (a file, a folder or a quoted glob) is one group of runs. Workers are averaged within a run,
    then runs within the group. Reads CSV, and the logs of Coach, RLlib and Tune, Stable-Baselines3, d3rlpy
    and TensorBoard.
    """
    if port is not None and not serve:
        raise click.UsageError("--port needs --serve.")
    if not (html or csv or serve):
        html = _DEFAULT_PAGE
    if html and csv and html.resolve() == csv.resolve():
        raise click.UsageError("--html and --csv name the same file.")
    try:
        with progress_bars():
            loader = Loader(paths)
    except SignalsError as error:
        raise SignalsError("\n".join(map(printable, str(error).split("\n")))) from error
    for output, start in ((html, b"<!doctype html>"), (csv, b"group,signal,x,")):
        if output:
            _check_replaceable(output, start, loader)
    groups = loader.groups
    for warning in list_warnings(groups, x):
        click.echo(f"Warning: {printable(warning)}", err=True)
    _print_headlines(final_scores(groups, x))
    if csv:
        write_csv(aggregate(groups, x), csv)
        click.echo(f"Wrote {csv}")
    if html:
        write_page(groups, html, x)
        click.echo(f"Wrote {html}")
    if serve:
        _serve(loader, x, port)
