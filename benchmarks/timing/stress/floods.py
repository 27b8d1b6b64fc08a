"""One vehicle's latency while another process floods the service, or stalls inside requests."""

import contextlib
import itertools
import os
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import cv2
import msgspec
import numpy as np

from ....client import connect, wire
from ....client.transports.base import Address
from ....client.transports.http import RestTransport
from ....client.transports.local import socket_folder
from ....client.wire import TRANSPORTS
from ....runtime.children import calling, child_process
from ....runtime.preprocess import preprocess
from ....runtime.progress import Progress, silent
from ..latency import changing_frames
from .watching import Watched, watch

CONNECTIONS = 16
LOADS = (*(f"{name} flood" for name in TRANSPORTS), "batch flood", "JPEG flood", "stalls")
_SLACK = 30.0  # s after which a load ends by itself, whatever has become of us


class FloodResult(Watched, frozen=True, kw_only=True):
    transport: str
    load: str
    load_requests: int  # answered meanwhile; for stalls, left hanging


def measure_floods(url: str, seconds: float, progress: Progress = silent) -> list[FloodResult]:
    results = []
    for load in LOADS:
        command = calling(f"{__name__}:_load", url, load, str(len(TRANSPORTS) * seconds + _SLACK))
        # It writes a byte there for each request.
        with (
            tempfile.TemporaryFile(buffering=0) as tally,
            child_process(command, stdout=tally) as process,
        ):
            while tally.tell() < CONNECTIONS and process.poll() is None:
                time.sleep(0.05)
            for transport in TRANSPORTS:
                before = 0 if load == "stalls" else tally.tell()
                with connect(url, channels="rgb", transport=transport) as driver:
                    watched = msgspec.structs.asdict(watch(driver, seconds))
                requests = tally.tell() - before
                results.append(
                    FloodResult(**watched, transport=transport, load=load, load_requests=requests)
                )
                progress("Floods", len(results), len(LOADS) * len(TRANSPORTS))
    return results


def _load(url: str, load: str, seconds: str) -> None:
    ends = time.monotonic() + float(seconds)

    def repeat(_: int) -> None:
        with contextlib.ExitStack() as stack:
            send = _sender(url, load, stack)
            while time.monotonic() < ends:
                send()
                os.write(sys.stdout.fileno(), b".")
                if load == "stalls":
                    time.sleep(5.0)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(repeat, range(CONNECTIONS)))


def _sender(url: str, load: str, stack: contextlib.ExitStack) -> Callable[[], Any]:
    by_name = {f"{name} flood": name for name in TRANSPORTS}
    driver = stack.enter_context(connect(url, channels="rgb", transport=by_name.get(load)))
    camera = driver.deployment.manifest.camera
    frames = changing_frames(camera, count=2)
    views = np.stack([preprocess(frame, camera, "rgb") for frame in frames])
    if load == "batch flood":
        batch, names = np.resize(views, (wire.MAX_BATCH, *views.shape[1:])), range(wire.MAX_BATCH)
        times = itertools.count()
        return lambda: driver.steer_batch(batch, streams=list(map(str, names)), now=next(times))
    if load == "JPEG flood":
        rest = stack.enter_context(contextlib.closing(RestTransport(Address.parse(url))))
        jpeg = cv2.imencode(".jpg", frames[0])[1].tobytes()
        return lambda: rest.request("POST", wire.STEER_PATH, jpeg, time.monotonic() + _SLACK)
    if load == "stalls":
        assert isinstance(driver.deployment, wire.Description)
        description = driver.deployment
        return lambda: _stall(url, description, stack)
    endless = itertools.cycle(views)
    return lambda: driver.steer(next(endless))


def _stall(url: str, description: wire.Description, stack: contextlib.ExitStack) -> None:
    """Half a request on each transport."""
    host, port = urlsplit(url).hostname, urlsplit(url).port
    head = f"POST {wire.STEER_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 90000\r\n\r\n"
    stack.close()
    for family, address, half in (
        (socket.AF_INET, (host, port), head.encode() + bytes(40000)),
        (socket.AF_INET, (host, description.grpc_port), b"PRI * HTTP/2.0\r\n"),
        (socket.AF_UNIX, str(socket_folder() / description.local_socket), b"\xff\xff\0\0\0"),
    ):
        connection = stack.enter_context(socket.socket(family))
        connection.connect(address)
        connection.sendall(half)
