"""Progress bars, and users' text made safe for a terminal."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from movielens_assets.common import progress

_SECONDS_BETWEEN_LINES = 5


def printable(text: str) -> str:
    """Replace control characters, so that a title can't move the cursor or recolour the screen."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show reported progress on standard error: bars on a terminal, and a line now and then in a log."""
    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    tasks: dict[str, TaskID] = {}
    last_line = bars.get_time()

    def show(label: str, done: float, total: float | None) -> None:
        nonlocal last_line
        if label not in tasks:
            tasks[label] = bars.add_task(label)
        bars.update(tasks[label], completed=done, total=total, visible=done != total)
        if bars.disable and total and bars.get_time() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = bars.get_time()
            console.print(f"{label}: {done / total:.0%}", markup=False, highlight=False)

    with bars, progress.listening(show):
        yield
