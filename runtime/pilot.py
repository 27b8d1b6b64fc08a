"""A Driver that runs the model in this process."""

import hashlib
import math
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
from .errors import EngineError
from .manifest import Manifest
from .preprocess import Channels


class Pilot(Driver):
    def __init__(
        self,
        manifest: Manifest,
        engine: Engine,
        *,
        channels: Channels,
        clock: Clock = time.monotonic,
    ) -> None:
        checksum = manifest.checksums[engine.variant(manifest, engine.spec.precision).file]
        identity = f"{_digest(manifest.camera)}-{_digest([manifest, engine.spec])}"
        deployment = Deployment(manifest, engine.spec, engine.version(), checksum, identity)
        super().__init__(deployment, channels, clock)
        self._engine = engine
        self.engine_failures = 0  # in a row

    @classmethod
    def load(
        cls,
        bundle: str | Path,
        *,
        channels: Channels,
        engine: str | None = None,
        precision: str | None = None,
        allow_untrained: bool = False,
        trust_engines: bool = False,
        clock: Clock = time.monotonic,
    ) -> "Pilot":
        """Open a bundle on the fastest engine that passes its probes here, or on the one named."""
        opened = Bundle.open(
            Path(bundle), allow_untrained=allow_untrained, trust_engines=trust_engines
        )
        chosen = choose_engine(opened, engine=engine, precision=precision)
        return cls(opened.manifest, chosen, channels=channels, clock=clock)

    def answer(
        self, views: Pixels, infos: Sequence[FrameInfo], *, realtime: bool, client: str = ""
    ) -> list[Command]:
        """`client` keeps one caller's streams apart from another's of the same name."""
        received, started = self.clock(), time.perf_counter()
        streams = [self.streams.get(info.stream, client) for info in infos]
        objections = [
            stream.objection(view, info, received if realtime else None)
            for stream, view, info in zip(streams, views, infos, strict=True)
        ]
        if any(objections):
            views = views[[not objection for objection in objections]]
        checked = time.perf_counter()
        try:
            if len(views):
                answers = zip(*self._engine.infer(views).tolist(), strict=True)
                self.engine_failures = 0
        except Exception as error:  # the libraries share no narrower base class
            self.engine_failures += 1
            if not realtime:  # a score must never be made of stand-ins
                raise EngineError(f"The engine failed: {error}") from error
            objections = [objection or f"the engine failed: {error}" for objection in objections]
        inference = time.perf_counter() - checked
        waited = self.clock() - received if realtime else 0.0
        commands = []
        for stream, info, objection in zip(streams, infos, objections, strict=True):
            aged = info.after(waited)  # a frame goes on ageing while the model runs
            curvature, novelty = (math.nan, math.nan) if objection else next(answers)
            if objection:
                commands.append(stream.miss(objection, aged))
            else:
                commands.append(
                    stream.steer(curvature, aged, novelty if math.isfinite(novelty) else None)
                )
        self.stage_seconds["inference"] = inference
        self.stage_seconds["safety"] = time.perf_counter() - started - inference
        return commands


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]
