"""What is being measured: a running service, or a bundle that is served for the occasion."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..client.opening import is_url, open_driver
from ..runtime.driver import Driver
from ..runtime.options import USUAL_OPTIONS, EngineOptions
from ..server import ServiceSettings, served

PATIENCE = 5.0  # s; a benchmark must see a slow answer, not the client's stand-in for it


@contextlib.contextmanager
def open_target(
    target: str | Path,
    options: EngineOptions = USUAL_OPTIONS,
    *,
    transport: str | None = None,
    **changes: Any,
) -> Iterator[Driver]:
    """A driver that takes RGB frames, always through a service. `changes` are to the `options`."""
    options = msgspec.structs.replace(options, **changes)
    settings = ServiceSettings(bundle=str(target), port=0, options=options)
    with (
        contextlib.nullcontext(target) if is_url(target) else served(settings) as url,
        open_driver(url, options, deadline=PATIENCE, transport=transport) as driver,
    ):
        yield driver
