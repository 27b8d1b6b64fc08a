import io
import socket

import cv2
import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inside import changed, http_client, in_process
from painted import SHARED_DATA, needs_real_data, road_frame
from PIL import Image

from steerline.client import connect
from steerline.runtime.engines import ENGINES
from steerline.sim_bridge import Placement, Road, ViewSynthesis
from steerline.traces import read_trace
from steerline.traces.video import read_frames


def encoded(frame, extension):
    return cv2.imencode(extension, frame[..., ::-1])[1].tobytes()


@pytest.mark.parametrize(
    "folder",
    [
        "short_trace",
        "bent_trace",
        pytest.param(SHARED_DATA / "udacity/train/b", marks=needs_real_data),
    ],
    ids=["painted", "distorted", "real"],
)
def test_training_and_serving_see_the_same_pixels(folder, request, pilot, monkeypatch):
    trace = read_trace(request.getfixturevalue(folder) if isinstance(folder, str) else folder)
    road = Road([trace])
    (frame,) = read_frames(trace, np.array([70]))
    (trained_on,) = ViewSynthesis(road).views(
        Placement(road.distances[70:71], np.zeros(1), np.zeros(1))
    )

    seen = []
    monkeypatch.setattr(
        ENGINES["openvino"],
        "infer",
        lambda _, views: seen.append(views[0]) or {"curvature": np.zeros(1)},
    )
    raw = {"width": frame.shape[1], "height": frame.shape[0]}
    with http_client(in_process(changed(pilot, camera=trace.camera))) as client:
        client.post("/v1/steer", content=encoded(frame, ".png"))
        client.post("/v1/steer", content=frame.tobytes(), params=raw | {"channels": "rgb"})
        client.post(
            "/v1/steer", content=frame[..., ::-1].tobytes(), params=raw | {"channels": "bgr"}
        )
    changed(pilot, "bgr", camera=trace.camera).steer(frame[..., ::-1])
    np.testing.assert_array_equal(seen, [trained_on] * 4)
    assert (trained_on != trained_on[..., ::-1]).any()


def test_png_jpeg_and_connect_agree(http, service):
    frame = road_frame(offset=0.5)
    with connect(service, channels="bgr") as driver:
        (expected,) = driver.steer_batch([frame[..., ::-1]], streams=["a"], now=0.0)
    assert (
        http.post("/v1/steer", content=encoded(frame, ".png")).json()["curvature"]
        == expected.curvature
    )
    reply = http.post("/v1/steer?frame_id=7", content=encoded(frame, ".jpg")).json()
    assert reply["curvature"] == pytest.approx(expected.curvature, abs=1e-3)
    assert (reply["status"], reply["usable"], reply["frame_id"]) == ("ok", True, 7)


def test_a_named_stream_is_held_and_a_lone_frame_faults_with_nulls(http):
    black = encoded(np.zeros((200, 320, 3), np.uint8), ".png")
    http.post("/v1/steer?stream=car&captured_at=1", content=encoded(road_frame(), ".png"))
    assert (
        http.post("/v1/steer?stream=car&captured_at=1.03", content=black).json()["status"] == "held"
    )
    lone = http.post("/v1/steer", content=black).json()
    assert (lone["status"], lone["curvature"], lone["steering_wheel_angle"]) == (
        "fault",
        None,
        None,
    )


def huge_png():
    file = io.BytesIO()
    Image.new("1", (8000, 5000)).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("query", "body", "message"),
    [
        ("", encoded(road_frame(), ".jpg")[:-900], "damaged"),
        ("", encoded(road_frame(), ".jpg")[:-900] + b"\xff\xd9", "damaged"),
        ("", encoded(np.zeros((480, 640, 3), np.uint8), ".png"), "640×480"),
        ("", encoded(np.zeros((200, 320, 3), np.uint8), ".bmp"), "not a JPEG or PNG"),
        ("", huge_png(), "pixels"),
        ("width=320&height=200", bytes(192000), "channels"),
        ("width=320&height=200&channels=rgb", bytes(100), "192,000 bytes"),
        ("speed=fast", b"", "speed"),
        ("sped=3", b"", "sped"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(http, query, body, message):
    reply = http.post(f"/v1/steer?{query}", content=body)
    assert reply.status_code == 400
    assert message in reply.json()["error"]


@given(st.binary(max_size=200))
def test_noise_in_a_batch_is_refused(http, body):
    assert http.post("/v1/steer/batch", content=body).status_code == 400


def test_an_oversized_body_is_refused_before_it_is_sent(service):
    with socket.create_connection(("127.0.0.1", httpx.URL(service).port), 30) as peer:
        peer.sendall(
            b"POST /v1/steer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n"
        )
        assert peer.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "site.example"},
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_web_page_cannot_reach_it(http, headers):
    assert http.get("/v1/ready").status_code == 200
    assert http.get("/v1/ready", headers=headers).status_code == 403


def test_it_describes_itself(http, bundle):
    model = http.get("/v1/model").json()
    assert (model["name"], model["checksum"]) == (
        "steering",
        bundle.manifest.checksums["model.onnx"],
    )
    operation = http.get("/openapi.json").json()["paths"]["/v1/steer"]["post"]
    assert "speed" in [parameter["name"] for parameter in operation["parameters"]]
