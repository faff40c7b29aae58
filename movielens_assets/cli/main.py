"""The entry point. A subcommand's module is imported only when it runs, so `--help` is instant."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from importlib import import_module

import click

from movielens_assets.common.errors import MovieLensError

# Each name is a module of this package that defines `command`.
SUBCOMMANDS = {
    "build": "Build a snapshot's episodes from a source.",
    "backfill": "Build a range of snapshots.",
    "ui": "Serve the Dagster UI and daemon on loopback.",
    "list": "List a store's snapshots and versions.",
    "show": "Print one user's latest steps, with titles.",
    "prune": "Free space, and on request remove old snapshots or policies.",
    "forget": "Erase users from a store.",
    "export": "Write episodes in a trainer's format.",
    "train": "Train a policy on a snapshot.",
    "evaluate": "Score policies and baselines on later ratings.",
    "promote": "Choose the policy that is served, or roll back.",
    "recommend": "Print a trained policy's top titles for a user.",
    "simulate": "Write a policy's simulated log, with true propensities.",
    "signals": "Compare learning curves over workers and seeds.",
}


class LazyGroup(click.Group):
    """This group imports a subcommand only to run it, and turns our errors into short messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Name the subcommands."""
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import one subcommand."""
        if cmd_name not in SUBCOMMANDS:
            return None
        if cmd_name in ("build", "backfill"):
            # They multiply no matrices, and idle BLAS threads spin.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            # Python's last collections would spend half a second on Dagster's and Ray's objects. These
            # commands run no code of the user's, and have closed their files by the time that they exit.
            atexit.register(gc.freeze)
        command: click.Command = import_module(f"movielens_assets.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the subcommands for `--help`, without importing any."""
        with formatter.section("Commands"):
            formatter.write_dl(list(SUBCOMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        """Run the subcommand. An error that the user can act on is printed without a traceback."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # as `timeout` and systemd send
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except MovieLensError as error:
            from movielens_assets.cli.advice import in_command_words

            raise click.ClickException(in_command_words(error.problem, error.hints)) from error
        except OSError as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(130)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="movielens-assets")
def main() -> None:
    """Turn interaction logs, such as MovieLens, into versioned offline-RL episodes."""
    # Imports make many objects and no garbage, and frequent collections would look through them in vain.
    gc.set_threshold(100_000, 50, 100)
    # The product's own notices, such as a download's licence, and none of its libraries'.
    notices = logging.getLogger("movielens_assets")
    notices.setLevel(logging.INFO)
    notices.handlers, notices.propagate = [logging.StreamHandler()], False
