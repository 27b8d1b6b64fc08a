"""From a float32 file to a whole bundle: its variants, the gate's evidence, and the manifest."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec.structs import replace

from ..runtime.arrays import Outputs, Pixels
from ..runtime.bundle import Bundle, read_manifest
from ..runtime.errors import BundleError
from ..runtime.limits import Limits
from ..runtime.manifest import MANIFEST_FILE, MODEL_FILE, PROBES_FILE, Manifest, Provenance, Variant
from ..runtime.progress import Progress
from ..runtime.storage import checksum, staged_folder, write_document
from ..traces import Trace
from ..train.samples import Samples
from .float16 import write_float16
from .foreign import ForeignNetwork
from .gate import PROBES, Gate, of_probes
from .handling import Handling
from .int8 import CALIBRATION_VIEWS, write_int8
from .outputs import WithOutputs
from .tensor_rt import ENGINE_FILES, TensorRtTarget

_FLOAT32 = Variant("float32", MODEL_FILE)
_BFLOAT16 = Variant("bfloat16", MODEL_FILE)  # a mode in which an engine runs the float32 file
_INT8 = Variant("int8", "model.int8.onnx")
_GPU_VARIANTS = (
    Variant("float16", "model.float16.onnx"),
    Variant("int8", "model.int8-symmetric.onnx", symmetric=True),
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Variants:
    """Which to make, beside float32 and int8."""

    # Gating it is not worthwhile where it is slow and int8 has beaten it.
    bfloat16: Literal["always", "if worthwhile", "if int8 fails"] = "if worthwhile"
    tensorrt: TensorRtTarget | None = None  # adds those for GPUs, and engines


USUAL_VARIANTS = Variants()


@contextlib.contextmanager
def assembling(
    out: Path, variants: Variants, handling: Handling, progress: Progress
) -> Iterator["Assembly"]:
    """An earlier bundle is replaced, but only if nothing else has been put in its folder."""
    earlier = None
    with contextlib.suppress(BundleError):
        earlier = read_manifest(out)
    is_bundle = earlier or (out / PROBES_FILE).exists()  # either may be the file that is damaged
    models = (variant.file for variant in (_FLOAT32, _INT8, *_GPU_VARIANTS))
    own = {MANIFEST_FILE, PROBES_FILE, *models, *ENGINE_FILES.values()}
    with staged_folder(out, replaces=own if is_bundle else ()) as folder:
        yield Assembly(folder, out, earlier, variants, handling, progress)


@dataclass(frozen=True)
class Assembly:
    folder: Path  # which becomes `out`
    out: Path
    earlier: Manifest | None
    variants: Variants
    handling: Handling
    progress: Progress

    def write_variants(self, calibration: Pixels, *, trained: bool = True) -> tuple[Variant, ...]:
        source, written = self.folder / MODEL_FILE, list[Variant]()
        wanted = (_INT8, *_GPU_VARIANTS) if self.variants.tensorrt else (_INT8,)
        for variant in wanted:
            self.progress("Writing ONNX files", len(written), len(wanted))
            target = self.folder / variant.file
            if variant.precision == "float16":
                write_float16(source, target)
            else:
                write_int8(
                    source, target, calibration, symmetric=variant.symmetric, trained=trained
                )
            reason = "" if target.exists() else "it has no layer worth quantising"
            written.append(replace(variant, rejected=reason))
        self.progress("Writing ONNX files", len(written), len(wanted))
        return (_FLOAT32, _BFLOAT16, *written)

    def gated(
        self,
        network: WithOutputs | ForeignNetwork,
        provenance: Provenance,
        training: Samples,
        held_out: Samples,
        traces: Sequence[Trace],
        mismatch: tuple[str, str],
    ) -> Bundle:
        """`mismatch` is the network's name, and the advice for when its file does not match it."""
        road = held_out.road
        draft = Manifest(
            trained=True,
            camera=road.camera,
            vehicle=road.vehicle,
            limits=Limits.of(road.vehicle, training.trained_curvature()),
            provenance=replace(provenance, validation=road.stretches),
            outputs=network.outputs,
            variants=self.write_variants(training.plain(CALIBRATION_VIEWS, seed=0)[0]),
            checksums=self._checksums(),
        )
        draft = self.handling.fitted(draft, traces, network.arc_lengths)
        gate = Gate(self.folder, draft, held_out, self.progress)
        original = network.predict(gate.views[:PROBES])
        float32 = gate.judge_float32(original)
        if float32.rejected:
            raise BundleError(
                f"The exported model does not match {mismatch[0]}: {float32.rejected}. No bundle "
                f"was written. {mismatch[1]}"
            )
        if self.handling.follow is None and not draft.predicts_path:
            draft = gate.with_better_steering()
            float32 = gate.judge_float32(original)  # for the episodes of that way to steer
        own_files = (variant for variant in draft.variants if variant.file != MODEL_FILE)
        lower = {each.name: each if each.rejected else gate.judge(each) for each in own_files}
        int8, when = lower[_INT8.name], self.variants.bfloat16
        if when == "if int8 fails" and not int8.rejected:
            bfloat16 = replace(_BFLOAT16, rejected="int8 passed, so it was not gated")
        else:
            bfloat16 = gate.judge(_BFLOAT16, rival=int8 if when == "if worthwhile" else None)
        judged = replace(draft, variants=(float32, bfloat16, *lower.values()))
        self._check_no_worse(judged)
        expected = of_probes(gate.reference)
        return self.sealed(judged, gate.views[:PROBES], expected, training.typical_view())

    def _check_no_worse(self, new: Manifest) -> None:
        """A model that cannot drive may be written for study, but never over a better one."""
        if not (new.gate_episodes and new.crashes_mostly):
            return
        crashes, earlier = new.gate_episodes.float32_crashes, self.earlier
        finding = (
            f"The model crashes in {crashes} of the gate's {new.gate_episodes.episodes} episodes"
        )
        before = earlier.gate_episodes.float32_crashes if earlier and earlier.gate_episodes else 0
        if earlier and earlier.trained and before < crashes:
            raise BundleError(
                f"{finding}, so the bundle in {self.out} is kept. To look into the new model, name "
                "a new folder with --out."
            )
        _log.warning("%s. Do not deploy it.", finding)

    def sealed(self, draft: Manifest, probes: Pixels, expected: Outputs, typical: Pixels) -> Bundle:
        """With its engines and probes, and without the files that were rejected."""
        if tensorrt := self.variants.tensorrt:
            engines = tensorrt.build(self.folder, draft, probes, expected, self.progress)
            draft = replace(draft, engines=engines)
        served = draft.served_files(with_engines=True)
        for path in list(self.folder.iterdir()):
            if path.name not in served:
                path.unlink()
        np.savez_compressed(self.folder / PROBES_FILE, image=probes, typical=typical, **expected)  # type: ignore[arg-type]
        manifest = replace(draft, checksums=self._checksums())
        write_document(self.folder / MANIFEST_FILE, manifest)
        return Bundle(self.out, manifest)

    def _checksums(self) -> dict[str, str]:
        return {path.name: checksum(path) for path in sorted(self.folder.iterdir())}
