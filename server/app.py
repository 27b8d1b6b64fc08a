"""The REST interface. Handlers run the model on the event loop: a thread hop costs more than it saves."""

import itertools
import math
from http import HTTPStatus
from importlib import metadata
from time import monotonic
from typing import Annotated, Any

import msgspec
import numpy as np
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..client import wire
from ..runtime.camera import MAX_PIXELS, VIEW_SHAPE
from ..runtime.command import Command, FrameInfo
from ..runtime.errors import FrameError
from ..runtime.pilot import Pilot
from ..runtime.preprocess import Channels, preprocess
from .guard import refusal
from .images import decode_image, raw_frame

MAX_FRAME_BYTES = 3 * MAX_PIXELS
MAX_BATCH_BYTES = wire.MAX_BATCH * (math.prod(VIEW_SHAPE) + 1024)

_BATCH = msgspec.msgpack.Decoder(wire.BatchRequest)
_Side = Annotated[int, msgspec.Meta(gt=0, le=65535)]


class SteerQuery(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    speed: float | None = None
    stream: str | None = None
    frame_id: Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)] | None = None
    captured_at: float | None = None
    age: float = 0.0
    width: _Side | None = None
    height: _Side | None = None
    channels: Channels | None = None


def create_app(pilot: Pilot) -> FastAPI:
    # FastAPI's documentation pages load their scripts from the internet; /openapi.json does not.
    app = FastAPI(
        title="Steerline", version=metadata.version("steerline"), docs_url=None, redoc_url=None
    )
    camera = pilot.deployment.manifest.camera
    frame_ids = itertools.count()

    async def steer_batch(request: Request) -> Response:
        batch = _BATCH.decode(await _read_body(request, MAX_BATCH_BYTES))
        if batch.checksum != pilot.deployment.checksum:
            raise HTTPException(
                HTTPStatus.CONFLICT, "The service now runs another model. Connect again."
            )
        shape = (len(batch.frames), *VIEW_SHAPE)
        if shape[0] > wire.MAX_BATCH or len(batch.views) != math.prod(shape):
            raise FrameError(f"Send up to {wire.MAX_BATCH} frames, each with one 48×160×3 view.")
        views = np.frombuffer(batch.views, np.uint8).reshape(shape)
        commands = pilot.answer(views, batch.frames, realtime=batch.realtime, client=batch.client)
        reply = wire.BatchReply(commands, pilot.stage_seconds)
        return Response(msgspec.msgpack.encode(reply), media_type=wire.MSGPACK)

    # A plain route, and the first: `connect` sends every frame here.
    app.add_route(wire.BATCH_PATH, steer_batch, ["POST"], include_in_schema=False)

    @app.post(wire.STEER_PATH, openapi_extra=_steer_schema())
    async def steer(request: Request) -> Response:
        """One frame in, as JPEG, PNG or raw pixels; one command out."""
        arrived = monotonic()
        query = msgspec.convert(dict(request.query_params), SteerQuery, strict=False)
        body = await _read_body(request, MAX_FRAME_BYTES)
        if query.width and query.height and query.channels:
            view = preprocess(raw_frame(body, query.width, query.height), camera, query.channels)
        elif query.width or query.height or query.channels:
            raise FrameError(
                "Raw pixels need all of width, height and channels. JPEG and PNG need none."
            )
        else:
            view = preprocess(decode_image(body, camera), camera, "rgb")
        info = FrameInfo(
            query.stream,
            next(frame_ids) if query.frame_id is None else query.frame_id,
            arrived - query.age if query.captured_at is None else query.captured_at,
            query.age + monotonic() - arrived,
            query.speed,
        )
        return _json(pilot.answer(view[None], [info], realtime=True)[0])

    @app.get(wire.MODEL_PATH)
    async def model() -> Response:
        """The bundle's manifest, and the engine and precision that run it."""
        return _json({"name": wire.MODEL_NAME} | msgspec.structs.asdict(pilot.deployment))

    @app.get(wire.READY_PATH)
    async def ready() -> Response:
        """The port opens only once the engine is warm, so any answer means ready."""
        return _json({"ready": True})

    async def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return refusal(error.status_code, error.detail)
        return refusal(HTTPStatus.BAD_REQUEST, str(error))

    for kind in (
        HTTPException,
        FrameError,
        msgspec.DecodeError,
        UnicodeDecodeError,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, explain)
    return app


def _json(document: object) -> Response:
    return Response(msgspec.json.encode(document), media_type="application/json")


async def _read_body(request: Request, limit: int) -> bytes:
    declared, received, chunks = int(request.headers.get("content-length", 0)), 0, []
    if declared <= limit:
        async for chunk in request.stream():
            received += len(chunk)
            if received > limit:
                break
            chunks.append(chunk)
    if max(declared, received) > limit:
        raise HTTPException(413, f"The body may have at most {limit:,} bytes. Send less at once.")
    return b"".join(chunks)


def _steer_schema() -> dict[str, Any]:
    _, parts = msgspec.json.schema_components([SteerQuery, Command])
    parts["Command"]["properties"]["status"] = parts["Status"]
    binary = {"schema": {"type": "string", "format": "binary"}}
    return {
        "parameters": [
            {"name": name, "in": "query", "schema": schema}
            for name, schema in parts["SteerQuery"]["properties"].items()
        ],
        "requestBody": {
            "required": True,
            "content": dict.fromkeys(
                ("image/jpeg", "image/png", "application/octet-stream"), binary
            ),
        },
        "responses": {
            "200": {"content": {"application/json": {"schema": parts["Command"]}}},
            "4XX": {"description": 'Refused: {"error": "the cause and the cure"}'},
        },
    }
