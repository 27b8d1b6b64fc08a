"""Import against generated drives whose car is known."""

import math
import shutil

import cv2
import numpy as np
import pytest
from logs import video_frames, write_bag, write_tub, write_video
from msgspec.structs import replace
from painted import command

from steerline.runtime import SteerlineError, TraceError
from steerline.runtime.camera import Camera, Region, Vehicle
from steerline.runtime.units import to_steering
from steerline.traces import read_trace
from steerline.traces.importers import ImportOptions, import_log
from steerline.traces.params import write_params
from steerline.traces.picture_motion.check import check_motion
from steerline.traces.picture_motion.field_of_view import find_field_of_view, is_pi_camera
from steerline.traces.roads.generate import generate, plan_drives
from steerline.traces.writer import write_trace

CAMERA = Camera(
    width=240,
    height=160,
    fx=120,
    fy=120,
    cx=120,
    cy=80,
    mount_height=1.6,
    pitch=0.1,
    yaw=-0.05,
    region_of_interest=Region(70, 30, 125, 210),
)
LENS = {"fov": 90.0, "camera_height": 1.6}
TABLE = {"units": "curvature", "positive": "left", "speed_units": "m/s"} | LENS
TRIM, GAIN, DELAY = 0.003, 0.7, 0.25
DEGREE = math.radians(1)


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drives")
    write_params(folder / "params.xml", CAMERA, Vehicle())
    plans = plan_drives(["winter", "night"], 1, seed=5, length=600, frame_rate=12)
    return [read_trace(each) for each in generate(plans, folder, params=folder / "params.xml")]


def logged(drive, folder, trim=0.0, gain=1.0, delay=0.0):
    """A car that turns `gain` times as much as its steering, less the trim, said `delay` before."""
    motion = drive.motion
    (log := folder / "log").mkdir()
    shutil.copy(drive.folder / "camera_front.avi", log / "drive.avi")
    steering = np.interp(motion.times + delay, motion.times, motion.curvatures) / gain + trim
    table = np.stack([motion.times, steering, motion.speeds], axis=1)
    np.savetxt(log / "drive.csv", table, "%.12g", ",", header="time,steering,speed", comments="")
    return log


def imported(log, **options):
    out = log.with_name("trace")
    return import_log(log, out, ImportOptions(**options)), read_trace(out)


def heading_error(trace, drive):
    """In rad, over the worst two seconds."""
    wrong = (trace.motion.curvatures * trace.motion.speeds)[:-1] - (
        drive.motion.curvatures * drive.motion.speeds
    )[:-1]
    return np.abs(np.convolve(wrong / 12, np.ones(24), "valid")).max()


def test_the_trim_the_gain_the_delay_and_the_aim_are_found_and_applied(drives, tmp_path):
    result, trace = imported(logged(drives[0], tmp_path, TRIM, GAIN, DELAY), **TABLE)
    vehicle = trace.vehicle
    assert to_steering(vehicle, 0.0, None) == pytest.approx(TRIM, abs=0.003 / 12)  # 0.003 rad/s
    assert to_steering(vehicle, 0.01, None) - TRIM == pytest.approx(0.01 / GAIN, rel=0.05)
    assert vehicle.steering_delay + vehicle.steering_lag == pytest.approx(DELAY, abs=0.03)
    assert trace.camera.pitch == pytest.approx(CAMERA.pitch, abs=0.7 * DEGREE)
    assert trace.camera.yaw == pytest.approx(CAMERA.yaw, abs=0.7 * DEGREE)
    assert result.turning == "picture"
    assert heading_error(trace, drives[0]) < 3 * DEGREE


@pytest.mark.parametrize("which", [0, 1], ids=["day", "night"])
def test_a_clean_log_is_left_as_it_is(drives, tmp_path, which):
    drive = drives[which]
    result, trace = imported(logged(drive, tmp_path), **TABLE, horizon=CAMERA.horizon_share())
    assert (result.turning, result.check.faults) == ("log", [])
    np.testing.assert_allclose(trace.motion.curvatures, drive.motion.curvatures, atol=1e-6)
    assert trace.vehicle == replace(Vehicle(), steering_gain=1.0, steering_measures="curvature")


def test_at_night_it_asks_for_the_horizon_and_finds_no_fault(drives, tmp_path):
    with pytest.raises(SteerlineError, match=r"nor its picture.*\n  --horizon"):
        imported(logged(drives[1], tmp_path), **TABLE)
    check, _ = check_motion(drives[1])
    assert (check.faults, check.horizon) == ([], None)


def test_an_option_wins_and_the_picture_says_that_it_disagrees(drives, tmp_path):
    log = logged(drives[0], tmp_path, TRIM)
    given = TABLE | {"horizon": 0.5, "steering_centre": 0.0, "camera_yaw": 0.0}
    flags = [
        part for name, value in given.items() for part in ("--" + name.replace("_", "-"), value)
    ]
    done = command("steerline", "traces", "import", log, "--out", tmp_path / "trace", *flags)
    trace = read_trace(tmp_path / "trace")
    assert (trace.camera.pitch, trace.camera.yaw, trace.vehicle.steering_centre) == (0, 0, 0)
    np.testing.assert_allclose(
        trace.motion.curvatures, drives[0].motion.curvatures + TRIM, atol=1e-6
    )
    for option in ("--horizon", "--steering-centre", "--camera-yaw"):
        assert f"disagrees with {option}" in done.stderr


def test_a_video_alone_gives_the_turning_and_the_speed(drives, tmp_path):
    (log := logged(drives[0], tmp_path)).joinpath("drive.csv").unlink()
    result, trace = imported(log, **LENS)
    assert result.usable_frames > 0.95 * result.frames
    assert np.median(trace.motion.speeds / drives[0].motion.speeds) == pytest.approx(1, abs=0.05)
    assert heading_error(trace, drives[0]) < 3 * DEGREE


def with_caption(frame):
    for row in (10, 24):
        cv2.putText(frame, "DASHCAM 2026/05/02 45 km/h", (2, row), 0, 0.4, (0, 0, 0), 1)
    return frame


def test_a_caption_repeated_frames_and_a_stop_do_not_fool_it(drives, tmp_path):
    frames = list(map(with_caption, video_frames(drives[0].folder / "camera_front.avi")))[:300]
    shown = np.repeat(np.r_[:150, [150] * 60, 150:300], 2)
    write_video(tmp_path / "drive.mp4", (frames[each] for each in shown), 24)
    found, true = imported(tmp_path / "drive.mp4", **LENS)[1].motion, drives[0].motion
    assert not found.usable[320:400].any()
    assert np.median((found.speeds / true.speeds[shown])[found.usable]) == pytest.approx(
        1, abs=0.05
    )
    turning = (found.curvatures * found.speeds)[found.usable]
    expected = (true.curvatures * true.speeds)[shown][found.usable]
    assert turning @ expected / (expected @ expected) == pytest.approx(1, abs=0.06)


def test_a_night_drive_takes_the_car_that_a_day_measured(drives, tmp_path):
    car = Vehicle(steering_gain=1 / GAIN, steering_centre=TRIM, steering_measures="curvature")
    write_params(tmp_path / "params.xml", CAMERA, car := replace(car, steering_delay=DELAY))
    log, table = logged(drives[1], tmp_path, TRIM, GAIN, DELAY), dict(list(TABLE.items())[:3])
    _, trace = imported(log, **table, calibration=tmp_path / "params.xml")
    assert trace.vehicle == car
    assert heading_error(trace, drives[1]) < 0.5 * DEGREE


def test_a_video_alone_that_shows_nothing_is_refused(drives, tmp_path):
    (log := logged(drives[0], tmp_path)).joinpath("drive.csv").unlink()
    with pytest.raises(TraceError, match="does not show the turning") as refusal:
        imported(log, **LENS, speed=10.0, horizon=0.3, rate=400.0)
    assert ".partial" not in str(refusal.value)


@pytest.mark.parametrize(("bias", "source"), [(0.0, "log"), (0.008, "picture")])
def test_a_measured_yaw_rate_is_used_only_if_it_is_sound(drives, tmp_path, bias, source):
    motion, frames = drives[0].motion, video_frames(drives[0].folder / "camera_front.avi")
    bag = write_bag(
        tmp_path / "a.bag", 1e9 + motion.times, motion.speeds, motion.curvatures + bias, frames
    )
    result, trace = imported(bag, **LENS)
    assert (result.turning, trace.vehicle.steering_centre) == (source, 0)
    assert heading_error(trace, drives[0]) < 3 * DEGREE


def test_a_tub_gets_its_speed_and_keeps_its_commands_within_its_own_range(drives, tmp_path):
    # The same pictures, from a car of a tenth the size.
    motion, frames = drives[0].motion, video_frames(drives[0].folder / "camera_front.avi")
    tub = write_tub(tmp_path / "tub", [(motion.times, 10 * motion.curvatures + 0.2, frames)])
    result, trace = imported(tub, fov=90.0)
    assert np.median(trace.motion.speeds / motion.speeds) == pytest.approx(0.1, rel=0.05)
    assert "--speed" not in result.assumed
    vehicle = trace.vehicle
    assert vehicle.steering_centre == pytest.approx(-math.degrees(0.26 * 0.2) / 23, rel=0.05)
    assert to_steering(vehicle, vehicle.tightest_turn, None) == pytest.approx(-1)


@pytest.mark.parametrize(("fov", "distortion"), [(62, 0), (85, 0), (100, 0.15), (120, 0.15)])
def test_quick_turns_tell_the_pi_camera_from_a_wide_lens(tmp_path, fov, distortion):
    random, focal = np.random.default_rng(0), 80 / math.tan(math.radians(fov / 2))
    lens = {"fx": focal, "fy": focal, "distortion": (0, 0, 0, 0, 0, distortion) * bool(distortion)}
    region = Region(80, 0, 120, 160)
    camera = Camera(
        width=160, height=120, cx=80, cy=60, mount_height=1, region_of_interest=region, **lens
    )
    panorama = cv2.resize(random.integers(0, 256, (60, 200, 3), np.uint8), None, fx=10, fy=10)
    rays = (camera.undistorted(np.dstack(np.meshgrid(range(160), range(120)))) - (80, 60)) / focal
    bearings = np.arctan(rays[..., 0])
    heights = (300 + 318 * rays[..., 1] * np.cos(bearings)).astype(np.float32)
    times = np.arange(240) / 20
    headings = 0.6 * np.sin(2 * times)
    frames = (
        cv2.remap(panorama, np.float32(1000 + 318 * (bearings - each)), heights, cv2.INTER_LINEAR)
        for each in headings
    )
    write_trace(tmp_path, camera, Vehicle(), times, np.full(240, 5.0), 0 * times, frames)
    found = find_field_of_view(read_trace(tmp_path), None, np.gradient(headings))
    assert is_pi_camera(found) == (fov == 62), found
    assert distortion or abs(found.value - fov) < 4


def test_a_given_speed_wins_over_a_picture_that_never_moves(tmp_path):
    first = cv2.resize(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8), (240, 160))
    write_video(tmp_path / "drive.mp4", [first] * 100, 20)
    (tmp_path / "drive.csv").write_text("steering,throttle\n" + "0.001,1\n" * 100)
    result, _ = imported(tmp_path / "drive.mp4", **TABLE, speed=10.0, horizon=0.42)
    assert result.usable_frames == 100
    assert "Nothing moves" in " ".join(result.notes)
