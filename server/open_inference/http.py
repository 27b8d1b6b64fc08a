"""The protocol over HTTP: JSON, optionally followed by binary tensors."""

from http import HTTPStatus
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from starlette.exceptions import HTTPException

from ...client.wire import MODEL_NAME
from ...runtime.errors import FrameError
from ..rest.limits import read_body
from ..rest.work import inline_schema, json_reply, off_loop
from ..scheduling.core import Core
from . import model, tensors
from .grpc_schema import MAX_TENSORS

HEADER_LENGTH = "Inference-Header-Content-Length"
MAX_JSON_BYTES = 1 << 20  # parsing it stops every other thread


class _TensorParameters(msgspec.Struct, frozen=True):
    binary_data_size: Annotated[int, msgspec.Meta(ge=0)] | None = None
    binary_data: bool | None = None


class _Input(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(max_length=40)]
    shape: Annotated[list[int], msgspec.Meta(max_length=4)]
    datatype: str
    data: list[Any] = []
    parameters: _TensorParameters = _TensorParameters()


class _Output(msgspec.Struct, frozen=True):
    name: str
    parameters: _TensorParameters = _TensorParameters()


class InferRequest(msgspec.Struct, frozen=True):
    inputs: Annotated[list[_Input], msgspec.Meta(max_length=MAX_TENSORS)]
    outputs: Annotated[list[_Output], msgspec.Meta(max_length=MAX_TENSORS)] = []
    id: str = ""
    parameters: model.Parameters = model.Parameters()


def parse(body: bytes, header_length: str | None) -> tuple[InferRequest, dict[str, tensors.Tensor]]:
    end = len(body) if header_length is None else msgspec.convert(header_length, int, strict=False)
    if not 0 <= end <= len(body):
        raise FrameError(f"{HEADER_LENGTH} must lie between 0 and the body's length.")
    if end > MAX_JSON_BYTES:
        raise FrameError(
            f"The JSON may have at most {MAX_JSON_BYTES:,} bytes. Send image as binary data."
        )
    request, inputs = msgspec.json.decode(body[:end], type=InferRequest), {}
    for each in request.inputs:
        if (size := each.parameters.binary_data_size) is None:
            inputs[each.name] = tensors.from_values(each.name, each.datatype, each.shape, each.data)
        else:
            data, end = memoryview(body)[end : end + size], end + size
            inputs[each.name] = tensors.unpack(each.name, each.datatype, each.shape, data)
    if end != len(body):
        raise FrameError("The tensors' binary_data_size do not add up to the body's length.")
    return request, inputs


def _infer(core: Core, body: bytes, header_length: str | None) -> Response:
    request, inputs = parse(body, header_length)
    binary = {each.name: each.parameters.binary_data for each in request.outputs}
    outputs, parameters = model.admit(core, inputs, list(binary), request.parameters, "rest").run()
    described, packed = [], []
    for name, tensor in outputs.items():
        entry: dict[str, Any] = {
            "name": name,
            "datatype": tensors.datatype_of(tensor),
            "shape": tensor.shape,
        }
        if request.parameters.binary_data_output if binary.get(name) is None else binary[name]:
            packed.append(tensors.pack(tensor))
            entry["parameters"] = {"binary_data_size": len(packed[-1])}
        else:
            entry["data"] = tensor.ravel().tolist()
        described.append(entry)
    head = {"model_name": MODEL_NAME, "model_version": model.VERSION, "id": request.id}
    reply = json_reply(head | {"parameters": parameters, "outputs": described})
    if not packed:
        return reply
    headers = {HEADER_LENGTH: str(len(reply.body))}
    return Response(b"".join([reply.body, *packed]), 200, headers, "application/octet-stream")


async def _known_model(name: str, request: Request) -> None:
    try:
        model.check_model(name, request.path_params.get("version", ""))
    except model.UnknownModelError as error:
        raise HTTPException(HTTPStatus.NOT_FOUND, str(error)) from None


def routes(core: Core) -> APIRouter:
    router, per_model = APIRouter(tags=["Open Inference Protocol"]), APIRouter()

    @router.get("/v2")
    async def server_metadata() -> Response:
        return json_reply(model.server_metadata())

    @router.get("/v2/health/live")
    async def server_live() -> Response:
        return json_reply({"live": True})

    @router.get("/v2/health/ready")
    async def server_ready() -> Response:
        return json_reply({"ready": True})

    @per_model.get("")
    async def model_metadata() -> Response:
        return json_reply(model.model_metadata(core))

    @per_model.get("/ready")
    async def model_ready() -> Response:
        return json_reply({"name": MODEL_NAME, "ready": True})

    @per_model.get("/config")
    async def model_config() -> Response:
        return json_reply(model.model_config(core))

    content = {"application/json": {"schema": inline_schema(InferRequest)}}

    @per_model.post(
        "/infer",
        openapi_extra={"requestBody": {"required": True, "content": content}},
        responses={200: {"content": {"application/octet-stream": {}}}},
    )
    async def infer(request: Request) -> Response:
        """The model's name is `steering`. A frame that gives no command is an error."""
        body = await read_body(request.scope, request.receive)
        return await off_loop(_infer, core, body, request.headers.get(HEADER_LENGTH))

    for prefix in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        router.include_router(
            per_model,
            prefix=prefix,
            dependencies=[Depends(_known_model)],
            include_in_schema="version" not in prefix,
        )
    return router
