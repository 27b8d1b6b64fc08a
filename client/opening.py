"""A driver for whatever the user has named: a bundle's folder, or a service's URL."""

import re
from pathlib import Path

from ..runtime.bundle import check_trained
from ..runtime.driver import Driver
from ..runtime.errors import EngineError
from ..runtime.options import EngineOptions
from ..runtime.pilot import Pilot
from .remote import connect


def is_url(target: str | Path) -> bool:
    return not Path(target).is_dir() and bool(re.search(r"://|^[^/]+:\d+$", str(target)))


def open_driver(
    target: str | Path,
    options: EngineOptions,
    *,
    deadline: float | None = None,
    transport: str | None = None,
) -> Driver:
    """It takes RGB frames. A bundle runs in this process, as on a vehicle."""
    if not is_url(target):
        return Pilot.load(target, channels="rgb", options=options)
    driver = connect(str(target), channels="rgb", deadline=deadline, transport=transport)
    check_trained(driver.deployment.manifest, target, options)
    running = driver.deployment.engine
    other_engine = options.engine not in (None, running.name)
    if other_engine or options.precision not in (None, running.precision):
        raise EngineError(
            f"{target} runs {running}. Give --engine and --precision to `steerline serve`, "
            "or name the bundle in place of the URL."
        )
    return driver
