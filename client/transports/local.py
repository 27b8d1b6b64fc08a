"""The same-machine path: MessagePack messages, each after its length, on a Unix socket."""

import os
import socket
import stat
import struct
from pathlib import Path

from ...runtime.errors import ServiceError
from .. import wire
from .base import RefusedError, time_left

_LENGTH = struct.Struct("<I")


def socket_folder() -> Path:
    """This user's alone. Not $XDG_RUNTIME_DIR, which a system service and a login do not share."""
    folder = Path(f"/tmp/steerline-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise ServiceError(f"{folder} must be a folder that only you can open. Delete it.")
    return folder


def send(connection: socket.socket, message: object) -> None:
    body = wire.encode(message)
    connection.sendall(_LENGTH.pack(len(body)) + body)


def receive(connection: socket.socket, expires: float | None = None) -> bytes:
    (length,) = _LENGTH.unpack(_read(connection, _LENGTH.size, expires))
    if length > wire.MAX_MESSAGE_BYTES:
        raise ConnectionError(f"a message may have at most {wire.MAX_MESSAGE_BYTES:,} bytes")
    return _read(connection, length, expires)


def _read(connection: socket.socket, count: int, expires: float | None) -> bytes:
    chunks = []
    while count:
        if expires is not None:
            connection.settimeout(time_left(expires))
        chunks.append(connection.recv(count, socket.MSG_WAITALL))
        if not chunks[-1]:
            raise ConnectionError("the connection was closed")
        count -= len(chunks[-1])
    return b"".join(chunks)


class LocalTransport:
    name = "local"

    def __init__(self, socket_name: str, token: str) -> None:
        self._socket_name, self._token = Path(socket_name).name, token
        self._socket: socket.socket | None = None

    def describe(self, expires: float) -> wire.Description:
        self.close()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.settimeout(time_left(expires))
            self._socket.connect(str(socket_folder() / self._socket_name))
            description = self._round_trip(wire.Hello(self._token), expires).deployment
            if description is None:
                raise ConnectionError("the reply is not Steerline's")
        except BaseException:
            self.close()
            raise
        return description

    def exchange(self, request: wire.BatchRequest, expires: float) -> wire.BatchReply:
        if self._socket is None:
            self.describe(expires)
        return self._round_trip(request, expires)

    def _round_trip(self, message: object, expires: float) -> wire.BatchReply:
        assert self._socket is not None
        try:
            self._socket.settimeout(time_left(expires))
            send(self._socket, message)
            reply = wire.decode_reply(receive(self._socket, expires))
        except BaseException:
            self.close()
            raise
        if reply.error:
            raise RefusedError(reply.error)
        return reply

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None
