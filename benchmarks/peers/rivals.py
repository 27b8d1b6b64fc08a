"""Starting the other stacks, and calling each as a careful user would."""

import base64
import contextlib
import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx
import msgspec
import psutil

from ...runtime.arrays import Pixels
from ...runtime.bundle import Bundle
from ...runtime.camera import VIEW_SHAPE
from ...runtime.children import SAFE_PATH_CODE, child_process
from ...runtime.engines import EngineSpec
from ...runtime.engines.open_vino import OpenVinoEngine
from ...runtime.errors import ServiceError

USUAL, HAND_TUNED, LITSERVE, TRITON = "usual", "hand-tuned", "litserve", "triton"
USUAL_LEAN = "usual-lean"
TITLES = {
    USUAL: "FastAPI + ONNX Runtime, httpx",
    USUAL_LEAN: "FastAPI + ONNX Runtime",
    HAND_TUNED: "FastAPI + OpenVINO, tuned",
    LITSERVE: "LitServe",
    TRITON: "PyTriton",
}
_OPTIONAL = {LITSERVE: "litserve", TRITON: "pytriton"}  # the module that each needs
_HOST = "127.0.0.1"
_START_TIMEOUT, _CALL_TIMEOUT = 120.0, 10.0  # s
_SCRIPT = Path(__file__).with_name("other_servers.py")
_Ask = Callable[[Pixels], float]  # a cropped view in, its curvature out


@dataclass(frozen=True)
class Rival:
    ask: _Ask
    pid: int
    precision: str = "float32"


def installed_rivals(python: str) -> list[str]:
    """`python` is the interpreter that LitServe and PyTriton may be installed for."""
    check = (
        f"{SAFE_PATH_CODE}; import importlib.util as u; print(*filter(u.find_spec, sys.argv[1:]))"
    )
    found = subprocess.run(
        [python, "-c", check, *_OPTIONAL.values()], capture_output=True, text=True
    ).stdout.split()
    return [
        USUAL,
        USUAL_LEAN,
        HAND_TUNED,
        *(name for name, module in _OPTIONAL.items() if module in found),
    ]


@contextlib.contextmanager
def started_rival(name: str, bundle: Bundle, spec: EngineSpec, python: str) -> Iterator[Rival]:
    precision = _hand_tuning(bundle, spec) if name == HAND_TUNED else "float32"
    file, hint = (
        bundle.manifest.variant(precision).file,
        "bf16" if precision == "bfloat16" else "f32",
    )
    with socket.create_server((_HOST, 0)) as spare:
        port = spare.getsockname()[1]
    command: list[str | Path] = [
        python if name in _OPTIONAL else sys.executable,
        _SCRIPT,
        name.removesuffix("-lean"),
    ]
    command += [(bundle.folder / file).resolve(), str(port), str(spec.threads), hint]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Path(scratch, "log").open("w+") as log,
        child_process(
            command, cwd=scratch, env=os.environ | {"TMPDIR": scratch}, stdout=log, stderr=log
        ) as server,
        contextlib.ExitStack() as stack,
    ):
        ask, expires = _client(name, port, stack), time.monotonic() + _START_TIMEOUT
        while not _answers(ask, bundle.typical_view()):
            if server.poll() is not None or time.monotonic() > expires:
                last_words = Path(log.name).read_text().strip().rpartition("\n")[2]
                raise ServiceError(f"{TITLES[name]} did not start: {last_words}. Reinstall it.")
            time.sleep(0.1)
        yield Rival(ask, server.pid, precision)


def _hand_tuning(bundle: Bundle, ours: EngineSpec) -> str:
    """What we chose, if that is OpenVINO's too; otherwise the lowest precision that passed the gate."""
    if ours.name == OpenVinoEngine.name:
        return ours.precision
    offered = (
        each
        for each in OpenVinoEngine.precisions()
        if OpenVinoEngine.offered(bundle.manifest, each)
    )
    return list(offered)[-1]


def _answers(ask: _Ask, view: Pixels) -> bool:
    try:
        ask(view)
    except ServiceError:
        return False
    return True


def process_tree(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    return []


def _client(name: str, port: int, stack: contextlib.ExitStack) -> _Ask:
    """Only the usual stack has the usual client. The others get a leaner one."""
    connection = http.client.HTTPConnection(_HOST, port, _CALL_TIMEOUT)
    stack.callback(connection.close)
    session = httpx.Client(
        base_url=f"http://{_HOST}:{port}", timeout=_CALL_TIMEOUT, trust_env=False
    )
    stack.enter_context(session)
    tensor = {"name": "image", "shape": [1, *VIEW_SHAPE], "datatype": "UINT8"}

    def post(path: str, body: bytes, headers: dict[str, str]) -> Any:
        connection.request("POST", path, body, headers)
        reply = connection.getresponse()
        text = reply.read()
        if reply.status != HTTPStatus.OK:
            raise http.client.HTTPException(reply.status)
        return msgspec.json.decode(text)

    def answer(view: Pixels) -> Any:
        if name == USUAL:
            reply = session.post("/predict", content=view.tobytes())
            return reply.raise_for_status().json()["curvature"]
        if name in (USUAL_LEAN, HAND_TUNED):
            return post("/predict", view.tobytes(), {})["curvature"]
        if name == LITSERVE:  # it takes only JSON and forms
            body = b'{"image": "%s"}' % base64.b64encode(view.data)
            return post("/predict", body, {"Content-Type": "application/json"})["curvature"]
        inputs = [tensor | {"parameters": {"binary_data_size": view.size}}]
        head = msgspec.json.encode({"inputs": inputs})
        headers = {"Inference-Header-Content-Length": str(len(head))}
        return post("/v2/models/steering/infer", head + view.tobytes(), headers)["outputs"][0][
            "data"
        ][0]

    def ask(view: Pixels) -> float:
        try:
            return float(answer(view))
        except (OSError, http.client.HTTPException, httpx.HTTPError) as problem:
            connection.close()
            raise ServiceError(f"{TITLES[name]} gave no answer: {problem!r}.") from None

    return ask
