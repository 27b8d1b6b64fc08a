"""Formats and checks that are otherwise tried only on other people's logs."""

import datetime
import math
import shutil

import numpy as np
import pytest
from logs import jpeg
from painted import road_frame

from steerline.runtime import TraceError
from steerline.runtime.units import to_steering
from steerline.traces import read_trace
from steerline.traces.importers import ImportOptions, import_log
from steerline.traces.roads.generate import generate, plan_drives

STEERING = [0.2, -0.1, 0.0, 0.05] * 3
START = datetime.datetime(2026, 5, 2, 10, 0, 59, 900000)
MOMENTS = [START + datetime.timedelta(milliseconds=70 * n) for n in range(len(STEERING))]


def imported(log, names, **options):
    for number, name in enumerate(names):
        (log / name).parent.mkdir(exist_ok=True)
        (log / name).write_bytes(jpeg(road_frame(10 + number)))
    result = import_log(log, log.with_name("trace"), ImportOptions(**options))
    return result.format, read_trace(log.with_name("trace")).motion


@pytest.mark.parametrize(
    ("header", "home"),
    [("", "C:\\Users\\zoë\\"), ("center,left,right,steering,throttle,brake,speed\n", "")],
)
def test_udacitys_simulator_counts_to_the_right_in_25_degrees_and_in_mph(tmp_path, header, home):
    (log := tmp_path / "log").mkdir()
    stamps = [f"{moment:%Y_%m_%d_%H_%M_%S_%f}"[:-3] for moment in MOMENTS]
    rows = [
        ", ".join(
            [
                *(f"{home}IMG/{side}_{stamp}.jpg" for side in ("center", "left", "right")),
                f"{steering}, 1, 0, 20",
            ]
        )
        for stamp, steering in zip(stamps, STEERING, strict=True)
    ]
    (log / "driving_log.csv").write_text(header + "\n".join(rows))
    kind, motion = imported(log, [f"IMG/center_{stamp}.jpg" for stamp in stamps])
    assert kind == "Udacity simulator"
    expected = [-math.tan(math.radians(25 * each)) / 2.7 for each in STEERING]
    np.testing.assert_allclose(motion.curvatures, expected, atol=1e-6)
    np.testing.assert_allclose(motion.speeds, 20 * 1609.344 / 3600)
    np.testing.assert_allclose(np.diff(motion.times), 0.07, atol=1e-5)


@pytest.mark.parametrize("timed", [True, False])
def test_sully_chen_counts_to_the_right_in_steering_wheel_degrees(tmp_path, timed):
    (log := tmp_path / "log").mkdir()
    rows = [
        f"{n}.jpg {100 * steering:f}"
        + f",{moment:%Y-%m-%d %H:%M:%S}:{moment.microsecond // 1000}" * timed
        for n, (moment, steering) in enumerate(zip(MOMENTS, STEERING, strict=True))
    ]
    (log / "data.txt").write_text("\n".join(rows))
    camera = {"fov": 90.0, "camera_height": 1.5, "horizon": 0.5}
    kind, motion = imported(log, [f"{n}.jpg" for n in range(len(rows))], speed=10.0, **camera)
    assert kind == "SullyChen"
    expected = [-math.tan(math.radians(100 * each / 15)) / 2.7 for each in STEERING]
    np.testing.assert_allclose(motion.curvatures, expected, atol=1e-6)
    np.testing.assert_allclose(np.diff(motion.times), 0.07 if timed else 1 / 30, atol=1e-5)


def test_a_sign_that_the_picture_contradicts_is_refused_unless_forced(tmp_path):
    (source,) = generate(plan_drives("summer", 1, length=200, frame_rate=15), tmp_path / "roads")
    motion, log = read_trace(source).motion, tmp_path / "log"
    log.mkdir()
    shutil.copy(source / "camera_front.avi", log / "drive.avi")
    table = np.stack([motion.times, -motion.curvatures, motion.speeds], axis=1)
    np.savetxt(log / "drive.csv", table, "%.12g", ",", header="time,steering,speed", comments="")

    def attempt(out, **options):
        known = {"units": "curvature", "speed_units": "m/s", "calibration": source / "params.xml"}
        return import_log(log, tmp_path / out, ImportOptions(**known, **options)).check

    with pytest.raises(TraceError, match="--positive right"):
        attempt("refused", positive="left")
    assert not (tmp_path / "refused").exists()
    assert attempt("forced", positive="left", force=True).flipped
    assert attempt("right", positive="right").correlation > 0.9
    vehicle = read_trace(tmp_path / "right").vehicle
    assert to_steering(vehicle, 0.01, None) == -0.01
