"""Sparse and slow signals, and what a bag's messages mean."""

import json
import sqlite3

import cv2
import numpy as np
import pytest
from logs import write_bag, write_tub, write_video
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from steerline.runtime import TraceError
from steerline.traces.importers import ImportOptions
from steerline.traces.importers.convert import read_log
from steerline.traces.importers.series import Series

EPOCH, TIMES = 1.7e9, np.arange(120) / 20
COLOUR = np.full((16, 16, 3), (200, 90, 30), np.uint8)
STORE = get_typestore(Stores.ROS1_NOETIC)


def read(source, **options):
    log = read_log(source, ImportOptions(**options))
    times, pictures = zip(*log.frames, strict=True)
    return log, np.array(times), pictures


def test_a_silence_is_a_dropout_in_a_stream_and_no_change_between_keys():
    stream = np.r_[0:3:0.05, 5:8:0.05]
    assert Series(stream, stream, held=True).covers(np.array([1, 4, 9])).tolist() == [1, 0, 0]
    keys = Series(np.array([1, 1.5, 4, 7]), np.array([0, 0.2, -0.2, 0]), held=True)
    assert keys.covers(np.array([0, 3, 9])).tolist() == [0, 1, 1]
    assert keys.at(np.array([1.4, 1.5, 3.9, 9])).tolist() == [0, 0.2, 0.2, 0]


def test_a_measurement_once_a_second_covers_its_jitter_but_no_long_dropout():
    times = np.r_[0:20, 26:40] + np.random.default_rng(0).uniform(-0.15, 0.15, 34)
    assert Series(times, times).covers(np.arange(0.2, 18.8, 0.05)).all()
    assert not Series(times, times).covers(np.arange(20, 25.0)).any()


@pytest.fixture
def folder(tmp_path):
    write_video(tmp_path / "drive.mp4", [COLOUR] * len(TIMES), 20)
    return tmp_path


@pytest.mark.parametrize("speed_late", [0, 0.0004])
@pytest.mark.parametrize("in_turn", [True, False])
def test_steering_and_speed_may_each_have_rows_of_their_own(folder, in_turn, speed_late):
    rows = [(t, t / 10, "") for t in np.arange(0, 7, 0.02)]
    rows += [(t + speed_late, "", 10 + t) for t in np.arange(0, 7, 0.02)]
    rows = sorted(rows, key=lambda row: row[0]) if in_turn else rows
    lines = ["time,steering,speed", *(",".join(map(str, row)) for row in rows)]
    (folder / "log.csv").write_text("\n".join(lines))
    log, times, _ = read(folder, video_start=0.5)
    np.testing.assert_allclose(log.steering.at(times), (TIMES + 0.5) / 10)
    np.testing.assert_allclose(log.speed.at(times), 10.5 + TIMES, atol=1e-3)
    assert not +log.skipped


@pytest.mark.parametrize(("name", "expected"), [("steering", 1.5), ("steer_cmd", 1.0)])
def test_a_table_of_one_row_a_second_is_read_in_seconds(folder, name, expected):
    (folder / "log.csv").write_text(f"time,{name}\n" + "".join(f"{n},{n}\n" for n in range(8)))
    log, times, _ = read(folder, video_start=0)
    assert (log.lacking, log.steering.at(times)[30]) == ([], expected)


def test_signals_that_share_a_column_are_refused(folder):
    rows = "".join(f"{t},steering,0.1\n{t + 0.01},speed,9\n" for t in TIMES)
    (folder / "log.csv").write_text(f"time,signal,value\n{rows}")
    with pytest.raises(TraceError, match="a column of its own"):
        read(folder, video_start=0, steering_column="value")


@pytest.mark.parametrize("encoder", [False, True])
@pytest.mark.parametrize("wiring", [1, -1])
def test_a_tub_that_mostly_stands_moves_only_under_forward_throttle(tmp_path, wiring, encoder):
    throttles = np.repeat([-0.01, 0.3, 0, 0.3, 0, -0.3], [50, 15, 8, 15, 24, 8])
    tub = write_tub(tmp_path / "tub", [(TIMES, 0 * TIMES, [COLOUR] * len(TIMES))])
    lines = (tub / "catalog_0.catalog").read_text().splitlines()
    records = [
        json.loads(line) | {"user/throttle": wiring * each} | ({"enc/speed": 1} if encoder else {})
        for line, each in zip(lines, throttles, strict=True)
    ]
    (tub / "catalog_0.catalog").write_text("\n".join(map(json.dumps, records)))
    log = read_log(tub, ImportOptions())
    assert np.flatnonzero(log.moving.values).tolist() == list(
        range(112) if encoder else range(50, 93)
    )
    assert encoder or log.throttle.values.tolist() == throttles.tolist()


def make(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def header(stamp, frame=""):
    time = make("builtin_interfaces/Time", *divmod(round(stamp * 1e9), 10**9))
    return make("std_msgs/Header", 0, time, frame)


def vector(parts):
    return make("geometry_msgs/Vector3", *map(float, parts))


def twist(turning):
    return make("geometry_msgs/Twist", vector((10, 0, 0)), vector((0, 0, turning)))


def image(stamp, pixels=COLOUR, encoding="rgb8"):
    data, big = np.frombuffer(pixels.tobytes(), np.uint8), pixels.dtype.byteorder == ">"
    return make("sensor_msgs/Image", header(stamp), 16, 16, encoding, big, len(data) // 16, data)


def bag(folder, *topics):
    """Each topic is a name, the seconds at which it arrives, and its message for each of those."""
    with rosbag1.Writer(folder / "drive.bag") as writer:
        for name, arrivals, message in topics:
            kind = message(0.0).__msgtype__
            connection = writer.add_connection(name, kind, typestore=STORE)
            for time in arrivals:
                data = STORE.serialize_ros1(message(time), kind)
                writer.write(connection, round((EPOCH + time) * 1e9), data)
    return folder / "drive.bag"


CAMERA = ("/image", TIMES, lambda t: image(EPOCH + t))
KEYS = ("/cmd_vel", [0, 1, 3.5], twist)


def test_a_keyboards_twist_holds_until_the_next(tmp_path):
    log, times, _ = read(bag(tmp_path, CAMERA, KEYS))
    assert log.steering.at(times).tolist() == [0] * 20 + [1] * 50 + [3.5] * 50
    assert log.steering.covers(times).all()
    assert not log.measured


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("reset", [np.inf, 3])
def test_a_simulators_stamps_are_its_time(tmp_path, stamped, reset):
    def stamp(arrival):
        return 100 + round(0.5 * arrival, 6) % reset

    def velocity(t):
        return (
            make("geometry_msgs/TwistStamped", header(stamp(t)), twist(t)) if stamped else twist(t)
        )

    source = bag(
        tmp_path, ("/image", 2 * TIMES, lambda t: image(stamp(t))), ("/v", 2 * TIMES, velocity)
    )
    log, times, _ = read(source)
    np.testing.assert_allclose(np.delete(np.diff(times), 59), 0.05, atol=1e-5)
    np.testing.assert_allclose(log.steering.at(times), 2 * TIMES, atol=1e-4)


@pytest.mark.parametrize(
    ("frame", "up", "gravity"),
    [
        ("imu", (0, 0, 1), 9.8),
        ("imu", (0, 0, -1), 9.8),
        ("camera_imu_optical_frame", (0, -1, 0), 0),
        ("camera_imu_optical_frame", (0, -0.8, -0.6), 9.8),
        ("unnamed", (0, -1, 0), 9.8),
    ],
)
def test_an_imu_turns_about_whichever_axis_is_up(tmp_path, frame, up, gravity):
    def imu(t):
        level, unknown = make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(9)
        turning, felt = vector(np.multiply(up, np.sin(t))), vector(np.multiply(up, gravity))
        stamp = header(EPOCH + t, frame)
        return make("sensor_msgs/Imu", stamp, level, unknown, turning, unknown, felt, unknown)

    log, times, _ = read(bag(tmp_path, CAMERA, KEYS, ("/imu", TIMES, imu)))
    np.testing.assert_allclose(log.steering.at(times), np.sin(TIMES), atol=1e-5)
    assert (log.measured, log.commands.values.tolist()) == (True, [0, 1, 3.5])


def test_a_bag_asks_for_all_its_topics_at_once(tmp_path):
    log, _, _ = read(bag(tmp_path, CAMERA, ("/rear", *CAMERA[1:]), KEYS, ("/other", *KEYS[1:])))
    assert [line.split()[0] for line in log.lacking] == ["--steering-topic", "--image-topic"]


def test_ackermann_messages_need_no_definition_in_the_bag(tmp_path):
    ones = np.ones(3)
    source = write_bag(
        tmp_path / "two", EPOCH + TIMES[:3], ones, 0 * ones, [COLOUR] * 3, motion="ackermann"
    )
    with sqlite3.connect(next(source.glob("*.db3"))) as database:
        database.execute("DELETE FROM message_definitions")
    assert read(source)[0].speed.values.tolist() == [1, 1, 1]


def mosaic():
    cells = COLOUR[..., 1].copy()
    cells[::2, ::2], cells[1::2, 1::2] = COLOUR[0, 0, 0], COLOUR[0, 0, 2]
    return cells


def compressed(pixels, form):
    data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 100])[1].ravel()
    return make("sensor_msgs/CompressedImage", header(0), form, data)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        (image(0, COLOUR[..., ::-1], "8UC3"), {}),
        (image(0, COLOUR, "8UC3"), {"channels": "rgb"}),
        (image(0, (COLOUR * np.uint16(256)).astype(">u2"), "rgb16"), {}),
        (image(0, mosaic() * np.uint16(16), "bayer_rggb16"), {"bit_depth": 12}),
        (compressed(mosaic(), "bayer_rggb8; jpeg compressed "), {}),
        (compressed(COLOUR[..., ::-1], "bayer_rggb8; jpeg compressed bgr8"), {}),
    ],
    ids=range(6),
)
def test_each_encoding_keeps_its_colour(tmp_path, message, options):
    log, _, pictures = read(bag(tmp_path, ("/image", [0, 1], lambda t: message), KEYS), **options)
    np.testing.assert_allclose(pictures[0], COLOUR.astype(int), atol=3)
    assert not log.lacking


def test_twelve_bits_in_sixteen_are_asked_about(tmp_path):
    dim = image(0, mosaic() * np.uint16(16), "mono16")
    log, _, _ = read(bag(tmp_path, ("/image", [0, 1], lambda t: dim), KEYS))
    assert [line.split()[0] for line in log.lacking] == ["--bit-depth"]
