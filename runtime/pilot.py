"""A Driver that runs the model in this process."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from .arrays import Pixels
from .bundle import Bundle
from .choice import choose_engine
from .command import Command, FrameInfo
from .driver import Clock, Deployment, Driver
from .engines import Engine
from .errors import EngineError
from .options import USUAL_OPTIONS, EngineOptions
from .parity import PATH
from .preprocess import Channels
from .storage import digest_of


class Pilot(Driver):
    def __init__(
        self, bundle: Bundle, engine: Engine, *, channels: Channels, clock: Clock = time.monotonic
    ) -> None:
        manifest, self._bundle = bundle.manifest, bundle
        checksum = manifest.checksums[engine.variant(manifest, engine.spec.precision).file]
        identity = f"{digest_of(manifest.camera, 12)}-{digest_of([manifest, engine.spec], 12)}"
        deployment = Deployment(manifest, engine.spec, engine.version(), checksum, identity)
        super().__init__(deployment, channels, clock)
        self._engine, self._extras = engine, [output.name for output in manifest.extra_outputs]
        self.engine_failures = 0  # in a row

    @classmethod
    def load(
        cls,
        bundle: str | Path,
        *,
        channels: Channels,
        clock: Clock = time.monotonic,
        options: EngineOptions = USUAL_OPTIONS,
        **changes: Any,
    ) -> "Pilot":
        """Open a bundle on the fastest engine that passes its probes here, within the `options`.

        `changes` are to those, as in `engine="openvino"` or `allow_untrained=True`.
        """
        opened = Bundle.open(bundle, msgspec.structs.replace(options, **changes))
        return cls(opened, choose_engine(opened), channels=channels, clock=clock)

    def training_view(self) -> Pixels:
        return self._bundle.typical_view()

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
                outputs = self._engine.infer(views)
                self.engine_failures = 0
        except Exception as error:  # the libraries share no narrower base class
            self.engine_failures += 1
            if not realtime:  # a score must never be made of stand-ins
                raise EngineError(f"The engine failed: {error}") from error
            objections = [objection or f"the engine failed: {error}" for objection in objections]
        inference = time.perf_counter() - checked
        waited = self.clock() - received if realtime else 0.0
        commands, rows = [], iter(range(len(views)))
        for stream, info, objection in zip(streams, infos, objections, strict=True):
            aged = info.after(waited)  # a frame goes on ageing while the model runs
            if objection:
                commands.append(stream.miss(objection, aged))
                continue
            row = next(rows)
            novelty = outputs["novelty"].item(row) if "novelty" in outputs else math.nan
            extras = {name: outputs[name][row].tolist() for name in self._extras}
            score = novelty if math.isfinite(novelty) else None
            path = outputs[PATH][row].tolist() if PATH in outputs else None
            commands.append(
                stream.steer(outputs["curvature"].item(row), aged, score, extras or None, path)
            )
        self.stage_seconds["inference"] = inference
        self.stage_seconds["safety"] = time.perf_counter() - started - inference
        return commands
