"""What the HTTP routes share: leaving the event loop, and saying why a request is refused."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from ...runtime.errors import MALFORMED, EngineError, FrameError
from ..operations.guard import refusal
from ..scheduling.core import BusyError
from .limits import MAX_CONNECTIONS

REFUSALS = (HTTPException, FrameError, BusyError, EngineError, *MALFORMED)
REFUSAL_SCHEMA: dict[int | str, dict[str, Any]] = {
    status: {"description": 'Refused: {"error": "the cause and the cure"}'}
    for status in ("4XX", "503")
}
_Result = TypeVar("_Result")
# A thread for each connection, so that requests queue only where cameras go first: in the core.
_THREADS = ThreadPoolExecutor(MAX_CONNECTIONS, "rest")


async def off_loop(work: Callable[..., _Result], *arguments: object) -> _Result:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


def keep_warm(waits: Iterator[float]) -> None:
    """Take `Core.waits` on the event loop, which serves whatever comes meanwhile."""
    if (wait := next(waits, None)) is not None:
        asyncio.get_running_loop().call_later(wait, keep_warm, waits)


def json_reply(document: object) -> Response:
    return Response(msgspec.json.encode(document), media_type="application/json")


def explained(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        reply = refusal(error.status_code, error.detail)
        reply.headers.update(error.headers or {})
        return reply
    busy = isinstance(error, BusyError | EngineError)
    return refusal(HTTPStatus.SERVICE_UNAVAILABLE if busy else HTTPStatus.BAD_REQUEST, str(error))


def inline_schema(kind: object) -> dict[str, Any]:
    """A JSON schema with no references, since FastAPI collects only pydantic's components."""
    (root,), parts = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(inlined, node))
        if not isinstance(node, dict):
            return node
        return {key: inlined(value) for key, value in parts.get(node.get("$ref", ""), node).items()}

    return dict(inlined(root))
