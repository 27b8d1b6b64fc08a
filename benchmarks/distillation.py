"""A student for a latency budget: sized on this machine, taught, and driven beside its teacher."""

import bisect
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from ..export import Handling, bundle_of, export_run, export_untrained
from ..runtime.bundle import Bundle, read_manifest
from ..runtime.errors import BundleError, RunError, SettingError
from ..runtime.manifest import MANIFEST_FILE
from ..runtime.options import ANY_BUNDLE
from ..runtime.progress import Progress, silent
from ..runtime.storage import check_replaceable, read_document, write_document
from ..traces import Places, as_paths, find_traces
from ..train import Recipe, Run, train
from ..train.models.steernet import STUDENTS
from ..train.run import SETTINGS_FILE
from .driving.closed_loop import DriveResult, drive
from .target import open_target
from .timing.latency import LatencyResult, measure_latency

RESULT_FORMAT = 1
RESULT_FILE = "distillation.json"
HEADROOM = 0.9  # of the budget, while sizing: p99 varies, and a miss costs a whole training

_log = logging.getLogger(__name__)


class Distillation(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = RESULT_FORMAT
    budget_ms: float
    latency: LatencyResult  # the student's
    student: DriveResult
    teacher: DriveResult

    @property
    def shortfall(self) -> str:
        if self.latency.p99_ms > self.budget_ms:
            return f"the smallest student takes {self.latency.p99_ms:.2f} ms at p99"
        if self.student.crashes > self.teacher.crashes:
            return (
                f"the student crashes in {self.student.crashes} episodes, and its teacher in "
                f"{self.teacher.crashes}"
            )
        return ""


def distil(
    teacher: Run,
    budget_ms: float,
    out: str | Path,
    bundle_out: str | Path,
    recipe: Recipe,
    *,
    traces: Places = (),
    test_traces: Places = (),
    teacher_bundle: str | Path | None = None,
    episodes: int = 100,
    progress: Progress = silent,
) -> Distillation:
    """Train into the run `out`, and export to `bundle_out`. The same call resumes.

    `traces` says where the teacher's are, if they have moved. The two drive `episodes` in each
    condition of `test_traces` or, without those, on the road that training held out.
    """
    if not budget_ms > 0:
        raise SettingError(f"--budget-ms must be above zero, not {budget_ms}.")
    out, bundle_out = Path(out), Path(bundle_out)
    traces, test_traces = as_paths(traces), as_paths(test_traces)
    folders = [trace.folder for trace in teacher.traces(traces)]
    _check_drivable(teacher, test_traces, episodes)

    def latency_of(bundle: Bundle) -> LatencyResult:
        with open_target(bundle.folder, ANY_BUNDLE) as driver:
            return measure_latency(driver, progress=progress)

    def driven(bundle: Bundle) -> DriveResult:
        with open_target(bundle.folder) as driver:
            return drive(
                driver,
                test_traces or folders,
                episodes=episodes,
                held_out=not test_traces,
                per_condition=bool(test_traces),
                progress=progress,
            ).result

    _check_own_bundle(bundle_out, teacher)
    original = bundle_of(teacher, teacher_bundle)
    handling = Handling.of(original.manifest) if original else Handling()
    size = _resumed_size(out, teacher, budget_ms)
    settled = (out / RESULT_FILE).exists()
    if size is None:
        size = _largest_within(budget_ms, teacher, latency_of)
    while True:
        _log.info("Teaching %s", STUDENTS[size])
        student = train(STUDENTS[size], folders, out, recipe, progress, teacher=teacher)
        bundle = bundle_of(student, bundle_out) or export_run(
            student, bundle_out, handling=handling, progress=progress
        )
        latency = latency_of(bundle)
        if latency.p99_ms > budget_ms:  # one noisy moment must not cost a whole training
            latency = latency_of(bundle)
        if latency.p99_ms <= budget_ms or size == 0 or settled:
            break
        aside = Path(tempfile.mkdtemp(prefix=f"{out.name}-{STUDENTS[size]}-", dir=out.parent))
        out.replace(aside)
        _log.info(
            "It takes %.2f ms at p99, so it moves to %s, for a smaller one", latency.p99_ms, aside
        )
        size -= 1

    with tempfile.TemporaryDirectory() as scratch:
        original = original or export_run(
            teacher, Path(scratch, "teacher"), traces=traces, progress=progress
        )
        result = Distillation(
            budget_ms=budget_ms, latency=latency, student=driven(bundle), teacher=driven(original)
        )
    write_document(out / RESULT_FILE, result)
    return result


def _check_drivable(teacher: Run, test_traces: Places, episodes: int) -> None:
    """A slip should show now, and not after the training."""
    if episodes < 1:
        raise SettingError("Ask for at least one episode.")
    for trace in find_traces(test_traces):
        trace.seen_by(teacher.settings.camera)


def _check_own_bundle(folder: Path, teacher: Run) -> None:
    if not (folder / MANIFEST_FILE).exists():
        check_replaceable(folder, ())
    elif read_manifest(folder).provenance.teacher != teacher.as_teacher():
        raise BundleError(
            f"{folder} holds a bundle that is not this teacher's student, so it is left alone. "
            "Give --out another name."
        )


def _resumed_size(out: Path, teacher: Run, budget_ms: float) -> int | None:
    if not (out / SETTINGS_FILE).exists():
        check_replaceable(out, ())
        return None
    settings, cure = Run.open(out).settings, "Name a new folder with --out."
    if settings.teacher != teacher.as_teacher() or settings.architecture not in STUDENTS:
        raise RunError(f"{out} holds a run that is not this teacher's student. {cure}")
    if (out / RESULT_FILE).exists():
        earlier = read_document(out / RESULT_FILE, Distillation, RESULT_FORMAT, RunError, cure)
        if earlier.budget_ms != budget_ms:
            raise RunError(f"{out} holds a student for {earlier.budget_ms:g} ms. {cure}")
    return STUDENTS.index(settings.architecture)


def _largest_within(
    budget_ms: float, teacher: Run, latency_of: Callable[[Bundle], LatencyResult]
) -> int:
    p99: dict[str, float] = {}

    def too_slow(name: str) -> bool:
        with tempfile.TemporaryDirectory() as scratch:
            untrained = export_untrained(
                name, Path(scratch, "bundle"), camera=teacher.settings.camera
            )
            p99[name] = latency_of(untrained).p99_ms
        _log.info("%s takes %.2f ms at p99", name, p99[name])
        return p99[name] > HEADROOM * budget_ms

    size = max(0, bisect.bisect_left(STUDENTS, True, key=too_slow) - 1)
    if p99[STUDENTS[size]] > budget_ms:
        raise SettingError(
            f"No student meets {budget_ms:g} ms on this machine: the smallest takes "
            f"{p99[STUDENTS[size]]:.2f} ms at p99. Raise --budget-ms, or stop other programs."
        )
    return size
