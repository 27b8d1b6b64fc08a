"""Just enough of an RTSP camera (RFC 2326, interleaved over TCP) to stream painted frames on loopback."""

import contextlib
import re
import socket
import threading
import time

import av
from painted import HEIGHT, WIDTH, road_frame

DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=road\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
    "m=video 0 RTP/AVP 32\r\na=control:video\r\n"
)


class Interleaver:
    def __init__(self, connection):
        self.connection = connection

    def write(self, packet):
        control = 200 <= packet[1] <= 204
        with contextlib.suppress(OSError):
            self.connection.sendall(
                b"$" + bytes([control]) + len(packet).to_bytes(2, "big") + packet
            )
        return len(packet)


def play(connection, frames, stopping):
    lines, method = connection.makefile("rb"), b""
    while method != b"PLAY":
        request = b"".join(iter(lambda: lines.readline().rstrip(b"\r\n") + b"\n", b"\n"))
        if not request:
            return
        method, number = request.split()[0], re.search(rb"CSeq: (\d+)", request)[1].decode()
        body = DESCRIPTION * (method == b"DESCRIBE")
        connection.sendall(
            f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\nSession: 1\r\nContent-Length: {len(body)}\r\n"
            f"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n{body}".encode()
        )
    options = {"packetsize": "1400"}
    with av.open(Interleaver(connection), "w", "rtp", options, buffer_size=1400) as output:
        stream = output.add_stream("mpeg2video", 30, {"qmax": "3"}, width=WIDTH, height=HEIGHT)
        start = time.monotonic()
        for index in range(frames):
            if stopping.wait(start + index / 30 - time.monotonic()):
                break
            frame = av.VideoFrame.from_ndarray(road_frame(30 + index / 3, 0.8), "rgb24")
            output.mux(stream.encode(frame))


@contextlib.contextmanager
def rtsp_camera(frames):
    """Hangs up after `frames`, and takes the next call."""
    stopping = threading.Event()

    def serve():
        while not stopping.is_set():
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                play(connection, frames, stopping)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.1)
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"rtsp://127.0.0.1:{listener.getsockname()[1]}/road"
        finally:
            stopping.set()
            thread.join()
