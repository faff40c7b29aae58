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
            last_line = bars.get_time()
        bars.update(tasks[label], completed=done, total=total, visible=done != total)
        share = done / total if total else 0
        # A log gets a line only from the middle of work that is taking a while.
        if bars.disable and 0.01 <= share < 1 and bars.get_time() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = bars.get_time()
            console.print(f"{label}: {share:.0%}", markup=False, highlight=False)

    with bars, progress.listening(show):
        yield
