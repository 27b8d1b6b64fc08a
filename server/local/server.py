"""The service's end of the same-machine path. Each connection's own thread runs its frames."""

import contextlib
import functools
import select
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ...client import wire
from ...client.transports.local import receive, send
from ...runtime.errors import MALFORMED, SteerlineError
from ..operations.guard import TOKEN_NEEDED, token_matches
from ..scheduling.core import Core

MAX_CONNECTIONS = 128
_LAST_FRAMES = 2.0  # s that a shutdown waits for each connection


def converse(connection: socket.socket, core: Core, token: str) -> None:
    reply = functools.partial(send, connection)
    arrivals = select.poll()
    arrivals.register(connection, select.POLLIN)
    with contextlib.suppress(OSError):
        try:
            hello = msgspec.msgpack.decode(receive(connection), type=wire.Hello)
            if token and not token_matches(f"Bearer {hello.token}".encode(), token):
                reply(wire.BatchReply(error=TOKEN_NEEDED))
                return
            reply(wire.BatchReply(deployment=core.model.description))
            while True:
                try:
                    request = wire.decode_request(receive(connection))
                    job = core.admit_batch(request, "local")
                    with core.answering(job, request.pixels()) as answer:
                        reply(answer)
                    any(arrivals.poll(1000 * wait) for wait in core.waits(job))
                except SteerlineError as problem:
                    reply(wire.BatchReply(error=str(problem)))
        except MALFORMED as problem:
            reply(wire.BatchReply(error=f"The message is malformed: {problem}."))


@contextlib.contextmanager
def local_server(path: Path, core: Core, token: str) -> Iterator[None]:
    """`path` is named after a port that we hold, so whatever is there was left by a killed service."""
    threads: dict[socket.socket, threading.Thread] = {}

    def talk(connection: socket.socket) -> None:
        try:
            with connection:
                converse(connection, core, token)
        finally:
            del threads[connection]

    def accept() -> None:
        with contextlib.suppress(OSError):  # the listener was shut down
            while True:
                connection, _ = listener.accept()
                if len(threads) >= MAX_CONNECTIONS:
                    connection.close()
                    continue
                thread = threading.Thread(target=talk, args=[connection], daemon=True)
                threads[connection] = thread
                thread.start()

    path.unlink(missing_ok=True)
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        path.chmod(0o600)
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()
            for connection, thread in list(threads.items()):
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RD)  # a frame under way still gets its answer
                thread.join(_LAST_FRAMES)
