"""Each wire parser of ours, as a function that takes any bytes and must only ever refuse them.

The tests feed them seeded mutations. For a coverage-guided search, see CONTRIBUTING.md.
"""

import contextlib
import functools
import socket
import sys
import threading

import cv2
import msgspec
import numpy as np
from painted import FakeClock, road_frame


def targets(bundle):
    """Name to (function, a sound message)."""
    from inside import in_process

    from steerline.client import wire
    from steerline.client.transports import http, local
    from steerline.client.transports.base import Address
    from steerline.client.vehicle.speeds import parse_speed
    from steerline.runtime import Pilot, ServiceError, preprocess
    from steerline.runtime.command import FrameInfo
    from steerline.runtime.errors import MALFORMED
    from steerline.runtime.pictures import decode_picture
    from steerline.runtime.preprocess import check_frame_size
    from steerline.server.local.server import converse
    from steerline.server.open_inference import grpc_schema
    from steerline.server.open_inference import http as open_http
    from steerline.server.open_inference import rpc as open_rpc
    from steerline.server.rest import work as http_work

    pins = {"engine": "openvino", "precision": "float32", "allow_untrained": True}
    pilot = Pilot.load(bundle, channels="rgb", clock=FakeClock(), **pins)
    core, camera = in_process(pilot).core, pilot.deployment.manifest.camera
    view = np.ascontiguousarray(road_frame()[120:168, 80:240])
    infos = [FrameInfo("a", 1, 2.0, 0.01, 8.0)]
    request = wire.BatchRequest("c", "", True, infos, view.data)
    reply = wire.encode(core.answer(core.admit_batch(request, "local"), view[None]))
    message = grpc_schema.MESSAGES["ModelInferRequest"](model_name="steering", id="1")
    inputs = {"image": view[None], "stream": np.array(["a"], object), "speed": np.array([8.0])}
    grpc_schema.write_tensors(inputs, message.inputs, message.raw_input_contents)
    grpc_schema.write_parameters({"faults_as_status": True}, message.parameters)
    client_errors = (OSError, ServiceError, *MALFORMED)

    def framed(body):
        return len(body).to_bytes(4, "little") + body

    @contextlib.contextmanager
    def peer_saying(data):
        ours, theirs = socket.socketpair()

        def talk():
            with theirs, contextlib.suppress(OSError):
                theirs.sendall(data)
                theirs.shutdown(socket.SHUT_WR)
                while theirs.recv(65536):
                    pass

        thread = threading.Thread(target=talk)
        thread.start()
        with ours:
            yield ours
        thread.join()

    def local_request(data):
        with peer_saying(data) as connection:
            converse(connection, core, "")

    def reply_to(transport):
        def target(data):
            with peer_saying(data) as transport._socket, contextlib.suppress(*client_errors):
                transport.exchange(request, 2**31)

        return target

    def refuse_to_dial(expires):
        raise ConnectionRefusedError

    rest = http.RestTransport(Address.parse("http://127.0.0.1:1"))
    rest._connect = refuse_to_dial

    def open_inference_http(data):
        head, _, tail = data.partition(b"\0")
        with contextlib.suppress(*http_work.REFUSALS):
            open_http._infer(core, head + tail, str(len(head)))

    def open_inference_grpc(data):
        with contextlib.suppress(*open_rpc._REFUSALS):
            return open_rpc._respond(*open_rpc.admit(core, data))

    def image(data):
        with contextlib.suppress(*http_work.REFUSALS):
            preprocess(
                decode_picture(data, functools.partial(check_frame_size, camera=camera)),
                camera,
                "rgb",
            )

    tensors = [
        {"name": "speed", "datatype": "FP64", "shape": [1, 1], "data": [[8.0]]},
        {"name": "frame_id", "datatype": "INT64", "shape": [1], "data": [3]},
        {
            "name": "stream",
            "datatype": "BYTES",
            "shape": [1],
            "parameters": {"binary_data_size": 5},
        },
        {
            "name": "image",
            "datatype": "UINT8",
            "shape": [1, 48, 160, 3],
            "parameters": {"binary_data_size": view.size},
        },
    ]
    head = msgspec.json.encode(
        {"parameters": {"sequence_id": 4, "timeout": 9000}, "inputs": tensors}
    )

    return {
        "local request": (
            local_request,
            framed(wire.encode(wire.Hello(""))) + framed(wire.encode(request)),
        ),
        "local reply": (reply_to(local.LocalTransport("none", "")), framed(reply)),
        "rest reply": (
            reply_to(rest),
            b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply),
        ),
        "http inference": (open_inference_http, head + b"\0" + framed(b"a") + view.tobytes()),
        "grpc inference": (open_inference_grpc, message.SerializeToString()),
        "jpeg": (image, cv2.imencode(".jpg", view)[1].tobytes()),
        "png": (image, cv2.imencode(".png", view)[1].tobytes()),
        "speed": (parse_speed, b'{"speed": 8.25}'),
    }


if __name__ == "__main__":
    import tempfile
    from pathlib import Path

    import atheris

    with atheris.instrument_imports(include=["steerline"]):
        target, sound = targets(sys.argv[1])[sys.argv[2]]
    with tempfile.TemporaryDirectory() as corpus:
        Path(corpus, "sound").write_bytes(sound)
        atheris.Setup(
            [sys.argv[0], corpus, "-timeout=5", "-max_total_time=30", *sys.argv[3:]], target
        )
        atheris.Fuzz()
