"""Charts. They need the `plots` extra, which is loaded only when one is drawn."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .storage import staged_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextlib.contextmanager
def saved_figure(path: Path, width: float, height: float, dpi: int = 100) -> Iterator["Figure"]:
    """A figure of that many inches, which is written to `path` if the block ends well."""
    from matplotlib.figure import Figure

    yield (figure := Figure((width, height), dpi, layout="constrained"))
    with staged_file(path) as partial:
        figure.savefig(partial)
