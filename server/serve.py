"""Running the service in this process."""

import contextlib
import functools
import gc
import logging
import os
import queue
import signal
import sys
import threading
import uuid
from collections.abc import Callable
from pathlib import Path

import uvicorn

from ..client.vehicle.recording import Recorder
from ..client.wire import TOKEN_VARIABLE
from ..runtime.errors import EngineError, SteerlineError
from ..runtime.hardware import usable_cores
from ..runtime.pilot import Pilot
from .doors import Doors, claim_doors, port_errors
from .local.server import local_server
from .operations.watch import Watch, summary
from .rest.app import create_app
from .rest.limits import BoundedProtocol
from .scheduling.core import Core, Model, describe
from .settings import ServiceSettings

MAX_ENGINE_FAILURES = 10  # in a row; after a CUDA error only a new process recovers
GRACE = 2  # s for requests under way at a shutdown
# Python's own 5 ms is what a frame would wait, several times over, behind another thread's work.
_SWITCH_INTERVAL = 0.0002

_log = logging.getLogger(__name__)


def serve(settings: ServiceSettings, on_ready: Callable[[str], None] = lambda url: None) -> None:
    """Serve until SIGINT or SIGTERM; SIGHUP loads the bundle again. `on_ready` gets the URL."""
    token = os.environ.get(TOKEN_VARIABLE, "")
    swaps: queue.SimpleQueue[None] = queue.SimpleQueue()
    signal.signal(signal.SIGHUP, lambda *_: swaps.put(None))
    with claim_doors(settings, token) as doors, contextlib.ExitStack() as stack:
        recorder = None
        if settings.record:
            recorder = stack.enter_context(
                Recorder(Path(settings.record), settings.record_megabytes)
            )
        load = functools.partial(_load, settings, doors, uuid.uuid4().hex)
        watch = Watch(recorder)
        # With one core, a rehearsal would take it from the very client that it is for.
        core = Core(load(), watch, warm_up=settings.warm_up and usable_cores() > 1)
        watch.serving(core.model)
        server = uvicorn.Server(rest_settings(settings, core, watch, token))
        with port_errors(settings.host, settings.port, "--port"):
            doors.rest.listen()
        stack.enter_context(local_server(doors.local, core, token))
        stack.enter_context(doors.grpc.serving(core, GRACE))
        threading.Thread(
            target=_swap_on_request, args=(swaps, load, core, watch), daemon=True
        ).start()
        for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn hands them back once it has stopped
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        sys.setswitchinterval(_SWITCH_INTERVAL)

        async def check_engine() -> None:
            server.should_exit |= core.model.pilot.engine_failures >= MAX_ENGINE_FAILURES

        server.config.callback_notify, server.config.timeout_notify = check_engine, 0
        gc.freeze()  # a full collection would otherwise walk every module, in the middle of a frame
        where = {"url": doors.url, "grpc_port": doors.grpc.port}
        _log.info("ready", extra={"fields": where | summary(core.model)})
        on_ready(doors.url)
        server.run([doors.rest])
    _log.info("stopped")
    if core.model.pilot.engine_failures >= MAX_ENGINE_FAILURES:
        raise EngineError(
            "The engine keeps failing. Start the service again; the log has the reason."
        )


def _load(settings: ServiceSettings, doors: Doors, instance: str) -> Model:
    pilot = Pilot.load(settings.bundle, channels="rgb", options=settings.options)
    description = describe(
        pilot, instance=instance, grpc_port=doors.grpc.port, local_socket=doors.local.name
    )
    return Model(pilot, description, pilot.training_view())


def _swap_on_request(
    requests: "queue.SimpleQueue[None]", load: Callable[[], Model], core: Core, watch: Watch
) -> None:
    while True:
        requests.get()
        try:
            core.swap(load())
        except Exception as error:  # whatever is wrong with the new bundle, the old one steers on
            unexpected = not isinstance(error, SteerlineError | OSError)
            _log.error(
                "swap refused", extra={"fields": {"reason": str(error)}}, exc_info=unexpected
            )
            watch.swaps.labels("refused").inc()
        else:
            watch.serving(core.model)
            _log.info("swapped", extra={"fields": summary(core.model)})
            watch.swaps.labels("done").inc()


def rest_settings(
    settings: ServiceSettings, core: Core, watch: Watch, token: str
) -> uvicorn.Config:
    config = uvicorn.Config(
        create_app(core, watch, token),
        http=BoundedProtocol,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=GRACE,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    config.load()
    return config
