"""What a released Steerline stored opens whole. That release's own code makes it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import store_with_release as stored

from steerline.benchmarks import drive
from steerline.benchmarks.demo import DEMO_FORMAT, DemoResult, DemoSettings
from steerline.benchmarks.distillation import RESULT_FORMAT, Distillation
from steerline.client.vehicle.recording import Recorder, read_recording
from steerline.client.vehicle.replay import replay
from steerline.export import Variants, export_run
from steerline.runtime import Bundle, SteerlineError
from steerline.runtime.jobs import check_same_job
from steerline.runtime.storage import read_document
from steerline.traces.roads.generate import generate
from steerline.train import Run, named_recipe, train
from steerline.train.sweep import sweep

ROOT = Path(__file__).resolve().parents[1]
RELEASES = ["50bbe9d"]


@pytest.fixture(scope="module", params=RELEASES)
def folder(request, long_trace, other_trace, tmp_path_factory):
    code, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    unpack = f'git archive --prefix=steerline/ {request.param} | tar -x -C "$0"'
    subprocess.run(["sh", "-c", unpack, code], cwd=ROOT, capture_output=True)
    if not (code / "steerline/__init__.py").exists():
        pytest.skip(f"it needs git, and the commit {request.param} in this checkout's history")
    for part, trace in (("train", long_trace), ("test", other_trace)):
        (folder / "drives" / part).mkdir(parents=True)
        (folder / "drives" / part / "day").symlink_to(trace)
    finished = subprocess.run(
        [sys.executable, stored.__file__],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(code), "STEERLINE_CACHE": str(code / "cache")},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    manifest = json.loads((folder / stored.BUNDLE / "manifest.json").read_text())
    assert manifest["format_version"] == 1  # so it was not today's code
    return folder


@pytest.fixture
def seen(folder, monkeypatch):
    """What that release read in its own files."""
    monkeypatch.chdir(folder)
    return json.loads(Path("seen.json").read_text())


def assert_holds(today, released):
    """Everything that the release saw is there, unchanged. Newer fields may stand beside it."""
    today = json.loads(msgspec.json.encode(today))
    if isinstance(released, dict):
        for name, value in released.items():
            if name != "format_version":
                assert_holds(today[name], value)
    elif isinstance(released, list):
        for own, value in zip(today, released, strict=True):
            assert_holds(own, value)
    else:
        assert today == (pytest.approx(released) if isinstance(released, float) else released)


def test_its_bundle_gives_the_same_commands_and_scores(seen):
    statuses = {command["status"] for command in seen["commands"]}
    assert statuses == {"ok", "limited", "unfamiliar", "held", "fault"}
    commands = [command for *_, command in stored.fly(stored.open_pilot())]
    for command, released in zip(commands, seen["commands"], strict=True):
        assert command.reason.endswith(released.pop("reason"))
        assert_holds(command, released)
    manifest = json.loads((stored.BUNDLE / "manifest.json").read_text())
    assert_holds(Bundle.open(stored.BUNDLE).manifest, manifest)
    before = json.loads(Path("demo/result.json").read_text())["drive"]["conditions"]
    assert_holds(drive(stored.open_pilot(), "drives/test", episodes=3).result.conditions, before)


def test_its_run_opens_resumes_and_exports_the_same_network(seen, tmp_path):
    (run,) = (Run.open(path.parent) for path in Path("study/runs").rglob("run.json"))
    assert_holds(run.settings, json.loads((run.folder / "run.json").read_text()))
    checksum = run.checksum()
    begun = {
        name: getattr(run.settings.recipe, name)
        for name in ("steps", "batch_size", "learning_rate")
    }
    train(stored.ARCHITECTURE, "drives/train", run.folder, named_recipe(**begun))
    assert run.checksum() == checksum
    views, expected = Bundle.open(stored.BUNDLE).probes()
    np.testing.assert_allclose(run.network().predict(views), expected["curvature"], atol=1e-5)
    exported = export_run(run, tmp_path / "bundle", variants=Variants(bfloat16="if int8 fails"))
    assert list(expected) == ["curvature", "novelty"]
    for name, values in exported.probes()[1].items():
        np.testing.assert_allclose(values, expected[name], atol=1e-5)


def test_its_traces_are_the_same_and_train_beside_new_imports(seen, tmp_path):
    assert_holds(stored.describe_traces(), seen["traces"])
    video = Path("generated", stored.PLANS[0].name, "camera_front.avi")
    written = video.stat().st_mtime_ns
    assert generate(stored.PLANS, "generated") == [video.parent]
    assert video.stat().st_mtime_ns == written
    stored.import_video(tmp_path / "new")
    traces = ["drives/train", tmp_path / "new"]
    run = train("steernet-8", traces, tmp_path / "run", named_recipe(steps=2, batch_size=2))
    assert run.settings.vehicle.steering_measures == "curvature"
    assert run.traces()


def test_its_recording_replays_and_counts_as_older_than_a_new_one(seen):
    frames = list(read_recording(Path("flights")))
    assert_holds([frame.command for frame in frames], seen["commands"])
    assert all(f.command.take_over for f in frames if f.command.status in ("unfamiliar", "fault"))
    assert replay("flights", stored.open_pilot(), tolerance=1e-9).result.disagreeing == 0
    with Recorder(Path("flights")) as recorder:
        recorder.add(frames[0].deployment, None, frames[0].info, frames[0].command, "today")
    assert [frame.client for frame in read_recording(Path("flights"))] == [""] * 90 + ["today"]


def test_its_study_and_sweep_go_on_with_nothing_left_to_do(seen):
    assert_holds(stored.study(None), seen["study"])
    checkpoints = {path: path.stat().st_mtime_ns for path in Path("sweep").rglob("*.safetensors")}
    assert_holds(sweep(*stored.SWEEP), seen["sweep"])
    assert len(checkpoints) == 7
    assert all(path.stat().st_mtime_ns == written for path, written in checkpoints.items())


def test_its_demo_and_distillation_open(seen):
    check_same_job(Path("demo/demo.json"), DemoSettings())
    for path, kind, newest in (
        (Path("demo/result.json"), DemoResult, DEMO_FORMAT),
        (Path("distillation.json"), Distillation, RESULT_FORMAT),
    ):
        opened = read_document(path, kind, newest, SteerlineError, "")
        assert_holds(opened, json.loads(path.read_text()))
