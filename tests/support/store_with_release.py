"""Run with a released Steerline on the path: it stores one of everything in the working folder."""

import shutil
from pathlib import Path

import msgspec
import numpy as np

from steerline.benchmarks import drive, measure_latency
from steerline.benchmarks.demo import DemoResult, DemoSettings
from steerline.benchmarks.distillation import Distillation
from steerline.benchmarks.study import conduct, named_protocol
from steerline.runtime import Pilot, preprocess
from steerline.runtime.command import FrameInfo
from steerline.runtime.storage import write_document
from steerline.traces import read_trace
from steerline.traces.importers import ImportOptions, import_log
from steerline.traces.roads.generate import generate, plan_drives
from steerline.traces.video import read_frames
from steerline.train import named_recipe
from steerline.train.sweep import sweep
from steerline.train.workers import InProcess

ARCHITECTURE = "steernet-12"
BUNDLE = Path("study/bundles", ARCHITECTURE)
PLANS = plan_drives("summer", 1, length=130, frame_rate=10)
SWEEP = ("steernet-8", "drives/train", "sweep", named_recipe(steps=2, batch_size=2))


def study(workers):
    protocol = msgspec.structs.replace(
        named_protocol("smoke", episodes=2, recipe="robust", precision="float32"),
        also_searched=(),
        timed_frames=2,
    )
    return conduct(protocol, "study", workers, architectures=[ARCHITECTURE], traces="drives")


def import_video(out):
    options = {"units": "curvature", "positive": "left", "speed_units": "m/s"}
    return import_log(
        "log", out, ImportOptions(**options, calibration="drives/train/day/params.xml")
    )


def open_pilot():
    return Pilot.load(BUNDLE, channels="rgb", engine="openvino", precision="float32")


def fly(pilot):
    """A drive at 30 Hz with jolts, a covered lens, and a scene that it does not know."""
    trace = read_trace(Path("drives/test/day"))
    frames = list(read_frames(trace, np.arange(90)))
    for number, frame in enumerate(frames):
        if 20 <= number < 22 or number >= 84:
            frame = np.zeros_like(frame)
        elif 30 <= number < 36:
            frame = np.roll(frame, 25, axis=1)
        elif number >= 60:
            frame = np.roll(np.full_like(frame, (255, 0, 255)) * (frame[..., 1:2] > 100), number, 1)
        view = preprocess(frame, trace.camera, "rgb")
        info = FrameInfo("car", number, number / 30, 0.01, 12.0)
        yield view, info, pilot.answer(view[None], [info], realtime=False)[0]


def describe_traces():
    folders = ("imported", f"generated/{PLANS[0].name}", "drives/train/day")
    traces = (read_trace(Path(folder)) for folder in folders)
    return [[t.fingerprint, t.camera, t.vehicle, int(t.motion.usable.sum())] for t in traces]


if __name__ == "__main__":
    from steerline.client.recording import Recorder  # where that release has it

    generate(PLANS, "generated")
    source = read_trace(Path("drives/test/day"))
    Path("log").mkdir()
    shutil.copy(source.folder / "camera_front.avi", "log/drive.avi")
    table = np.stack([source.motion.times, source.motion.curvatures, source.motion.speeds], axis=1)
    np.savetxt("log/drive.csv", table, "%.12g", ",", header="time,steering,speed", comments="")
    import_video("imported")
    results, trials, pilot = study(InProcess()), sweep(*SWEEP), open_pilot()
    with Recorder(Path("flights")) as recorder:
        flight = list(fly(pilot))
        for frame in flight:
            recorder.add(pilot.deployment, *frame)
    driven = drive(open_pilot(), "drives/test", episodes=3).result
    latency = measure_latency(open_pilot(), frames=2)
    write_document(Path("demo/demo.json"), DemoSettings())
    write_document(Path("demo/result.json"), DemoResult(drive=driven, latency=latency))
    distilled = Distillation(budget_ms=5, latency=latency, student=driven, teacher=driven)
    write_document(Path("distillation.json"), distilled)
    seen = {"study": results, "sweep": trials, "traces": describe_traces()}
    write_document(Path("seen.json"), seen | {"commands": [command for *_, command in flight]})
