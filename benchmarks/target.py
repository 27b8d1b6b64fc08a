"""What is being measured: a running service, or a bundle that is served for the occasion."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..client import connect
from ..runtime.bundle import check_trained
from ..runtime.driver import Deployment, Driver
from ..runtime.errors import EngineError
from ..runtime.manifest import Precision
from ..runtime.pilot import Pilot
from ..server import ServiceSettings, served

PATIENCE = 5.0  # s; a benchmark must see a slow answer, not the client's stand-in for it


class Measured(msgspec.Struct, frozen=True, kw_only=True):
    """The part of every result that says what gave it."""

    architecture: str
    trained: bool
    checksum: str
    engine: str
    engine_version: str
    precision: Precision
    threads: int

    @classmethod
    def of(cls, deployment: Deployment) -> "Measured":
        return Measured(
            architecture=deployment.manifest.provenance.architecture,
            trained=deployment.manifest.trained,
            checksum=deployment.checksum,
            engine=deployment.engine.name,
            engine_version=deployment.engine_version,
            precision=deployment.engine.precision,
            threads=deployment.engine.threads,
        )


@contextlib.contextmanager
def open_target(
    target: str | Path,
    *,
    engine: str | None = None,
    precision: str | None = None,
    transport: str | None = None,
    allow_untrained: bool = False,
    trust_engines: bool = False,
    in_process: bool = False,
) -> Iterator[Driver]:
    """A driver that takes RGB frames, for a bundle's folder or a service's URL.

    `in_process` runs a bundle here, as a vehicle does, and gives a service only the usual deadline.
    """
    url, deadline = str(target), None if in_process else PATIENCE
    pins: dict[str, Any] = {
        "engine": engine,
        "precision": precision,
        "allow_untrained": allow_untrained,
        "trust_engines": trust_engines,
    }
    with contextlib.ExitStack() as stack:
        if Path(url).is_dir() or not ("://" in url or re.fullmatch(r"[^/]+:\d+", url)):
            if in_process:
                yield Pilot.load(target, channels="rgb", **pins)
                return
            url = stack.enter_context(served(ServiceSettings(bundle=url, port=0, **pins)))
        driver = stack.enter_context(
            connect(url, channels="rgb", deadline=deadline, transport=transport)
        )
        check_trained(driver.deployment.manifest, target, allow_untrained)
        running = driver.deployment.engine
        if engine not in (None, running.name) or precision not in (None, running.precision):
            raise EngineError(
                f"{url} runs {running}. Give --engine and --precision to `steerline serve`, "
                "or name the bundle in place of the URL."
            )
        yield driver
