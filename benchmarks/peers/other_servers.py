"""The stacks that Steerline is compared with: `python other_servers.py NAME MODEL PORT THREADS HINT`.

It imports nothing of Steerline, so that it can run in an environment of the peers' own. Each server
takes one cropped 48×160 view, and binds to loopback.
"""

import base64
import os
import signal
import sys
import sysconfig
import threading
from typing import Any

import numpy as np

HOST = "127.0.0.1"
SHAPE = (1, 48, 160, 3)

# ONNX Runtime and OpenVINO's converter report usage unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]


def _onnx_runtime(model: str) -> Any:
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return lambda views: session.run(["curvature"], {"image": views})[0]


def _open_vino(model: str, threads: int, hint: str) -> Any:
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape(list(SHAPE))
    settings = {"NUM_STREAMS": 1, "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    request = core.compile_model(
        graph, "CPU", settings | {"INFERENCE_PRECISION_HINT": hint}
    ).create_infer_request()
    given, answer = request.get_input_tensor().data, request.get_output_tensor(0).data

    def run(views: Any) -> Any:
        given[...] = views
        request.infer(share_outputs=True)
        return answer

    return run


def _fastapi(run: Any, port: int) -> None:
    import uvicorn
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    app = FastAPI()

    @app.post("/predict")
    async def predict(request: Request) -> JSONResponse:  # async: no hop to a thread
        views = np.frombuffer(await request.body(), np.uint8).reshape(SHAPE)
        return JSONResponse({"curvature": float(run(views)[0])})

    uvicorn.run(app, host=HOST, port=port, log_level="warning", access_log=False)


if sys.argv[1:2] == ["litserve"]:  # at the top level, where its worker process looks for the class
    import litserve

    class LitSteering(litserve.LitAPI):  # type: ignore[misc]
        def setup(self, device: str) -> None:
            self.session = _onnx_runtime(sys.argv[2])

        def predict(self, request: dict[str, str]) -> dict[str, float]:
            views = np.frombuffer(base64.b64decode(request["image"]), np.uint8).reshape(SHAPE)
            return {"curvature": float(self.session(views)[0])}


def _litserve(port: int) -> None:
    server = litserve.LitServer(LitSteering(), accelerator="cpu", fast_queue=True)
    server.run(HOST, port, log_level="warning", generate_client_file=False)


def _triton(run: Any, port: int) -> None:
    from pytriton.decorators import batch
    from pytriton.model_config import ModelConfig, Tensor
    from pytriton.triton import Triton, TritonConfig

    # Its Python backend must load this interpreter's library, and not the system's.
    os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")
    config = TritonConfig(http_address=HOST, http_port=port, allow_grpc=False, allow_metrics=False)
    with Triton(config=config, workspace="workspace") as triton:
        triton.bind(
            model_name="steering",
            infer_func=batch(lambda image: {"curvature": run(image)}),
            inputs=[Tensor(name="image", dtype=np.uint8, shape=SHAPE)],
            outputs=[Tensor(name="curvature", dtype=np.float32, shape=(1,))],
            config=ModelConfig(batching=False),
        )
        triton.serve()


def _stop_with_parent() -> None:
    """Its end of the pipe closes however it ends. Each server tidies up after a SIGINT."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    name, file, door, cores = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    servers = {
        "usual": lambda: _fastapi(_onnx_runtime(file), door),
        "hand-tuned": lambda: _fastapi(_open_vino(file, cores, sys.argv[5]), door),
        "litserve": lambda: _litserve(door),
        "triton": lambda: _triton(_onnx_runtime(file), door),
    }
    servers[name]()
