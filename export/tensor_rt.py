"""TensorRT engines to ship inside a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..runtime.arrays import Outputs, Pixels
from ..runtime.engines import EngineSpec
from ..runtime.engines.cuda import Gpu, find_gpu
from ..runtime.engines.tensor_rt import TensorRtEngine, TensorRtRtxEngine
from ..runtime.errors import EngineError, MissingExtraError, SettingError
from ..runtime.manifest import BuiltEngine, Manifest, Precision
from ..runtime.parity import OutputError, output_objection
from ..runtime.progress import Progress

ENGINE_FILES = {each: f"model.{each}.engine" for each in TensorRtEngine.precisions()}


@dataclass(frozen=True)
class TensorRtTarget:
    kind: type[TensorRtEngine]
    gpus: tuple[str, ...]  # to build for ahead of time; none means this machine's

    @classmethod
    def find(cls, gpus: Sequence[str] = ()) -> "TensorRtTarget":
        """This machine's GPU, or else TensorRT-RTX's build for `gpus`: by default, all that it knows."""
        named = tuple(dict.fromkeys(_capability(gpu) for gpu in gpus))
        local = find_gpu()
        if not named and not TensorRtEngine.obstacle():
            return cls(TensorRtEngine, ())
        if not TensorRtRtxEngine.installed():
            here = isinstance(local, Gpu) and not named
            if here and TensorRtEngine.installed():
                raise EngineError(TensorRtEngine.obstacle())
            raise MissingExtraError(*(("tensorrt", "gpu") if here else ("tensorrt-rtx", "rtx")))
        known = TensorRtRtxEngine.known_gpus()
        if not named and isinstance(local, Gpu) and local.capability in known:
            return cls(TensorRtRtxEngine, ())
        if unknown := [gpu for gpu in named if gpu not in known]:
            raise SettingError(
                f"TensorRT-RTX cannot build for {unknown[0]}; it knows {', '.join(known)}. For another "
                "GPU, such as a Jetson's, leave out --gpu: the machine that serves builds its own engine."
            )
        return cls(TensorRtRtxEngine, named or tuple(known))

    def build(
        self, folder: Path, draft: Manifest, probes: Pixels, expected: Outputs, progress: Progress
    ) -> tuple[BuiltEngine, ...]:
        """One engine for each variant that passed. Those built for this machine run the probes."""
        precisions = [each for each in self.kind.precisions() if self.kind.offered(draft, each)]
        built: list[BuiltEngine] = []
        for precision in precisions:
            progress("Building TensorRT engines", len(built), len(precisions))
            built.append(self._build(folder, draft, precision, probes, expected))
        progress("Building TensorRT engines", len(built), len(precisions))
        return tuple(built)

    def _build(
        self, folder: Path, draft: Manifest, precision: Precision, probes: Pixels, expected: Outputs
    ) -> BuiltEngine:
        kind, local, path = self.kind, find_gpu(), folder / ENGINE_FILES[precision]
        model = folder / kind.variant(draft, precision).file
        described = path.name, kind.name, kind.version(), precision
        if self.gpus or not isinstance(local, Gpu):
            path.write_bytes(kind.build(model, self.gpus))
            return BuiltEngine(*described, self.gpus, has_run=False)
        engine = kind(model, EngineSpec(kind.name, precision))
        path.write_bytes(engine.plan)
        given = engine.infer(probes)
        error = OutputError.between(given["curvature"], expected["curvature"])
        rejected = (
            output_objection(draft.outputs, precision, given, expected) if draft.trained else ""
        )
        return BuiltEngine(*described, (local.capability,), True, local.name, error, rejected)


def _capability(gpu: str) -> str:
    """sm89, from that or from SM_89, 89 or 8.9."""
    return "sm" + gpu.lower().removeprefix("sm").replace("_", "").replace(".", "").strip()
