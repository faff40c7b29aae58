"""`movielens-assets ui` serves Dagster's webserver and daemon for one store."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import click
import psutil

from movielens_assets.builds import BuildRequest
from movielens_assets.cli import options
from movielens_assets.cli.summary import short_path
from movielens_assets.cli.supervisor import SECONDS_TO_STOP
from movielens_assets.cli.terminal import printable, progress_bars
from movielens_assets.common.errors import MovieLensError
from movielens_assets.common.periods import PeriodUnit
from movielens_assets.config.recipe import Recipe
from movielens_assets.config.settings import Settings
from movielens_assets.defs.factory import build_definitions
from movielens_assets.defs.instance import dagster_home
from movielens_assets.defs.launch import open_launcher
from movielens_assets.store import Store
from movielens_assets.store.choice import existing_store

_HOST = "127.0.0.1"


@click.command("ui")
@click.argument("source", required=False, envvar="MOVIELENS_SOURCE")
@options.store
@options.period
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def command(source: str | None, store: str | None, period: PeriodUnit | None, port: int) -> None:
    """Serve the Dagster UI and daemon on loopback, with the runs that `build` made.

    SOURCE is needed only for a store that doesn't exist yet.
    """
    recipe_file = Settings.read().recipe
    recipe = Recipe.from_file(recipe_file) if recipe_file else None
    opened = _prepared_store(source, store, recipe, period)
    build_definitions(store=opened.url)  # a wrong setting is named here, and not only in an empty UI
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    with suppress(KeyboardInterrupt), dagster_home(opened) as home, _only_server(home, port) as lock:
        if _answers(port):
            raise MovieLensError(f"Port {port} is in use. Choose another with --port.")
        environment = os.environ | {
            "DAGSTER_HOME": str(home),
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "MOVIELENS_STORE": opened.url,
            "MOVIELENS_SOURCE": "",  # the store's own
            "MOVIELENS_RECIPE": str(recipe_file.resolve()) if recipe_file else "",
        }
        log = (home / "ui.log").resolve()
        with _dagster(port, environment, log, lock) as server:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is None:
                click.echo(printable(f"Dagster UI for {opened.info().label}: http://{_HOST}:{port}"))
                click.echo(f"Its log is {short_path(str(log))}. Stop it with Ctrl-C.")
            server.wait()
            raise MovieLensError(f"Dagster stopped. See {short_path(str(log))}.")


def _prepared_store(
    source: str | None, store: str | None, recipe: Recipe | None, period: PeriodUnit | None
) -> Store:
    """Open the store, after reading its source if the store doesn't know that yet."""
    if source is None:
        return existing_store(store)
    with progress_bars():
        request = BuildRequest.of(source, store, recipe)
        info = request.store.find_info()
        if info is None or info.source != request.source or period not in (None, info.period_unit):
            with open_launcher(request.store, {"location": request.source, "period": period}) as launcher:
                launcher.read_source(recipe)  # the partitions start at the first rating
    return request.store


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


@contextmanager
def _only_server(home: Path, port: int) -> Iterator[int]:
    """Take the lock that one store's server holds, and yield its descriptor. Two daemons would race."""
    with (home / "ui.lock").open("a+", encoding="utf-8") as lock:
        deadline = time.monotonic() + SECONDS_TO_STOP + 5
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            lock.seek(0)
            owner, _, its_port = lock.read().partition(" ")
            # If the owner was killed, its server is about to stop, and is waited for.
            if time.monotonic() > deadline or (its_port and _is_running(int(owner))):
                raise MovieLensError(f"This store's UI is running already, at http://{_HOST}:{its_port}.")
            time.sleep(0.2)
        lock.truncate(0)
        lock.write(f"{os.getpid()} {port}")
        lock.flush()
        yield lock.fileno()


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


@contextmanager
def _dagster(
    port: int, environment: dict[str, str], log: Path, lock: int
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `dagster dev` for the length of the block, under a supervisor that shares the lock."""
    # -P keeps the working folder's files from shadowing modules.
    python = [sys.executable, "-P", "-m"]
    dagster = [*python, "dagster", "dev", "--host", _HOST, "--port", str(port)]
    dagster += ["--workspace", str(files("movielens_assets.defs") / "workspace.yaml")]
    with log.open("wb") as output:
        supervisor = subprocess.Popen(
            [*python, "movielens_assets.cli.supervisor", *dagster],
            cwd=log.parent,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[lock],
        )
        try:
            yield supervisor
        finally:
            supervisor.communicate()  # which closes its input, so that it stops Dagster, and waits
