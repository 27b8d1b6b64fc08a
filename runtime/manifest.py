"""What a bundle says about itself in manifest.json."""

from typing import Any, Literal

import msgspec

from .camera import Camera, Vehicle
from .errors import EngineError
from .follower import Following
from .limits import Limits
from .pacing import FRAME_RATE
from .parity import CURVATURE, NOVELTY, PATH, Output, OutputError

BUNDLE_FORMAT = 2
MANIFEST_FILE = "manifest.json"
MODEL_FILE = "model.onnx"
PROBES_FILE = "probes.npz"

Precision = Literal["float32", "bfloat16", "float16", "int8"]


class Stretch(msgspec.Struct, frozen=True):
    """Consecutive frames of one trace, by their numbers in its video."""

    trace: str  # the trace's fingerprint
    first_frame: int
    last_frame: int


class Landmarks(msgspec.Struct, frozen=True):
    """What tells some road's recording from any other, however it is encoded."""

    spacing: int  # frames
    marks: bytes


class Teacher(msgspec.Struct, frozen=True):
    architecture: str
    checkpoint: str  # SHA-256


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    architecture: str
    parameters: int
    recipe: dict[str, Any]  # with the seed; or the conventions of a network trained elsewhere
    steps_trained: int = 0
    checkpoint: str = ""  # SHA-256 of the run's
    teacher: Teacher | None = None  # of a distilled student
    traces: dict[str, str] = {}  # fingerprint to name
    validation: tuple[Stretch, ...] = ()
    landmarks: Landmarks | None = None  # of the road that training saw
    versions: dict[str, str] = {}

    @property
    def wrapped(self) -> bool:
        """Whether the network was trained elsewhere."""
        return self.architecture.startswith("onnx:")


class PairedEpisodes(msgspec.Struct, frozen=True):
    episodes: int
    float32_crashes: int
    crashes: int
    offset_rise: float  # m
    informative: bool  # false where float32 itself crashes in over half


class Evidence(msgspec.Struct, frozen=True):
    """What the gate measured. Float32 is compared with PyTorch, and the others with float32."""

    engine: str
    views: int
    error: OutputError
    closed_loop: PairedEpisodes | None = None


class Variant(msgspec.Struct, frozen=True):
    precision: Precision
    file: str
    evidence: Evidence | None = None  # None: the gate was skipped, or could not run it
    rejected: str = ""  # why it may not be served; its file is then left out
    symmetric: bool = False  # int8 as TensorRT takes it

    @property
    def name(self) -> str:
        return f"{self.precision} for TensorRT" if self.symmetric else self.precision


class BuiltEngine(msgspec.Struct, frozen=True):
    """A TensorRT engine in the bundle. Loading one runs its code."""

    file: str
    library: str
    version: str
    precision: Precision
    gpus: tuple[str, ...]  # compute capabilities, such as "sm89"
    has_run: bool  # if not, only its ONNX file has been checked, and on a CPU
    run_on: str = ""
    error: OutputError | None = None  # on the probes
    rejected: str = ""  # its file is then left out


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = BUNDLE_FORMAT
    trained: bool
    camera: Camera
    vehicle: Vehicle
    limits: Limits
    following: Following | None = None  # None: the network's curvature goes straight to the limits
    frame_rate: float = FRAME_RATE  # Hz, of the camera
    provenance: Provenance
    outputs: tuple[Output, ...] = ()
    variants: tuple[Variant, ...]
    checksums: dict[str, str] = {}  # SHA-256 of every other file
    engines: tuple[BuiltEngine, ...] = ()

    def __post_init__(self) -> None:
        if not self.outputs:  # format 1 does not name them
            outputs = (CURVATURE,) if self.provenance.wrapped else (CURVATURE, NOVELTY)
            msgspec.structs.force_setattr(self, "outputs", outputs)

    @property
    def extra_outputs(self) -> list[Output]:
        """Those that reach a command only as its `extras`."""
        return [
            each for each in self.outputs if each.name not in (CURVATURE.name, NOVELTY.name, PATH)
        ]

    @property
    def predicts_path(self) -> bool:
        return any(output.name == PATH for output in self.outputs)

    @property
    def handling(self) -> tuple[Vehicle, Limits, Following | None]:
        """What lies between the network's answer and a command."""
        return self.vehicle, self.limits, self.following

    def served_files(self, *, with_engines: bool) -> set[str]:
        parts: tuple[Variant | BuiltEngine, ...] = (
            (*self.variants, *self.engines) if with_engines else self.variants
        )
        return {MODEL_FILE, *(part.file for part in parts if not part.rejected)}

    @property
    def gate_episodes(self) -> PairedEpisodes | None:
        """Any that the gate drove. Each holds float32's crashes."""
        evidence = (variant.evidence for variant in self.variants if variant.evidence)
        return next((each.closed_loop for each in evidence if each.closed_loop), None)

    @property
    def crashes_mostly(self) -> bool:
        return self.gate_episodes is not None and not self.gate_episodes.informative

    def breaks_clients_of(self, old: "Manifest") -> list[str]:
        """What has changed that a moving car relies on. Neither a swap nor a restart may hide it."""
        changes = old.camera.differences(self.camera)
        if old.vehicle.body != self.vehicle.body:
            changes.append("vehicle")
        if old.trained and not self.trained:
            changes.append("being untrained")
        return changes

    def variants_for(self, *, symmetric: bool) -> dict[str, Variant]:
        """By precision, for an engine that takes that kind of int8."""
        return {
            variant.precision: variant
            for variant in self.variants
            if variant.precision != "int8" or variant.symmetric == symmetric
        }

    def variant(self, precision: str, *, symmetric: bool = False) -> Variant:
        """The variant of that precision, if it may be served."""
        variants = self.variants_for(symmetric=symmetric)
        if precision not in variants:
            problem = f"The bundle has no {precision} variant"
            if precision == "float16" or (precision == "int8" and symmetric):
                problem += " for a GPU, which export-model --target tensorrt makes"
        elif variants[precision].rejected:
            problem = f"The {precision} variant may not be served: {variants[precision].rejected}"
        else:
            return variants[precision]
        usable = (name for name, variant in variants.items() if not variant.rejected)
        raise EngineError(f"{problem}. Choose from: {', '.join(usable)}.")
