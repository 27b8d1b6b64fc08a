"""A Driver whose model runs in a service."""

import contextlib
import functools
import itertools
import os
import ssl
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from ..runtime.arrays import Pixels
from ..runtime.command import Command, FrameInfo
from ..runtime.driver import Clock, Driver
from ..runtime.errors import MALFORMED, FrameError, ServiceError, SettingError, check_positive
from ..runtime.manifest import BUNDLE_FORMAT
from ..runtime.pictures import decode_picture
from ..runtime.preprocess import Channels
from . import wire
from .deadline import DefaultDeadline
from .transports.base import Address, RefusedError, Transport
from .transports.http import RestTransport
from .transports.local import LocalTransport

CONNECT_TIMEOUT = 5.0  # s
# Not a deadline: a score is abandoned, never changed, if the service hangs for this long.
SIMULATION_TIMEOUT = 600.0  # s
TRUSTED_VARIABLE = "STEERLINE_TLS_CA"
_FAILURES = (RefusedError, OSError, *MALFORMED)


class _NoAnswerError(ServiceError):
    pass


class RemoteDriver(Driver):
    def __init__(
        self,
        url: str,
        address: Address,
        transport: str | None,
        channels: Channels,
        deadline: float | None,
        clock: Clock,
    ) -> None:
        self.url, self.deadline, self._address = url, deadline, address
        if deadline is not None:
            check_positive(self, "deadline")
        self._default_deadline = DefaultDeadline(functools.partial(_is_alive, address, transport))
        self._name = uuid.uuid4().hex  # keeps our streams apart from other clients'
        try:
            description, self._transports = _negotiate(address, transport)
        except _FAILURES as failure:
            raise self._explained(failure) from None
        self.transport = self._transports[0].name  # the one that carried the latest answer
        super().__init__(description, channels, clock)

    def answer(self, views: Pixels, infos: Sequence[FrameInfo], *, realtime: bool) -> list[Command]:
        if not realtime:
            return self._ask(views, infos, False, SIMULATION_TIMEOUT)
        sent = self.clock()
        try:
            commands, problem = self._ask_in_time(views, infos), ""
        except ServiceError as error:
            commands, problem = [], str(error)
        waited = self.clock() - sent
        checked = []
        # The service cannot know how long the frame and its answer were on the way, nor which of
        # its answers arrived. So the rules run again here, on the commands that the car really got.
        for info, command in itertools.zip_longest(infos, commands):
            aged, stream = info.after(waited), self.streams.get(info.stream)
            checked.append(stream.relay(command, aged) if command else stream.miss(problem, aged))
        return checked

    def _ask_in_time(self, views: Pixels, infos: Sequence[FrameInfo]) -> list[Command]:
        spent, default = self.stage_seconds.get("preprocess", 0.0), self._default_deadline
        if self.deadline is not None or not infos:
            return self._ask(views, infos, True, (self.deadline or 0.0) - spent)
        started, period = time.monotonic(), self.streams.get(infos[0].stream).period.value
        try:
            commands = self._ask(views, infos, True, default.seconds(len(infos), period) - spent)
        except _NoAnswerError:
            default.unanswered(len(infos))
            raise
        default.answered(len(infos), spent + time.monotonic() - started)
        return commands

    def _ask(
        self, views: Pixels, infos: Sequence[FrameInfo], realtime: bool, timeout: float
    ) -> list[Command]:
        started = time.monotonic()
        commands: list[Command] = []
        stages: dict[str, float] = {}
        for first in range(0, len(infos), wire.MAX_BATCH):
            part = slice(first, first + wire.MAX_BATCH)
            request = wire.BatchRequest(
                self._name,
                self.deployment.identity,
                realtime,
                list(infos[part]),
                views[part].data,
                BUNDLE_FORMAT,
            )
            try:
                reply = self._exchange(request, started + timeout)
            except _FAILURES as failure:
                raise self._explained(failure) from None
            self._check(request, reply)
            commands += reply.commands
            for stage, seconds in reply.stage_seconds.items():
                stages[stage] = stages.get(stage, 0.0) + seconds
        stages["transport"] = time.monotonic() - started - sum(stages.values())
        self.stage_seconds |= stages
        return commands

    def _exchange(self, request: wire.BatchRequest, expires: float) -> wire.BatchReply:
        for transport in self._transports:
            try:
                reply = transport.exchange(request, expires)
                break
            except OSError:  # a restarted service may offer only the slower way
                if transport is self._transports[-1]:
                    raise
        self.transport = transport.name
        return reply

    def _check(self, request: wire.BatchRequest, reply: wire.BatchReply) -> None:
        if reply.deployment is not None and request.realtime:
            manifest = reply.deployment.manifest
            if differences := manifest.breaks_clients_of(self.deployment.manifest):
                raise ServiceError(
                    f"{self.url} now runs another model, which differs in {', '.join(differences)}. "
                    "Stop the car, and connect again."
                )
            self.streams.fit(*manifest.handling)
            self.deployment = reply.deployment
        if reply.deployment is not None and not reply.commands:
            raise ServiceError(f"{self.url} now runs another model.")
        asked = [info.frame_id for info in request.frames]
        if [command.frame_id for command in reply.commands] != asked or any(
            command.usable == (command.curvature is None) for command in reply.commands
        ):
            self.close()
            raise ServiceError(f"{self.url} gave an answer that was not meant for this frame.")

    def training_view(self) -> Pixels:
        if self._address.scheme.startswith("grpc"):
            raise ServiceError("Only REST gives a training view. Use the service's http address.")
        try:
            with contextlib.closing(RestTransport(self._address)) as rest:
                expires = time.monotonic() + CONNECT_TIMEOUT
                return decode_picture(
                    bytes(rest.request("GET", wire.TRAINING_VIEW_PATH, b"", expires))
                )
        except (FrameError, *_FAILURES) as failure:
            raise self._explained(failure) from None

    def _explained(self, failure: Exception) -> ServiceError:
        if isinstance(failure, RefusedError):
            return ServiceError(f"{self.url} refused: {failure}")
        if isinstance(failure, ssl.SSLError):
            return ServiceError(
                f"TLS with {self.url} failed: {failure.strerror or failure}. Check that it was "
                f"started with --tls-cert, and that {TRUSTED_VARIABLE} names who signed that."
            )
        if isinstance(failure, OSError):
            return _NoAnswerError(
                f"No answer from {self.url}: {failure.strerror or failure}. "
                "Check that `steerline serve` is running there."
            )
        return ServiceError(
            f"{self.url} is not this version of Steerline's service. Check the port."
        )

    def close(self) -> None:
        for transport in self._transports:
            transport.close()


def _grpc(address: Address, port: int) -> Transport:
    from .transports.rpc import GrpcTransport  # a tenth of a second that most callers can save

    return GrpcTransport(address, port)


def _negotiate(address: Address, wanted: str | None) -> tuple[wire.Description, list[Transport]]:
    """The deployment, and the ways to it that may be used, fastest first."""
    expires = time.monotonic() + CONNECT_TIMEOUT
    by_grpc = address.scheme.startswith("grpc")
    if by_grpc and wanted == "rest":
        raise ServiceError("For REST, give the service's http address.")
    given = _grpc(address, address.port) if by_grpc else RestTransport(address)
    description = given.describe(expires)
    if wanted == given.name or (by_grpc and wanted is None):
        return description, [given]
    given.close()
    if wanted == "grpc":
        other = _grpc(address, description.grpc_port)
        return other.describe(expires), [other]
    local = LocalTransport(description.local_socket, address.token)
    with contextlib.suppress(OSError, ServiceError):
        # Through a tunnel, a socket of that name here would be another service's.
        if local.describe(expires).instance == description.instance:
            return description, [local] if wanted else [local, given]
    local.close()
    if wanted:
        raise ServiceError("The local transport needs the service on this machine, as this user.")
    return description, [given]


def _is_alive(address: Address, wanted: str | None) -> bool:
    try:
        for transport in _negotiate(address, wanted)[1]:
            transport.close()
    except (ServiceError, *_FAILURES):
        return False
    return True


def connect(
    url: str,
    *,
    channels: Channels,
    deadline: float | None = None,
    transport: str | None = None,
    token: str | None = None,
    tls_ca: str | Path | None = None,
    clock: Clock = time.monotonic,
) -> RemoteDriver:
    """Connect to `steerline serve`. Frames are cropped here, so only 23 kB of each is sent.

    If no answer comes within `deadline` seconds, `steer` gives a `held` or `fault` command, and
    reconnects by itself on a later frame. By default that is within one frame, or 0.1 s for a
    service that usually takes longer than a frame. `transport` forces "local", "rest" or "grpc".
    `token` defaults to $STEERLINE_TOKEN, and `tls_ca`, a PEM file to trust, to $STEERLINE_TLS_CA.
    """
    if transport not in (None, *wire.TRANSPORTS):
        raise SettingError(f"transport must be local, rest or grpc, not {transport!r}.")
    if tls_ca is None and url.startswith(("https:", "grpcs:")):
        tls_ca = os.environ.get(TRUSTED_VARIABLE)
    address = Address.parse(url, token, Path(tls_ca) if tls_ca else None)
    return RemoteDriver(url, address, transport, channels, deadline, clock)
