"""The REST interface."""

import asyncio
import functools
import itertools
import math
from importlib import metadata, resources
from typing import Annotated, Any

import msgspec
import numpy as np
import prometheus_client as prometheus
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from PIL import Image
from starlette.types import ASGIApp, Receive, Scope, Send

from ...client import wire
from ...runtime.arrays import Pixels
from ...runtime.camera import Camera
from ...runtime.command import MAX_STREAM_NAME, Command, FrameInfo
from ...runtime.errors import FrameError
from ...runtime.pictures import decode_picture, to_png
from ...runtime.preprocess import Channels, check_frame_size, preprocess
from ..open_inference import http as open_inference
from ..operations.guard import DOCS_ASSETS, Guard
from ..operations.watch import Watch, summary
from ..scheduling.core import Core
from .limits import read_body
from .work import (
    REFUSAL_SCHEMA,
    REFUSALS,
    explained,
    inline_schema,
    json_reply,
    keep_warm,
    off_loop,
)

_MSGPACK_HEADER = (b"content-type", wire.MSGPACK.encode())
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; frame-ancestors 'none'"
)


def _about(description: str, **bounds: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, **bounds)


_Side = Annotated[int, _about("For raw pixels", gt=0, le=65535)]
_Name = Annotated[str, _about("Frames of one name share a history", max_length=MAX_STREAM_NAME)]


class SteerQuery(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    speed: Annotated[float, _about("m/s")] | None = None
    stream: _Name | None = None
    frame_id: Annotated[int, _about("Echoed", ge=0, lt=2**63 - 1)] | None = None
    captured_at: Annotated[float, _about("Seconds, on your own clock")] | None = None
    age: Annotated[float, _about("Seconds since the capture")] = 0.0
    width: _Side | None = None
    height: _Side | None = None
    channels: Channels | None = None

    def view(self, body: bytes, camera: Camera) -> Pixels:
        if self.width and self.height and self.channels:
            shape = self.height, self.width, 3
            if len(body) != math.prod(shape):
                raise FrameError(
                    f"A {self.width}×{self.height} frame has {math.prod(shape):,} bytes, and the body "
                    f"has {len(body):,}. Send rows of 8-bit, 3-channel pixels with no padding."
                )
            return preprocess(np.frombuffer(body, np.uint8).reshape(shape), camera, self.channels)
        if self.width or self.height or self.channels:
            raise FrameError(
                "Raw pixels need all of width, height and channels. JPEG and PNG need none."
            )
        frame = decode_picture(body, functools.partial(check_frame_size, camera=camera))
        return preprocess(frame, camera, "rgb")


def create_app(core: Core, watch: Watch, token: str = "") -> ASGIApp:
    Image.preinit()  # or the first frame would wait for the decoders to load
    api = FastAPIOffline(
        title="Steerline",
        version=metadata.version("steerline"),
        redoc_url=None,
        static_url=DOCS_ASSETS,
        responses=REFUSAL_SCHEMA,
    )
    if token:  # the guard does the checking; this only gives the API page its Authorize button
        api.router.dependencies.append(Depends(HTTPBearer(auto_error=False)))
    _add_steering(api, core)
    _add_operations(api, core, watch)
    api.include_router(open_inference.routes(core))

    async def explain(request: Request, error: Exception) -> Response:
        return explained(error)

    for kind in REFUSALS:
        api.add_exception_handler(kind, explain)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # `connect` sends every frame here, so it skips FastAPI's layers.
        if scope.get("path") == wire.BATCH_PATH and scope["method"] == "POST":
            await _steer_batch(core, scope, receive, send)
        else:
            await api(scope, receive, send)

    return Guard(app, token)


async def _steer_batch(core: Core, scope: Scope, receive: Receive, send: Send) -> None:
    async def respond(reply: wire.BatchReply) -> None:
        body = wire.encode(reply)
        headers = [_MSGPACK_HEADER, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    try:
        request = wire.decode_request(await read_body(scope, receive))
        job, views = core.admit_batch(request, "rest"), request.pixels()
        if len(views) == 1 and core.quiet:  # a thread hop costs more than a small model does
            with core.answering(job, views) as reply:
                await respond(reply)
            keep_warm(core.waits(job))
        else:
            await respond(await off_loop(core.answer, job, views))
    except REFUSALS as error:
        await explained(error)(scope, receive, send)


def _add_steering(api: FastAPI, core: Core) -> None:
    frame_ids = itertools.count()

    @api.post(wire.STEER_PATH, openapi_extra=_steer_schema(), tags=["steering"])
    async def steer(request: Request) -> Response:
        """One frame in, as JPEG, PNG or raw pixels; one command out."""
        arrived = core.clock()
        query = msgspec.convert(dict(request.query_params), SteerQuery, strict=False)
        body = await read_body(request.scope, request.receive)
        info = FrameInfo(
            query.stream,
            next(frame_ids) if query.frame_id is None else query.frame_id,
            arrived - query.age if query.captured_at is None else query.captured_at,
            query.age + core.clock() - arrived,
            query.speed,
        )
        job = core.admit([info], "rest")
        reply = await off_loop(core.answer, job, lambda camera: query.view(body, camera)[None])
        asyncio.get_running_loop().call_soon(keep_warm, core.waits(job))  # once the reply is out
        return json_reply(reply.commands[0])

    @api.get(wire.MODEL_PATH, tags=["steering"])
    async def model() -> Response:
        """The bundle's manifest, the engine and precision that run it, and the other transports."""
        return json_reply(core.model.description)

    png: dict[str, Any] = {"content": {"image/png": {}}}

    @api.get(
        wire.TRAINING_VIEW_PATH, response_class=Response, responses={200: png}, tags=["steering"]
    )
    async def training_view() -> Response:
        """A typical view of the road that the model knows."""
        return Response(to_png(core.model.training_view), media_type="image/png")


def _add_operations(api: FastAPI, core: Core, watch: Watch) -> None:
    page = resources.files(__package__).joinpath("live.html").read_text("utf-8")

    @api.get("/", include_in_schema=False)
    async def live_page() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @api.get("/v1/live", tags=["operations"])
    async def live() -> Response:
        """What the live page shows."""
        frame = watch.live(core.clock(), core.model.description.manifest)
        return json_reply({"model": summary(core.model), "frame": frame})

    @api.get(wire.READY_PATH, tags=["operations"])
    async def ready() -> Response:
        """The port opens only once the engine is warm, so any answer means ready."""
        return json_reply({"ready": True})

    text: dict[str, Any] = {"content": {"text/plain": {}}}

    @api.get("/metrics", response_class=Response, responses={200: text}, tags=["operations"])
    async def metrics() -> Response:
        """In Prometheus's text format."""
        body = await off_loop(prometheus.generate_latest, watch.registry)
        return Response(body, media_type=prometheus.CONTENT_TYPE_LATEST)


def _steer_schema() -> dict[str, Any]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    return {
        "parameters": [
            {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
            for name, schema in inline_schema(SteerQuery)["properties"].items()
        ],
        "requestBody": {
            "required": True,
            "content": dict.fromkeys(
                ("image/jpeg", "image/png", "application/octet-stream"), binary
            ),
        },
        "responses": {"200": {"content": {"application/json": {"schema": inline_schema(Command)}}}},
    }
