"""Runs a subcommand in this process, which saves a second or two of imports."""

import io
from contextlib import redirect_stdout

from movielens_assets.cli.main import main


def invoke(name, *arguments):
    """Return what the subcommand printed. Its errors are raised, and not printed."""
    with redirect_stdout(io.StringIO()) as printed:
        main.get_command(None, name).main(list(map(str, arguments)), standalone_mode=False)
    return printed.getvalue()
