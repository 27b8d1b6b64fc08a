import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from painted import FakeClock, command, road_frame, until, write_trace
from rtsp_camera import rtsp_camera

from steerline.client.vehicle import open_camera, open_outlet, open_speed, steer_vehicle
from steerline.client.vehicle.cameras import CaptureClock, Captured, _whole_frames
from steerline.client.vehicle.speeds import LiveSpeed
from steerline.runtime import SteerlineError
from steerline.runtime.errors import SourceError

PINS = ("--engine", "openvino", "--precision", "float32")


class ScriptedCamera:
    """Each letter is a frame's time: g is a good frame, - none, and x one of another size."""

    period, problem, ended = 1 / 30, "", False

    def __init__(self, script, clock):
        self.script, self.clock = enumerate(script), clock

    def take(self, timeout):
        self.clock.sleep(1 / 30)
        number, letter = next(self.script, (0, None))
        self.ended = letter is None
        frames = {"g": road_frame(30 + number), "x": np.zeros((480, 640, 3), np.uint8)}
        return Captured(number, self.clock() - 0.01, frames[letter]) if letter in frames else None


def test_dropped_frames_are_held_without_extending_the_expiry(pilot):
    orders = []
    steer_vehicle(pilot, ScriptedCamera("g-----g", pilot.clock), lambda: 5.0, orders.append)
    assert [o.status for o in orders] == [
        "ok",
        "held",
        "held",
        "held",
        "fault",
        "fault",
        "ok",
        "fault",
    ]
    assert [order.sequence for order in orders] == list(range(8))
    assert {order.expires_at for order in orders[:4]} == {orders[0].expires_at}
    assert (orders[0].valid_for, orders[4].valid_for) == (pytest.approx(0.12), 0)
    assert (orders[6].frame_id, orders[7].reason) == (6, "the pilot has stopped")


def test_a_stale_speed_is_a_fault_until_it_comes_back(pilot):
    speed, orders = LiveSpeed(pilot.clock), []
    speed.follow([b"5.0\n"])

    def outlet(order):
        orders.append(order)
        speed.follow([b'{"speed": 5}'] if len(orders) == 9 else [b"nan", b"fast", b"1e9", b""])

    steer_vehicle(pilot, ScriptedCamera("g" * 10, pilot.clock), speed, outlet)
    assert [order.usable for order in orders[:10]] == [True] * 7 + [False] * 2 + [True]
    assert orders[7].reason == "the speed is stale"


def test_even_a_crash_ends_with_a_fault(pilot):
    orders, speeds = [], iter([5.0])
    with pytest.raises(StopIteration):
        steer_vehicle(pilot, ScriptedCamera("gg", pilot.clock), lambda: next(speeds), orders.append)
    assert [(order.status, order.take_over) for order in orders] == [("ok", False), ("fault", True)]


def test_frames_of_another_shape_are_missed_and_steering_resumes(pilot):
    orders = []
    steer_vehicle(pilot, ScriptedCamera("gxxxxg", pilot.clock), lambda: 5.0, orders.append)
    assert [order.usable for order in orders[:6]] == [True] * 4 + [False, True]
    assert "640×480" in orders[4].reason


@pytest.mark.parametrize(
    ("script", "speed", "cause"), [("ggg", -5.0, "reversing"), ("--", 5, "no frame")]
)
def test_a_run_of_nothing_but_faults_is_an_error(pilot, script, speed, cause):
    with pytest.raises(SteerlineError, match=f"No frame was steered on: .*{cause}"):
        steer_vehicle(pilot, ScriptedCamera(script, pilot.clock), lambda: speed, lambda _: None)


def test_a_run_that_nobody_listens_to_is_an_error_but_a_late_bridge_misses_nothing(caplog):
    def fly(listener, address, joins_at):
        clock = FakeClock()
        with open_outlet(f"udp://127.0.0.1:{address[1]}", clock) as outlet:
            for number in range(100):
                if number == joins_at:
                    listener.bind(address)
                clock.sleep(1 / 30)
                outlet(number)

    with socket.socket(type=socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        address = spare.getsockname()
    with socket.socket(type=socket.SOCK_DGRAM) as bridge:
        with pytest.raises(SteerlineError, match=f"Nothing took.*{address[1]}"):
            fly(bridge, address, None)
        assert caplog.text.count("Nothing takes commands") == 1
        fly(bridge, address, 9)
        assert [int(bridge.recv(99)) for _ in range(91)] == list(range(9, 100))


def test_a_video_with_a_colon_in_its_name_plays(pilot, short_trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("2027-01-04T12:30:00.avi").symlink_to(short_trace / "camera_front.avi")
    with open_camera("2027-01-04T12:30:00.avi", pilot.deployment.manifest.camera) as camera:
        assert until(lambda: camera.take(1)).pixels.shape == (200, 320, 3)


@pytest.mark.parametrize("ahead", [0.0, -90.0, 1.7e9])
def test_a_frame_that_sat_in_a_buffer_shows_its_age_on_any_clock(ahead):
    ours, camera = FakeClock(), CaptureClock()
    for delay in [0.002] * 30 + [0.4]:
        ours.sleep(1 / 30)
        captured_at = camera.captured_at(ours.time + ahead, ours.time + delay)
    assert captured_at == pytest.approx(ours.time, abs=0.003 if ahead else 0)


@pytest.mark.parametrize("source", ["fast", "0", "nan", "300", "udp://0.0.0.0:9"])
def test_a_speed_that_cannot_be_trusted_is_refused(source):
    with pytest.raises(SourceError, match=r"udp://127\.0\.0\.1"), open_speed(source):
        pass


def test_an_rtsp_camera_is_read_and_opened_again_when_it_hangs_up(pilot):
    with rtsp_camera(30) as url, open_camera(url, pilot.deployment.manifest.camera) as camera:
        frame = until(lambda: camera.take(1))
        assert pilot.steer(frame.pixels).curvature < -0.005  # it films from left of the lane
        until(lambda: (later := camera.take(1)) and later.number > 35)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("/dev/video99", "no camera"),
        ("/dev/null", "gives no frames"),
        (__file__, "gives no frames"),
    ],
)
def test_a_camera_that_is_none_is_named(pilot, source, message):
    with (
        pytest.raises(SourceError, match=message),
        open_camera(source, pilot.deployment.manifest.camera),
    ):
        pass


def test_a_cameras_password_stays_out_of_messages(pilot):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"rtsp://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}/road"
        with (
            pytest.raises(SourceError, match="refused") as caught,
            open_camera(url, pilot.deployment.manifest.camera),
        ):
            pass
    assert "hunter2" not in str(caught.value)


def test_a_video_file_to_json_lines_and_its_replay(bundle, tmp_path):
    video = write_trace(tmp_path / "trace", 20) / "camera_front.avi"
    options = ("--camera", video, "--speed-from", 10, "--record", tmp_path / "flight")
    finished = command("steerline", "pilot", bundle.folder, *options, *PINS)
    assert finished.returncode == 0, finished.stderr
    orders = list(map(json.loads, finished.stdout.splitlines()))
    assert any(order["status"] == "ok" for order in orders)
    assert (orders[-1]["frame_id"], orders[-1]["curvature"]) == (29, None)
    replayed = command("steerline", "replay", tmp_path / "flight", bundle.folder, *PINS, "--json")
    assert json.loads(replayed.stdout)["rms_difference"] < 0.001


def test_speed_on_stdin_commands_over_udp_and_a_clean_stop(service, short_trace):
    with socket.socket(type=socket.SOCK_DGRAM) as car:
        car.bind(("127.0.0.1", 0))
        car.settimeout(120)
        arguments = [
            "pilot",
            service,
            "--camera",
            short_trace / "camera_front.avi",
            "--speed-from",
            "-",
        ]
        arguments += ["--to", f"udp://127.0.0.1:{car.getsockname()[1]}"]
        program = Path(sys.executable).parent / "steerline"
        with subprocess.Popen([program, *arguments], stdin=subprocess.PIPE, bufsize=0) as process:
            process.stdin.write(b"10\n")
            orders = (json.loads(datagram) for datagram in iter(lambda: car.recv(2000), b""))
            next(order for order in orders if order["reason"] == "the speed is stale")
            next(order for order in orders if process.stdin.write(b"10\n") and order["usable"])
            process.send_signal(signal.SIGTERM)
            next(order for order in orders if order["reason"] == "the pilot has stopped")
            assert process.wait() == 0


def test_it_does_not_start_without_a_speed_but_checks_without_one(service, short_trace, tmp_path):
    arguments = ("pilot", service, "--camera", short_trace / "camera_front.avi")
    refused = command("steerline", *arguments)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--speed-from" in refused.stderr
    assert command("steerline", *arguments, "--check", cwd=tmp_path).stdout == ""
    views = cv2.imread(str(tmp_path / "pilot-check.png"))[30:174].astype(int)
    assert np.median(np.abs(views[:, :480] - views[:, -480:])) < 3  # one road, one camera
    assert views[:, :480].std() > 10


def test_a_cut_off_jpeg_from_a_camera_is_passed_over(pilot, tmp_path):
    with av.open(str(tmp_path / "camera.avi"), "w") as container:
        stream = container.add_stream("mjpeg", 30, width=320, height=200, pix_fmt="yuvj420p")
        for number in range(6):
            jpeg = cv2.imencode(".jpg", road_frame(number * 9))[1].tobytes()
            packet = av.Packet(jpeg[: len(jpeg) * 3 // 4] if number in (2, 4) else jpeg)
            packet.stream, packet.pts, packet.dts = stream, number, number
            container.mux(packet)
    with av.open(str(tmp_path / "camera.avi")) as container:
        assert [frame.pts for frame in _whole_frames(container, container.streams.video[0])] == [
            0,
            1,
            3,
            5,
        ]


def test_a_reader_that_stalls_does_not_block_the_loop(monkeypatch):
    def fly(writer):
        monkeypatch.setattr(sys, "stdout", writer)
        with open_outlet("-") as outlet:
            for number in range(5000):
                outlet({"sequence": number, "padding": "x" * 200})

    reading, writing = os.pipe()
    with os.fdopen(reading) as reader:
        with os.fdopen(writing, "w") as writer, pytest.raises(SteerlineError, match="Nothing read"):
            fly(writer)
        assert 0 < len([json.loads(line) for line in reader]) < 5000
