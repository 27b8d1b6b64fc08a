"""What to serve, and where."""

import msgspec

from ..client.recording import DEFAULT_MEGABYTES


class ServiceSettings(msgspec.Struct, frozen=True, kw_only=True):
    bundle: str
    host: str = "127.0.0.1"
    port: int = 8000  # 0 takes any free port
    grpc_port: int | None = None  # by default the one after `port`, or any free one after 0
    engine: str | None = None
    precision: str | None = None
    threads: int | None = None  # the engine's; by default the quickest of 1, 2 and 4
    allow_untrained: bool = False
    trust_engines: bool = False  # load TensorRT engines that came in the bundle
    warm_up: bool = True  # rehearse just before each frame of a steady camera
    tls_cert: str | None = None  # PEM files
    tls_key: str | None = None
    record: str | None = None  # a folder for the flight recorder
    record_megabytes: int = DEFAULT_MEGABYTES
