"""A study's traces: FOLDER/train/CONDITION and FOLDER/test/CONDITION, the user's or generated."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...runtime.camera import Vehicle
from ...runtime.errors import TraceError
from ...runtime.progress import Progress
from ...runtime.storage import digest_of
from ...sim_bridge import EpisodeRules, Road, seeded_starts
from ...sim_bridge.repeats import landmarks_of, showing
from ...traces import Trace, find_traces
from ...traces.rigs import on_one_rig
from ...traces.roads.conditions import CONDITIONS
from ...traces.roads.generate import generate, plan_drives
from ...traces.trace import PARAMS_FILE, video_of
from ...train.split import split_road
from ..demo import TRAINED_IN
from .protocol import Roads

TRAIN, TEST = "train", "test"
_TRAINING_SEED, _TEST_SEED = 100, 101
# A vehicle's other fields count only where they are set, so that a new one changes no saved study.
_ALWAYS_HASHED = (
    "wheelbase",
    "steering_ratio",
    "scale",
    "full_lock",
    "steering_gain",
    "steering_centre",
)
_LAYOUT = "Lay the traces out as DIR/train/CONDITION/ and DIR/test/CONDITION/."


@dataclass(frozen=True)
class StudyTraces:
    """Traces by condition, with those that training sees first."""

    training: dict[str, list[Trace]]
    test: dict[str, list[Trace]]

    @classmethod
    def open(cls, folder: Path) -> "StudyTraces":
        """Finds now whatever would otherwise stop the study after its first hours."""
        parts = _subfolders(folder)
        if not {TRAIN, TEST} <= parts.keys():
            raise TraceError(f"{folder} lacks a {TRAIN} or a {TEST} folder. {_LAYOUT}")
        training, test = _by_condition(parts[TRAIN]), _by_condition(parts[TEST])
        if not training.keys() & test.keys():
            raise TraceError(
                f"No condition under {parts[TEST]} is also under {parts[TRAIN]}, so nothing would "
                f"show whether a model has learnt to drive. {_LAYOUT}"
            )
        known = [*CONDITIONS, *test]
        order = sorted(test, key=lambda name: (name not in training, known.index(name)))
        drives = cls(training, {name: test[name] for name in order})
        road = Road(on_one_rig(drives.training_traces))
        split_road(road)
        used = {video_of(trace.fingerprint): trace for trace in road.traces}
        for traces in test.values():
            for trace in traces:
                if twin := used.get(video_of(trace.fingerprint)):
                    raise TraceError(
                        f"{trace.folder} is the same drive as {twin.folder}. A test drive may be "
                        "in one condition only, and not in training."
                    )
            used |= {video_of(trace.fingerprint): trace for trace in traces}
            seen = Road([trace.seen_by(road.camera) for trace in traces])
            try:
                seeded_starts(seen, 1, EpisodeRules.of(road.vehicle), 0)
            except TraceError:
                raise TraceError(
                    f"No drive beside {traces[0].folder} is long enough for an episode. "
                    "Add a longer one, or leave that condition out."
                ) from None
        return drives

    @property
    def training_traces(self) -> list[Trace]:
        return [trace for traces in self.training.values() for trace in traces]

    def check_tests_unseen(self, progress: Progress) -> None:
        """By their pictures, which finds a training drive that was imported again."""
        training = Road(on_one_rig(self.training_traces))
        landmarks = landmarks_of(training, progress)
        for traces in self.test.values():
            road = Road([trace.seen_by(training.camera) for trace in traces])
            if len(seen := road.trace_index[showing(road, landmarks, progress)]):
                raise TraceError(
                    f"{road.traces[seen[0]].folder} shows a drive that is also under {TRAIN}. "
                    "Leave it out, and start the study in a new folder."
                )

    def fingerprints(self) -> dict[str, list[str]]:
        return {
            f"{part}/{condition}": sorted(map(_identity, traces))
            for part, conditions in ((TRAIN, self.training), (TEST, self.test))
            for condition, traces in conditions.items()
        }


def _identity(trace: Trace) -> str:
    """A corrected calibration makes it another trace."""
    usual = msgspec.structs.asdict(Vehicle())
    vehicle = {
        name: value
        for name, value in msgspec.structs.asdict(trace.vehicle).items()
        if name in _ALWAYS_HASHED or value != usual[name]
    }
    return f"{trace.fingerprint}-{digest_of([trace.camera, vehicle], 12)}"


def _subfolders(folder: Path) -> dict[str, Path]:
    """By their names in lower case, so that Summer and summer are one condition."""
    found: dict[str, Path] = {}
    for path in sorted(folder.resolve().iterdir()):
        if path.is_dir() and not path.name.startswith((".", "__MACOSX")):
            twin = found.setdefault(path.name.strip().lower(), path)
            if twin != path:
                raise TraceError(f"{twin} and {path} differ only in spelling. Merge them.")
    return found


def _by_condition(part: Path) -> dict[str, list[Trace]]:
    folders = _subfolders(part)
    if not folders or (part / PARAMS_FILE).exists():
        raise TraceError(f"{part} holds no folder for a condition. {_LAYOUT}")
    return {name: find_traces([folder]) for name, folder in folders.items()}


def generate_drives(roads: Roads, folder: Path, progress: Progress) -> StudyTraces:
    for part, conditions, count, seed in (
        (TRAIN, TRAINED_IN, roads.training_drives, _TRAINING_SEED),
        (TEST, tuple(CONDITIONS), roads.test_drives, _TEST_SEED),
    ):
        for condition in conditions:
            plans = plan_drives(
                condition, count, seed=seed, length=roads.length, frame_rate=roads.frame_rate
            )
            generate(plans, folder / part / condition, progress=progress)
    return StudyTraces.open(folder)
