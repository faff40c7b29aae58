"""`movielens-assets signals`: learning curves from training logs."""

import errno
import math
from collections import defaultdict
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
    SignalsError,
    Standing,
    aggregate,
    final_scores,
    list_warnings,
    rank,
    write_csv,
    write_page,
    write_scores,
)
from movielens_assets.signals.headline import headline_signal, headline_signals
from movielens_assets.signals.loading import Loader
from movielens_assets.signals.server import SignalsServer

_DEFAULT_PAGE = Path("signals.html")
_DEFAULT_PORT = 8050
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _with_interval(value: float, low: float, high: float, spec: str) -> str:
    return f"{value:{spec}}" + ("" if math.isnan(low) else f" [{low:{spec}}, {high:{spec}}]")


def _headlines(scores: list[FinalScore]) -> list[FinalScore]:
    """Each group's main signal: the one that the page opens on, or else its own."""
    by_group: dict[str, dict[str, FinalScore]] = defaultdict(dict)
    for score in scores:
        by_group[score.group][score.signal] = score
    shared = headline_signals(list(by_group.values()))
    return [
        own[next((s for s in shared if s in own), headline_signal(own) or "")] for own in by_group.values()
    ]


def _row(standing: Standing, baseline: str | None) -> dict[str, str]:
    score = standing.score
    chance = _with_interval(standing.probability, standing.probability_low, standing.probability_high, ".2f")
    if standing.versus == score.group:
        chance = "baseline" if score.group == baseline else f"best ({standing.better} wins)"
    return {
        "group": printable(score.group),
        "signal": printable(score.signal),
        "runs": str(score.n),
        "mean": f"{score.mean:.4g}",
        "std": "" if math.isnan(score.std) else f"{score.std:.4g}",
        "IQM [95%]": _with_interval(score.iqm, score.iqm_low, score.iqm_high, ".4g"),
        f"P(beats {'baseline' if baseline else 'best'}) [95%]": chance,
    }


def _print_standings(standings: list[Standing], baseline: str | None) -> None:
    rows = [_row(standing, baseline) for standing in standings]
    titles = list(rows[0])
    if all(math.isnan(standing.probability) for standing in standings):
        titles.pop()
    console = Console(highlight=False)
    needed = sum(max(cell_len(title), *(cell_len(row[title]) for row in rows)) + 2 for title in titles)
    if not console.is_terminal:  # a pipe or a file gets one line for each group
        console.width = needed
    elif needed > console.width + 2:
        titles = [title for title in titles if title not in ("mean", "std")]
    names = [Column(title, overflow="fold") for title in titles[:2]]
    numbers = [Column(title, justify="right", no_wrap=True) for title in titles[2:]]
    table = Table(*names, *numbers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(row[title]) for title in titles))
    console.print(table)


def _scores_of(groups: list[Group], x: str | None, signals: tuple[str, ...]) -> list[FinalScore]:
    scores = final_scores(groups, x)
    known = list(dict.fromkeys(score.signal for score in scores))
    for signal in signals:
        if signal not in known:
            nearest = get_close_matches(signal, known, n=8, cutoff=0)
            raise SignalsError(
                f"No log has the signal {signal!r}. The nearest are {', '.join(map(repr, nearest))}."
            )
    return [score for score in scores if not signals or score.signal in signals]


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
    starts = [(html, b"<!doctype html>"), (csv, b"group,signal,x,"), (scores, b"group,signal,n,iqm,")]
    outputs = [(path, start) for path, start in starts if path]
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise click.UsageError("Two of --html, --csv and --scores name the same file.")
    keys = list(dict.fromkeys(key.strip() for keys in group_by for key in keys.split(",")))
    try:
        with progress_bars():
            loader = Loader(paths, keys, wait=not outputs)
    except SignalsError as error:
        raise SignalsError("\n".join(map(printable, str(error).split("\n")))) from error
    for output, start in outputs:
        _check_replaceable(output, start, loader)
    groups = loader.groups
    if not any(group.runs for group in groups):
        click.echo("No log is readable yet. The page will show them as they appear.")
        return _serve(loader, x, port)
    for warning in list_warnings(groups, x):
        click.echo(f"Warning: {printable(warning)}", err=True)
    finals = _scores_of(groups, x, signals)
    if finals:
        _print_standings(rank(finals if signals else _headlines(finals), baseline, better), baseline)
    if scores:
        write_scores(rank(finals, baseline, better), scores)
        click.echo(f"Wrote {scores}")
    if csv:
        write_csv(aggregate(groups, x), csv)
        click.echo(f"Wrote {csv}")
    if html:
        write_page(groups, html, x)
        click.echo(f"Wrote {html}")
    return _serve(loader, x, port) if serve else None
