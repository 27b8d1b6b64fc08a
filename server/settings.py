"""What to serve, and where."""

import msgspec

from ..client.vehicle.recording import DEFAULT_MEGABYTES
from ..runtime.options import USUAL_OPTIONS, EngineOptions


class ServiceSettings(msgspec.Struct, frozen=True, kw_only=True):
    bundle: str
    host: str = "127.0.0.1"
    port: int = 8000  # 0 takes any free port
    grpc_port: int | None = None  # by default the one after `port`, or any free one after 0
    options: EngineOptions = USUAL_OPTIONS
    warm_up: bool = True  # rehearse just before each frame of a steady camera
    tls_cert: str | None = None  # PEM files
    tls_key: str | None = None
    record: str | None = None  # a folder for the flight recorder
    record_megabytes: int = DEFAULT_MEGABYTES
