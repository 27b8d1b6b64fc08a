"""A Driver whose model runs in a service."""

import itertools
import os
import time
import uuid
from collections.abc import Sequence
from http import HTTPStatus

import msgspec

from ..runtime.arrays import Pixels
from ..runtime.command import Command, FrameInfo, Status
from ..runtime.driver import Clock, Deployment, Driver
from ..runtime.errors import ServiceError, check_positive
from ..runtime.preprocess import Channels
from ..runtime.safety import Streams
from .http import HttpConnection
from .wire import (
    BATCH_PATH,
    MAX_BATCH,
    MODEL_PATH,
    MSGPACK,
    TOKEN_VARIABLE,
    BatchReply,
    BatchRequest,
    Refusal,
)

CONNECT_TIMEOUT = 5.0  # s
# Not a deadline: a score is abandoned, never changed, if the service hangs for this long.
SIMULATION_TIMEOUT = 600.0  # s

_REPLY = msgspec.msgpack.Decoder(BatchReply)


class _ModelChangedError(ServiceError):
    pass


class RemoteDriver(Driver):
    def __init__(
        self, url: str, channels: Channels, deadline: float, token: str | None, clock: Clock
    ) -> None:
        self.url, self.deadline = url, deadline
        check_positive(self, "deadline")
        self._connection = HttpConnection(url, token)
        self._name = uuid.uuid4().hex  # keeps our streams apart from other clients'
        super().__init__(self._describe(CONNECT_TIMEOUT), channels, clock)
        manifest = self.deployment.manifest
        self._last_good = Streams(manifest.vehicle, manifest.limits)

    def answer(self, views: Pixels, infos: Sequence[FrameInfo], *, realtime: bool) -> list[Command]:
        if not realtime:
            return self._ask(views, infos, False, SIMULATION_TIMEOUT)
        sent = self._clock()
        try:
            commands, problem = self._ask(views, infos, True, self.deadline), ""
        except ServiceError as error:
            commands, problem = [], str(error)
        waited = self._clock() - sent
        checked = []
        for info, command in itertools.zip_longest(infos, commands):
            # The service cannot know how long the frame and its answer were on the way.
            aged = msgspec.structs.replace(info, age=info.age + waited)
            stream = self._last_good.get(info.stream)
            if problem or (command.usable and stream.lateness(aged)):
                command = stream.miss(problem or stream.lateness(aged), aged)
            elif command.curvature is not None and command.status is not Status.HELD:
                stream.remember(command.curvature, info.captured_at)
            checked.append(command)
        return checked

    def _ask(
        self, views: Pixels, infos: Sequence[FrameInfo], realtime: bool, timeout: float
    ) -> list[Command]:
        started = time.perf_counter()
        commands: list[Command] = []
        stages = self.stage_seconds
        served = 0.0
        for first in range(0, len(infos), MAX_BATCH):
            part = slice(first, first + MAX_BATCH)
            request = BatchRequest(
                self._name, self.deployment.checksum, realtime, list(infos[part]), views[part].data
            )
            left = timeout - (time.perf_counter() - started)
            try:
                body = self._request("POST", BATCH_PATH, left, msgspec.msgpack.encode(request))
                reply = _REPLY.decode(body)
            except _ModelChangedError:
                if realtime:  # the next frame is cropped for the new model
                    self.deployment = self._describe(timeout - (time.perf_counter() - started))
                raise
            except msgspec.DecodeError as problem:
                raise ServiceError(
                    f"{self.url} gave a reply that is not Steerline's: {problem}."
                ) from None
            commands += reply.commands
            for stage, seconds in reply.stage_seconds.items():
                stages[stage] = stages.get(stage, 0.0) + seconds
                served += seconds
        stages["transport"] = time.perf_counter() - started - served
        return commands

    def _describe(self, timeout: float) -> Deployment:
        try:
            return msgspec.json.decode(self._request("GET", MODEL_PATH, timeout), type=Deployment)
        except msgspec.DecodeError:
            raise self._stranger() from None

    def _request(self, method: str, path: str, timeout: float, body: bytes = b"") -> bytearray:
        try:
            status, reply = self._connection.request(
                method, path, timeout, body, MSGPACK if body else ""
            )
        except OSError as problem:
            raise ServiceError(
                f"No answer from {self.url}: {problem.strerror or problem}. "
                "Check that `steerline serve` is running there."
            ) from None
        if status == HTTPStatus.OK:
            return reply
        try:
            refusal = msgspec.json.decode(reply, type=Refusal)
        except msgspec.DecodeError:
            raise self._stranger() from None
        kind = _ModelChangedError if status == HTTPStatus.CONFLICT else ServiceError
        raise kind(f"{self.url} refused: {refusal.error}")

    def _stranger(self) -> ServiceError:
        self.close()
        return ServiceError(
            f"{self.url} is not this version of Steerline's service. Check the port."
        )

    def close(self) -> None:
        self._connection.close()


def connect(
    url: str,
    *,
    channels: Channels,
    deadline: float = 0.1,
    token: str | None = None,
    clock: Clock = time.monotonic,
) -> RemoteDriver:
    """Connect to `steerline serve`. Frames are cropped here, so only 23 kB of each is sent.

    If no answer comes within `deadline` seconds, `steer` gives a `held` or `fault` command, and
    reconnects by itself on a later frame. `token` defaults to $STEERLINE_TOKEN.
    """
    return RemoteDriver(url, channels, deadline, token or os.environ.get(TOKEN_VARIABLE), clock)
