"""The service inside the test's process, where its clock can be a fake one."""

import contextlib
import threading
from types import SimpleNamespace

import msgspec
import numpy as np
import uvicorn
from painted import FakeClock
from starlette.testclient import TestClient

from steerline.runtime import Bundle, Pilot
from steerline.server import ServiceSettings
from steerline.server.doors import claim_doors
from steerline.server.local.server import local_server
from steerline.server.operations.watch import Watch
from steerline.server.rest.app import create_app
from steerline.server.scheduling.core import Core, Model, describe
from steerline.server.serve import rest_settings


def model_of(pilot, **doors):
    return Model(pilot, describe(pilot, **doors), np.zeros((48, 160, 3), np.uint8))


def changed(pilot, channels="rgb", **changes):
    """The same engine and clock, under a changed manifest."""
    manifest = msgspec.structs.replace(pilot.deployment.manifest, **changes)
    bundle = Bundle(pilot._bundle.folder, manifest)
    return Pilot(bundle, pilot._engine, channels=channels, clock=pilot.clock)


def in_process(pilot, **doors):
    watch = Watch()
    return SimpleNamespace(core=Core(model_of(pilot, **doors), watch), watch=watch)


def http_client(service):
    return TestClient(create_app(service.core, service.watch), base_url="http://127.0.0.1:8000")


@contextlib.contextmanager
def open_doors(bundle, pinned, token="", **settings):
    settings = ServiceSettings(bundle="", port=0, **settings)
    pilot = Pilot.load(bundle.folder, channels="rgb", clock=FakeClock(), **pinned)
    with claim_doors(settings, token) as doors:
        service = in_process(pilot, grpc_port=doors.grpc.port, local_socket=doors.local.name)
        service.url, service.grpc = doors.url, f"127.0.0.1:{doors.grpc.port}"
        service.port, service.local = doors.rest.getsockname()[1], doors.local
        rest = uvicorn.Server(rest_settings(settings, service.core, service.watch, token))
        doors.rest.listen()
        thread = threading.Thread(target=rest.run, args=[[doors.rest]])
        thread.start()
        try:
            with (
                local_server(doors.local, service.core, token),
                doors.grpc.serving(service.core, 0),
            ):
                yield service
        finally:
            rest.should_exit = True
            thread.join()
