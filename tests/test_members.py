"""A new member of a registry is one file, and works everywhere by existing."""

import dataclasses
import importlib
import json
import sys

import httpx
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from painted import FakeClock, command, road_frame

from steerline.benchmarks import drive, write_report
from steerline.client import connect
from steerline.client.vehicle.recording import Recorder, read_recording
from steerline.export import Variants, export_run
from steerline.export.outputs import EXTRA_OUTPUTS, ExtraOutput, WithOutputs, register
from steerline.runtime import EngineError, Pilot, preprocess
from steerline.runtime.choice import choose_engine
from steerline.runtime.command import FrameInfo
from steerline.runtime.engines import ENGINES
from steerline.runtime.errors import SettingError
from steerline.runtime.options import EngineOptions
from steerline.runtime.parity import Output
from steerline.server import ServiceSettings, served
from steerline.sim_bridge import simulators
from steerline.sim_bridge.simulators import SIMULATORS

TRANSPORTS = ["local", "rest", "grpc"]


@pytest.fixture(scope="module")
def toy_simulator():
    importlib.import_module("toy_simulator")
    yield "roundabout"
    del SIMULATORS["roundabout"], sys.modules["toy_simulator"]


@pytest.fixture(scope="module")
def coloured(run, tmp_path_factory):
    """Only export needs the file. Whatever serves the bundle reads its manifest."""
    importlib.import_module("toy_output")
    try:
        out = tmp_path_factory.mktemp("bundles") / "coloured"
        return export_run(run, out, variants=Variants(bfloat16="if int8 fails"))
    finally:
        del EXTRA_OUTPUTS["colour"], sys.modules["toy_output"]


@pytest.fixture(scope="module")
def url(coloured, pinned):
    settings = ServiceSettings(bundle=str(coloured.folder), port=0, options=EngineOptions(**pinned))
    with served(settings) as url:
        yield url


@pytest.fixture(scope="module")
def view(coloured):
    return preprocess(road_frame(), coloured.manifest.camera, "rgb")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_toy_simulator_drives_a_toy_outputs_bundle_on_every_transport(
    toy_simulator, url, transport, tmp_path
):
    with connect(url, channels="rgb", transport=transport) as driver:
        driven = drive(driver, sim=toy_simulator, episodes=2)
    result = driven.result
    assert (result.crashes, result.controls.expert, result.controls.straight) == (0, 0, 2)
    assert (list(result.conditions), result.trained_on_share) == (["roundabout"], 0)
    write_report(driven, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ("A toy drove" in page, "VISTA" in page, "<polyline" in page) == (True, False, True)


def test_the_command_line_takes_a_toy_simulator_with_no_traces(url):
    program = "import toy_simulator; from steerline.cli.main import steerline; steerline()"
    support = {"PYTHONPATH": str(importlib.util.find_spec("painted").origin).rpartition("/")[0]}
    arguments = ("python", "-c", program, "drive", url, "--episodes", 1, "--length", 20)
    assert "painted views" in command(*arguments, "--sim", "roundabout", **support).stdout
    assert "Name it with --traces" in command(*arguments, **support).stderr


def test_the_manifest_names_a_toy_output_and_every_engine_gives_it(coloured, view):
    assert [each.name for each in coloured.manifest.outputs] == [
        "curvature",
        "novelty",
        "colour",
        "path",
    ]
    for name in (name for name, kind in ENGINES.items() if not kind.on_gpu):
        for precision in ("float32", "int8"):
            pins = {"engine": name, "precision": precision, "clock": FakeClock()}
            extras = Pilot.load(coloured.folder, channels="rgb", **pins).steer(view).extras
            assert extras == {"colour": pytest.approx(view.mean(axis=(0, 1)), abs=0.01)}


def test_an_engine_that_gets_a_toy_output_wrong_is_refused(coloured, tmp_path, monkeypatch):
    def infer(self, views, real=ENGINES["openvino"].infer):
        outputs = real(self, views)
        return outputs | {"colour": outputs["colour"] + 3}

    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path))
    monkeypatch.setattr(ENGINES["openvino"], "infer", infer)
    with pytest.raises(EngineError, match=r"its colour is 3 off"):
        choose_engine(dataclasses.replace(coloured, options=EngineOptions("openvino", "int8")))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_toy_output_reaches_our_client_and_the_recorder(url, view, transport, tmp_path):
    with connect(url, channels="rgb", transport=transport) as driver:
        (answer,) = driver.steer_batch([view], streams=["a"], now=0)
    assert answer.extras["colour"] == pytest.approx(view.mean(axis=(0, 1)), abs=0.01)
    with Recorder(tmp_path) as recorder:
        recorder.add(driver.deployment, view, FrameInfo("a", 0, 0.0), answer)
    assert [frame.command for frame in read_recording(tmp_path)] == [answer]


def test_a_toy_output_reaches_curl_and_tritons_clients(url, view):
    expected, raw = view.mean(axis=(0, 1)), {"width": 160, "height": 48, "channels": "rgb"}
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        answers = (http.post("/v1/steer", content=view.tobytes(), params=raw) for _ in range(50))
        fresh = next(each for each in map(json.loads, (a.text for a in answers)) if each["usable"])
        grpc_port = http.get("/v1/model").json()["grpc_port"]
    assert fresh["extras"]["colour"] == pytest.approx(expected, abs=0.01)
    for module, port in (
        (tritonclient.http, url.rpartition(":")[2]),
        (tritonclient.grpc, grpc_port),
    ):
        image = module.InferInput("image", [2, *view.shape], "UINT8")
        image.set_data_from_numpy(np.stack([view, view]))
        with module.InferenceServerClient(f"127.0.0.1:{port}") as client:
            colours = client.infer("steering", [image]).as_numpy("colour")
            assert "colour" in str(client.get_model_config("steering"))
        np.testing.assert_allclose(colours, [expected] * 2, atol=0.01)


@pytest.mark.parametrize("asked", [{"traces": "drives"}, {"held_out": True}, {"exact": True}])
def test_a_world_of_its_own_refuses_what_only_traces_have(toy_simulator, url, asked):
    with connect(url, channels="rgb") as driver, pytest.raises(SettingError, match="its own"):
        drive(driver, sim=toy_simulator, episodes=1, **asked)


@pytest.mark.parametrize("name", ["novelty", "curvature", "steering", "speed", "image", "typical"])
def test_an_output_cannot_take_a_name_that_is_in_use(name):
    with pytest.raises(SettingError, match="is taken"):
        register(type("Clash", (ExtraOutput,), {"output": Output(name)}))


def test_a_simulator_cannot_replace_another():
    with pytest.raises(SettingError, match="'fast' is taken"):
        simulators.register(type("Heir", (SIMULATORS["fast"],), {}))


def test_an_output_of_another_shape_than_declared_is_refused(run, view, monkeypatch):
    members = {
        "output": Output("flat", (3,)),
        "forward": lambda _, image, __: image[:, 0, :2, 0].float(),
    }
    monkeypatch.setitem(EXTRA_OUTPUTS, "flat", type("Flat", (ExtraOutput,), members))
    with pytest.raises(SettingError, match=r"declared as float32 \(3,\).* is float32 \(2,\)"):
        WithOutputs(run.network()).predict(view[None])


def test_each_number_of_an_output_is_judged_by_its_own_size():
    ahead = Output("ahead", (2,))
    points = np.random.default_rng(0).normal((80, 0), (1, 0.1), (256, 2)).astype(np.float32)
    assert ahead.objection("float32", np.nextafter(points, np.float32(100)), points) == ""
    assert "in ahead, its largest error is 0.1," in ahead.objection("float32", points + 0.1, points)
    # 2 cm is nothing beside 80 m, and a fifth of the second number's spread.
    assert "RMS error" in ahead.objection("int8", points + np.float32([0, 0.02]), points)
    assert ahead.objection("int8", points + np.float32([0.02, 0]), points) == ""
