"""A Driver that runs the model in this process."""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from .arrays import Pixels
from .bundle import Bundle
from .choice import choose_engine
from .command import Command, FrameInfo
from .driver import Clock, Deployment, Driver
from .engines import Engine
from .manifest import Manifest
from .preprocess import Channels
from .safety import Streams


class Pilot(Driver):
    def __init__(
        self,
        manifest: Manifest,
        engine: Engine,
        *,
        channels: Channels,
        clock: Clock = time.monotonic,
    ) -> None:
        checksum = manifest.checksums[manifest.variant(engine.spec.precision).file]
        super().__init__(
            Deployment(manifest, engine.spec, engine.version(), checksum), channels, clock
        )
        self._engine = engine
        self._streams = Streams(manifest.vehicle, manifest.limits)

    @classmethod
    def load(
        cls,
        bundle: str | Path,
        *,
        channels: Channels,
        engine: str | None = None,
        precision: str | None = None,
        allow_untrained: bool = False,
        clock: Clock = time.monotonic,
    ) -> "Pilot":
        """Open a bundle on the fastest engine that passes its probes here, or on the one named."""
        opened = Bundle.open(Path(bundle), allow_untrained=allow_untrained)
        chosen = choose_engine(opened, engine=engine, precision=precision)
        return cls(opened.manifest, chosen, channels=channels, clock=clock)

    def answer(
        self, views: Pixels, infos: Sequence[FrameInfo], *, realtime: bool, client: str = ""
    ) -> list[Command]:
        """`client` keeps one caller's streams apart from another's of the same name."""
        received, started = self._clock(), time.perf_counter()
        curvatures = self._engine.run(views).tolist()
        inferred = time.perf_counter()
        waited = self._clock() - received if realtime else 0.0
        commands = []
        for view, info, curvature in zip(views, infos, curvatures, strict=True):
            # A frame goes on ageing while the model runs.
            aged = msgspec.structs.replace(info, age=info.age + waited) if waited else info
            stream = self._streams.get(info.stream, client)
            objection = stream.objection(view, aged)
            commands.append(
                stream.miss(objection, aged) if objection else stream.steer(curvature, aged)
            )
        self.stage_seconds["inference"] = inferred - started
        self.stage_seconds["safety"] = time.perf_counter() - inferred
        return commands
