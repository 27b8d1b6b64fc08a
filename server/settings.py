"""What to serve, and where."""

import msgspec


class ServiceSettings(msgspec.Struct, frozen=True, kw_only=True):
    bundle: str
    host: str = "127.0.0.1"
    port: int = 8000  # 0 takes any free port
    engine: str | None = None
    precision: str | None = None
    allow_untrained: bool = False
