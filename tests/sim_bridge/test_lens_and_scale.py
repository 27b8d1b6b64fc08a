"""Cameras with distortion and tilt, and cars of another size."""

import json

import cv2
import msgspec
import numpy as np
import pytest
import torch
from logs import video_frames, write_tub
from painted import command

from steerline.runtime import Pilot, preprocess
from steerline.runtime.camera import Camera, Region, Vehicle
from steerline.runtime.command import FrameInfo
from steerline.runtime.lens import Lens
from steerline.runtime.poses import Pose
from steerline.runtime.safety import Limits, Stream
from steerline.sim_bridge import (
    EpisodeRules,
    FastSimulator,
    Placement,
    Road,
    ViewSynthesis,
    expert,
    run_episodes,
    score,
    seeded_starts,
    straight,
)
from steerline.sim_bridge.simulators.exact import ExactViews
from steerline.sim_bridge.warp import Warper
from steerline.traces import find_traces, read_trace
from steerline.traces.params import write_params
from steerline.traces.picture_motion.check import check_motion
from steerline.traces.roads.generate import generate, plan_drives
from steerline.traces.writer import write_trace
from steerline.train.device_views import DeviceViews

DONKEY = Vehicle(0.26, 1.0, 0.1, np.radians(23), -1 / np.radians(23))


def small_camera():
    return Camera(
        width=160,
        height=120,
        fx=70,
        fy=70,
        cx=80,
        cy=60,
        mount_height=0.15,
        pitch=0.32,
        region_of_interest=Region(38, 20, 68, 140),
    )


@pytest.mark.parametrize(
    "terms",
    [(-0.3, 0.08, 0.002, -0.003, 0), (0.2, 0.1, 0, 0, 0.01, 0.5, 0.1, 0.02), (0.1, 0, 0, 0)],
)
def test_the_lens_is_opencvs(terms):
    x, y = np.random.default_rng(0).uniform(-0.7, 0.7, (2, 200))
    expected = cv2.projectPoints(
        np.stack([x, y, np.ones(200)], 1), np.zeros(3), np.zeros(3), np.eye(3), np.array(terms)
    )[0][:, 0].T
    np.testing.assert_allclose(Lens(terms).distort(x, y), expected, atol=1e-9)
    np.testing.assert_allclose(Lens(terms).undistort(*expected), [x, y], atol=1e-5)


def test_a_warp_through_a_bent_tilted_lens_shows_the_road_as_it_is_from_there(bent_trace):
    trace = read_trace(bent_trace)
    road = Road([trace])
    placement = Placement(
        road.distances[20:50:5], np.array([0.8, -0.8] * 3), np.array([-0.1, 0.1] * 3)
    )
    truth = ExactViews(road).views(placement)[:, 20:].astype(float)
    synthesis = ViewSynthesis(road)
    warped = synthesis.views(placement)
    road.camera = msgspec.structs.replace(trace.camera, distortion=())
    as_pinhole = ViewSynthesis(road).views(placement)
    assert np.abs(warped[:, 20:] - truth).mean() < 0.85 * np.abs(as_pinhole[:, 20:] - truth).mean()
    on_device = DeviceViews(synthesis, torch.device("cpu"), 1e9).views(
        synthesis.warps(placement), None
    )
    assert np.abs(on_device.numpy().astype(int) - warped).mean() < 0.3


@pytest.mark.parametrize(("ahead", "left"), [(5, 2.5), (4, -2), (8, 0)])
def test_a_spot_on_the_road_is_warped_to_where_that_lens_would_show_it(bent_trace, ahead, left):
    camera = read_trace(bent_trace).camera
    spot, move = Pose(*np.array([[ahead], [left], [0.0]])), Pose(*np.array([[0.2], [0.7], [-0.1]]))
    (before,), (after,) = (camera.project(each.x, each.y) for each in (spot, spot.seen_from(move)))
    pixels = np.stack(np.meshgrid(np.arange(320), np.arange(200)), axis=-1)
    recorded = (255 * np.exp(-((pixels - before) ** 2).sum(axis=-1) / 6)).astype(np.uint8)
    warper, warped = Warper(camera, np.eye(3), (320, 200)), np.empty_like(recorded)
    warper.apply(recorded, warper.warps(move)[0], warped)
    assert np.average(pixels.reshape(-1, 2), 0, warped.ravel()) == pytest.approx(after, abs=0.2)


def test_the_picture_gives_the_horizon_and_the_turning_through_that_lens(bent_trace):
    trace = read_trace(bent_trace)
    check, _ = check_motion(trace)
    assert check.horizon == pytest.approx((100 - 170 * np.tan(0.15)) / 200, abs=0.015)
    assert check.faults == []


def test_a_small_cars_command_is_in_its_own_range_and_sign():
    gentle, sharp = (
        Stream(DONKEY, Limits.of(DONKEY)).steer(bend, FrameInfo("", 0, 0.0, 0.0, 1.0))
        for bend in (1.0, 9.0)
    )
    assert (gentle.status, gentle.steering) == (
        "ok",
        pytest.approx(-np.degrees(np.arctan(0.26)) / 23),
    )
    assert (sharp.status, sharp.steering) == ("limited", pytest.approx(-1))


def test_the_controls_tell_a_tight_small_track_apart(tmp_path):
    times = np.arange(600) / 20
    blank = (np.zeros((120, 160, 3), np.uint8) for _ in times)
    write_trace(tmp_path, small_camera(), DONKEY, times, np.ones(600), 1.1 * np.sin(times), blank)
    road = Road([read_trace(tmp_path)])
    rules = EpisodeRules.of(road.vehicle)
    assert (rules.speed, rules.length, rules.crash_offset) == (1, 10, 0.2)
    starts = seeded_starts(road, 20, rules, 0)
    scores = [
        score(run_episodes(FastSimulator(road, None), each, starts, rules), rules)
        for each in (expert, straight)
    ]
    assert [each.crashes for each in scores] == [0, 20]


@pytest.mark.slow
def test_a_tub_goes_from_import_to_driving_on_the_preset_alone(tmp_path):
    write_params(tmp_path / "params.xml", small_camera(), DONKEY)
    for name, count, seed in (("train", 12, 0), ("test", 3, 1)):
        plans = plan_drives("summer", count, seed=seed, length=300, frame_rate=20)
        generate(plans, tmp_path / f"true-{name}", params=tmp_path / "params.xml")
        drives = [
            (t.motion.times, t.motion.curvatures, video_frames(t.folder / "camera_front.avi"))
            for t in find_traces(tmp_path / f"true-{name}")
        ]
        write_tub(tmp_path / f"tub-{name}", drives)

    def run(*words):
        finished = command(*words, "--json", cwd=tmp_path)
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout)

    for name in ("train", "test"):
        assert (
            run("steerline", "traces", "import", f"tub-{name}", "--out", name)["check"]["faults"]
            == []
        )
    run("steerline", "train", "--traces", "train", "--steps", 1500)
    run("export-model", "--arch", "steernet")
    result = run("steerline", "drive", "bundles/steernet", "--traces", "test", "--episodes", 100)
    assert (result["crashes"], result["rules"]["speed"]) == (0, 1)
    assert result["controls"]["straight"] > 50

    pilot, test = (
        Pilot.load(tmp_path / "bundles/steernet", channels="rgb"),
        read_trace(tmp_path / "test"),
    )
    views = [
        preprocess(frame, test.camera, "rgb")
        for frame in video_frames(test.folder / "camera_front.avi")
    ][::10]
    commands = pilot.steer_batch(views, streams=list(map(str, range(len(views)))), now=0)
    logged = [
        json.loads(line)["user/angle"]
        for line in (tmp_path / "tub-test/catalog_0.catalog").read_text().splitlines()
    ][::10]
    assert np.polyfit(logged, [each.steering for each in commands], 1)[0] == pytest.approx(
        1, abs=0.35
    )
