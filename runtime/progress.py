"""How long jobs report progress without knowing who is watching."""

from collections.abc import Callable

# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """Progress that nobody watches."""


def noting(progress: Progress, note: str) -> Progress:
    return lambda task, done, total: progress(f"{task}, {note}", done, total)
