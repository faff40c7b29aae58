"""The command `movielens-assets signals` compares groups of training runs."""

import errno
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import click
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.signals import (
    FinalScore,
    Group,
    RankingOptions,
    SignalsError,
    aggregate,
    final_scores,
    list_warnings,
    rank,
    write_csv,
    write_page,
    write_scores,
)
from movielens_assets.signals.loading import Loader
from movielens_assets.signals.output import CURVES_OPENING, SCORES_OPENING
from movielens_assets.signals.page import page_opening
from movielens_assets.signals.server import SignalsServer
from movielens_assets.signals.summary import summary_rows

_DEFAULT_PAGE = Path("signals.html")
_DEFAULT_PORT = 8050
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_COLUMN_GAP = 2


def _warn(text: str) -> None:
    """Print a warning on standard error."""
    click.echo(f"Warning: {printable(text)}", err=True)


def _load(paths: tuple[str, ...], group_by: tuple[str, ...], wait: bool) -> Loader:
    """Read the logs, with a progress bar. Each of `group_by` may list several settings."""
    keys = [key.strip() for listed in group_by for key in listed.split(",")]
    try:
        with progress_bars():
            return Loader(paths, list(dict.fromkeys(keys)), wait)
    except SignalsError as error:
        lines = str(error).split("\n")
        raise SignalsError("\n".join(map(printable, lines))) from error


def _check_replaceable(output: Path, own_opening: str, loader: Loader) -> None:
    """Refuse to replace a log, or any file with content that doesn't begin as this command's output does."""
    if loader.is_input(output):
        raise SignalsError(f"{output} is one of the logs. Choose another file to write.")
    if not output.is_file():
        return
    expected = own_opening.encode()
    with output.open("rb") as file:
        opening = file.read(len(expected))
    if opening not in (expected, b""):
        raise SignalsError(f"{output} exists, and this command didn't write it. Choose another file.")


def _select_scores(scores: list[FinalScore], signals: tuple[str, ...]) -> list[FinalScore]:
    """Keep the scores of the named signals, or all of them if none is named."""
    if not signals:
        return scores
    known = list(dict.fromkeys(score.signal for score in scores))
    for signal in signals:
        if signal not in known:
            nearest = ", ".join(map(repr, get_close_matches(signal, known, n=8, cutoff=0)))
            raise SignalsError(f"No log has the signal {signal!r}. The nearest are {nearest}.")
    return [score for score in scores if score.signal in signals]


def _print_table(rows: list[dict[str, str]]) -> None:
    """Print the rows of a ranking. A narrow terminal doesn't get the mean and the standard deviation."""
    titles = list(rows[0])
    needed_width = 0
    for title in titles:
        texts = [title, *(printable(row[title]) for row in rows)]
        needed_width += max(map(cell_len, texts)) + _COLUMN_GAP
    console = Console(highlight=False)
    if not console.is_terminal:  # A pipe or a file gets one line for each group.
        console.width = needed_width
    elif needed_width > console.width + _COLUMN_GAP:
        titles = [title for title in titles if title not in ("mean", "std")]

    names = [Column(title, overflow="fold") for title in titles[:2]]
    numbers = [Column(title, justify="right", no_wrap=True) for title in titles[2:]]
    table = Table(*names, *numbers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(row[title])) for title in titles))
    console.print(table)


def _print_ranking(groups: list[Group], scores: list[FinalScore], options: RankingOptions) -> None:
    """Print the ranking on which the page opens, and name the groups that it lacks."""
    signals = options.signals_to_rank(scores)
    ranked = [score for signal in signals for score in scores if score.signal == signal]
    if not ranked:
        return
    ranked_groups = {score.group for score in ranked}
    for group in groups:
        if group.runs and group.name not in ranked_groups:
            _warn(f"{group.name}: not ranked, for lack of {' or '.join(map(repr, signals))}.")
    _print_table(summary_rows(rank(ranked, options.baseline, options.better), options.baseline))


def _serve(loader: Loader, x: str | None, port: int | None, options: RankingOptions) -> None:
    """Serve the page until the user interrupts. If the default port is taken, use a free one."""
    wanted_port = _DEFAULT_PORT if port is None else port
    try:
        server = SignalsServer(loader, x, wanted_port, options)
    except OSError as error:
        if port is not None or error.errno != errno.EADDRINUSE:
            raise SignalsError(f"Can't serve on port {wanted_port}: {error.strerror}.") from error
        server = SignalsServer(loader, x, 0, options)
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
@click.option("--scores", type=_OUTPUT, help="Write the ranked final scores here, as CSV.")
@click.option(
    "--group-by",
    metavar="SETTING",
    multiple=True,
    help="Pool the runs by this setting of their params.json or hparams.yaml. Repeatable, or lr,gamma.",
)
@click.option(
    "--signal", "signals", metavar="NAME", multiple=True, help="Rank the groups by this. Repeatable."
)
@click.option("--baseline", metavar="GROUP", help="Compare each group with this one. Default: with the best.")
@click.option(
    "--better",
    type=click.Choice(["higher", "lower"]),
    help="Which final scores win. Default: lower for names such as loss and error.",
)
@click.option("--serve", is_flag=True, help="Show the page on loopback, and follow the logs as they grow.")
@click.option(
    "--port", type=click.IntRange(0, 65535), help=f"For --serve. Default: {_DEFAULT_PORT}, or a free one."
)
def command(
    paths: tuple[str, ...],
    x: str | None,
    html: Path | None,
    csv: Path | None,
    scores: Path | None,
    group_by: tuple[str, ...],
    signals: tuple[str, ...],
    baseline: str | None,
    better: str | None,
    serve: bool,
    port: int | None,
) -> None:
    """Compare learning curves over workers and seeds.

    Each PATH (a file, a folder or a quoted glob) is one group of runs. Workers are averaged within a run,
    then runs within the group. Reads CSV, and the logs of Coach, RLlib and Tune, Stable-Baselines3, d3rlpy,
    Spinning Up, TensorBoard, MLflow and Hugging Face.
    """
    if port is not None and not serve:
        raise click.UsageError("--port needs --serve.")
    if not (html or csv or scores or serve):
        html = _DEFAULT_PAGE
    openings = [(html, page_opening()), (csv, CURVES_OPENING), (scores, SCORES_OPENING)]
    outputs = [(path, opening) for path, opening in openings if path]
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise click.UsageError("Two of --html, --csv and --scores name the same file.")

    loader = _load(paths, group_by, wait=not outputs)
    for path, opening in outputs:
        _check_replaceable(path, opening, loader)
    groups = loader.groups
    options = RankingOptions(signals, baseline, better)
    if not any(group.runs for group in groups):
        for group in groups:
            for warning in group.warnings:
                _warn(warning)
        click.echo("No log is readable yet. The page will show them as they appear.")
        _serve(loader, x, port, options)
        return

    for warning in list_warnings(groups, x):
        _warn(warning)
    selected_scores = _select_scores(final_scores(groups, x), signals)
    _print_ranking(groups, selected_scores, options)
    if scores:
        write_scores(rank(selected_scores, baseline, better), scores)
        click.echo(f"Wrote {scores}")
    if csv:
        write_csv(aggregate(groups, x), csv)
        click.echo(f"Wrote {csv}")
    if html:
        write_page(groups, html, x, ranking=options)
        click.echo(f"Wrote {html}")
    if serve:
        _serve(loader, x, port, options)
