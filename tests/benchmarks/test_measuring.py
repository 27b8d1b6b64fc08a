import shutil

import pytest
from painted import FakeClock, write_trace

from steerline.benchmarks import drive, measure_latency, open_target
from steerline.runtime import EngineError, Pilot, TraceError
from steerline.runtime.pacing import Timer
from steerline.sim_bridge import EpisodeRules


def test_the_service_scores_exactly_as_the_same_engine_in_process(
    service, pilot, long_trace, bundle
):
    with open_target(service) as remote:
        served = drive(remote, [long_trace], episodes=10, held_out=True).result
    local = drive(pilot, [long_trace], episodes=10, held_out=True).result
    assert (served.crashes, served.controls.expert) == (0, 0)
    assert served.controls.straight > 5
    assert served.rms_offset == local.rms_offset
    assert served.model.checksum == bundle.manifest.checksums["model.onnx"]
    assert sum(served.statuses.values()) == served.steps == 1500  # at the traces' 15 Hz


def test_road_that_was_trained_on_is_declared(pilot, long_trace, short_trace, other_trace):
    def share(traces, **options):
        return drive(
            pilot, traces, rules=EpisodeRules(length=20), **options
        ).result.trained_on_share

    assert share(long_trace, episodes=150) == pytest.approx(0.75, abs=0.03)
    assert share(short_trace, episodes=5) == 1  # the same pictures, in a video of their own
    assert share(other_trace, episodes=40) == share(long_trace, episodes=5, held_out=True) == 0
    with pytest.raises(TraceError, match="--held-out"):
        drive(pilot, [short_trace], held_out=True)


def test_trimming_a_trace_does_not_hide_that_it_was_trained_on(pilot, long_trace, tmp_path):
    frames = shutil.copytree(long_trace, tmp_path / "trace") / "camera_front.csv"
    frames.write_text("\n".join(frames.read_text().splitlines()[:-1]))
    assert drive(pilot, [frames.parent], episodes=20).result.trained_on_share > 0.6


def test_road_that_is_too_short_is_named_and_does_not_dilute_the_share(
    pilot, short_trace, tmp_path
):
    unseen = write_trace(tmp_path / "brief", 100, lambda distance: 0.01)
    result = drive(pilot, [short_trace, unseen], episodes=2).result
    assert (result.trained_on_share, result.too_short_traces) == (1, ("brief",))
    assert result.too_short_metres == pytest.approx(100, abs=1)
    assert "all of brief" in result.doubts()[1]


def test_a_bundle_named_like_an_address_is_a_bundle(bundle, pinned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "monday-12:30").symlink_to(bundle.folder)
    with open_target("monday-12:30", **pinned) as driver:
        assert driver.deployment.manifest == bundle.manifest


def test_another_cameras_traces_are_refused(pilot, tmp_path):
    with pytest.raises(TraceError, match="pitch"):
        drive(pilot, [write_trace(tmp_path / "t", 20, pitch=0.3)])


def test_a_pin_that_a_running_service_does_not_meet_is_refused(service):
    with (
        pytest.raises(EngineError, match="openvino float32"),
        open_target(service, precision="int8"),
    ):
        pass


def test_latency_figures_on_a_fake_clock(bundle, pinned, monkeypatch):
    clock, seen = FakeClock(), []
    pilot = Pilot.load(bundle.folder, channels="rgb", clock=clock, **pinned)

    def run(views, real=pilot._engine.infer):
        seen.append(views.tobytes())
        clock.sleep(0.040 if len(seen) == 50 else 0.002)
        return real(views)

    monkeypatch.setattr(pilot._engine, "infer", run)
    result = measure_latency(pilot, frames=200, timer=Timer(clock, clock.sleep))
    assert (result.p50_ms, result.max_ms) == pytest.approx((2, 40))
    assert result.missed_deadlines == 1
    assert set(result.stages_p50_ms) == {"preprocess", "inference", "safety"}
    assert len(set(seen)) == 30
