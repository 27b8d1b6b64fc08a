"""How a bundle is to be run, as one value."""

import msgspec


class EngineOptions(msgspec.Struct, frozen=True):
    """An engine, a precision or threads narrow the choice. None leaves it to the timing."""

    engine: str | None = None
    precision: str | None = None
    trust_engines: bool = False  # load TensorRT engines that came in the bundle
    allow_untrained: bool = False
    threads: int | None = None


USUAL_OPTIONS = EngineOptions()
ANY_BUNDLE = EngineOptions(allow_untrained=True)
