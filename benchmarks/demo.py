"""The whole chain on generated roads. Each stage is skipped if its result is already there."""

import logging
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ..export import Handling, bundle_of, export_run
from ..runtime.errors import SteerlineError
from ..runtime.jobs import claimed_job
from ..runtime.progress import Progress, silent
from ..runtime.storage import read_document, write_document
from ..traces.roads.conditions import CONDITIONS
from ..traces.roads.generate import generate, plan_drives
from ..train import named_recipe, train
from .driving.closed_loop import DriveResult, drive
from .driving.report import write_report
from .target import open_target
from .timing.latency import LatencyResult, measure_latency

DEMO_FORMAT = 1
SETTINGS_FILE, RESULT_FILE, REPORT_FILE = "demo.json", "result.json", "report.html"
TRAINED_IN = ("summer", "winter")
CAR = Handling(steering_delay=0.1, steering_lag=0.15, frame_rate=30.0)
# Half the car's rate: twice the road for the time.
_RECORDING_RATE = 15.0
_TRAINING_SEED, _TEST_SEED = 0, 1
_TRAINING_LENGTH, _TEST_LENGTH = 300.0, 250.0  # m
_TIMED_FRAMES = 150

_log = logging.getLogger(__name__)


class DemoSettings(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = DEMO_FORMAT
    drives: int = 12  # for training, in each of its conditions; testing gets a third as many
    steps: int = 3000
    episodes: int = 100  # in each condition


class DemoResult(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = DEMO_FORMAT
    drive: DriveResult
    latency: LatencyResult


def run_demo(out: Path, settings: DemoSettings, progress: Progress = silent) -> DemoResult:
    named_recipe(steps=settings.steps)  # so that a slip shows before the roads are made
    with claimed_job(out / SETTINGS_FILE, settings):
        return _run_stages(out, settings, progress)


def _run_stages(out: Path, settings: DemoSettings, progress: Progress) -> DemoResult:
    def roads(part: str, names: Iterable[str], drives: int, seed: int, length: float) -> list[Path]:
        plans = plan_drives(names, drives, seed=seed, length=length, frame_rate=_RECORDING_RATE)
        return generate(plans, out / "traces" / part, progress=progress)

    _log.info("1/5 Roads: summer and winter to train on, and other roads in all five conditions")
    training = roads("train", TRAINED_IN, settings.drives, _TRAINING_SEED, _TRAINING_LENGTH)
    test = roads("test", CONDITIONS, max(1, settings.drives // 3), _TEST_SEED, _TEST_LENGTH)

    _log.info("2/5 Training")
    run = train("steernet", training, out / "run", named_recipe(steps=settings.steps), progress)

    _log.info("3/5 Export, and the gate")
    bundle = bundle_of(run, out / "bundle") or export_run(
        run, out / "bundle", handling=CAR, progress=progress
    )

    if (out / RESULT_FILE).exists() and (out / REPORT_FILE).exists():
        cure = "Delete it, and run the demo again."
        earlier = read_document(out / RESULT_FILE, DemoResult, DEMO_FORMAT, SteerlineError, cure)
        if earlier.drive.model.checksum in bundle.manifest.checksums.values():
            _log.info("Everything was done already. To start again, delete %s", out)
            return earlier

    _log.info("4/5 Serving, driving and timing")
    with open_target(bundle.folder) as driver:
        driven = drive(
            driver, test, episodes=settings.episodes, per_condition=True, progress=progress
        )
        latency = measure_latency(driver, frames=_TIMED_FRAMES, progress=progress)

    _log.info("5/5 Report")
    write_report(
        driven, out / REPORT_FILE, latency=latency, trained_in=TRAINED_IN, progress=progress
    )
    result = DemoResult(drive=driven.result, latency=latency)
    write_document(out / RESULT_FILE, result)
    return result
