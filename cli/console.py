"""What every command shares: results on standard output, progress and errors on standard error."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import rich.progress
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from ..runtime.progress import Progress

CHECK_FAILED = 3  # exit status; 1 and 2 are errors
_LOG_INTERVAL = 10.0  # s between progress lines where there is no terminal to draw on

# No markup: paths and names are the user's text.
errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        errors.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else None)


def show_notes() -> None:
    logger = logging.getLogger("steerline")
    logger.handlers, logger.propagate = [_Notes()], False
    logger.setLevel(logging.INFO)


def print_json(document: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def print_link(title: str, path: Path) -> None:
    errors.print(f"{title}: {path.resolve().as_uri()}")


def on_threads(cell: str, threads: int) -> str:
    return f"{cell} ×{threads}" if threads > 1 else cell


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for column, heading in enumerate(headings):
        table.add_column(heading, justify="right" if column else "left")
    for row in rows:
        table.add_row(*map(str, row))
    results.print(table)


@contextlib.contextmanager
def progress_bars() -> Iterator["Progress"]:
    bars = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=errors,
        auto_refresh=False,  # a drawing thread would disturb what is being timed
        disable=not errors.is_terminal,
    )
    tasks: dict[str, rich.progress.TaskID] = {}
    interval = 0.2 if errors.is_terminal else _LOG_INTERVAL
    shown = time.monotonic()

    def report(task: str, done: int, total: int) -> None:
        nonlocal shown
        if task not in tasks:
            tasks[task] = bars.add_task(task, total=total, completed=done)
        elif done < total and time.monotonic() - shown < interval:
            return
        shown = time.monotonic()
        bars.update(tasks[task], completed=done, refresh=True)
        if bars.disable:
            left = bars.tasks[tasks[task]].time_remaining
            errors.print(f"{task}: {done}/{total}" + (f", about {left:.0f} s left" if left else ""))
        if done == total:
            del tasks[task]

    with bars:
        yield report
