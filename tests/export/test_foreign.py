import json
import math
import warnings

import cv2
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from painted import command
from torch import nn

from steerline.export import Conventions, export_onnx
from steerline.export.foreign import ForeignNetwork
from steerline.runtime import SteerlineError, Vehicle

VEHICLE = Vehicle(2.5, 15)
PLAIN = {
    "layout": "nchw",
    "channels": "rgb",
    "scaling": "0..1",
    "units": "curvature",
    "positive": "left",
}
VIEWS = np.random.default_rng(0).integers(0, 256, (3, 48, 160, 3), np.uint8)


class Function(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, image):
        return self.function(image)


def saved(path, module, *shape, dtype=torch.float32):
    """As such files usually come: for one image at a time, with someone else's names."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            (torch.zeros(1, *shape, dtype=dtype),),
            path,
            opset_version=18,
            verbose=False,
        )
    return path


def wrapped(path, **conventions):
    ForeignNetwork(path, Conventions(**(PLAIN | conventions)), VEHICLE).write(
        path.with_name("wrapped.onnx")
    )
    return onnxruntime.InferenceSession(path.with_name("wrapped.onnx")).run(
        ["curvature"], {"image": VIEWS}
    )[0]


@pytest.fixture(scope="module")
def one_pixel(tmp_path_factory):
    """Gives the first channel of the pixel at row 5, column 7."""
    module = Function(lambda image: image.reshape(1, -1)[:, 5 * 160 + 7 : 5 * 160 + 8])
    return saved(tmp_path_factory.mktemp("onnx") / "pixel.onnx", module, 3, 48, 160)


RED, BLUE = VIEWS[:, 5, 7, 0].astype(float), VIEWS[:, 5, 7, 2].astype(float)


@pytest.mark.parametrize(
    ("conventions", "expected"),
    [
        ({"channels": "bgr", "scaling": "imagenet"}, (BLUE / 255 - 0.406) / 0.225),
        ({"scaling": "per-image"}, (RED - VIEWS.mean(axis=(1, 2, 3))) / VIEWS.std(axis=(1, 2, 3))),
        (
            {"scaling": "-1..1", "units": "road-wheel-deg", "full_scale": 25, "positive": "right"},
            -np.tan(np.radians(25 * (RED / 127.5 - 1))) / 2.5,
        ),
        ({"scaling": "100/50", "units": "steering-wheel-rad"}, np.tan((RED - 100) / 50 / 15) / 2.5),
    ],
)
def test_stated_conventions_are_applied(one_pixel, conventions, expected):
    np.testing.assert_allclose(wrapped(one_pixel, **conventions), expected, rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "method"), [(torch.uint8, cv2.INTER_NEAREST_EXACT), (torch.float32, cv2.INTER_LINEAR)]
)
def test_another_size_layout_and_type_are_met(tmp_path, dtype, method):
    module = Function(lambda image: image[:, 30, 101, 1].float())
    path = saved(tmp_path / "net.onnx", module, 66, 200, 3, dtype=dtype)
    expected = [cv2.resize(view, (200, 66), interpolation=method)[30, 101, 1] for view in VIEWS]
    np.testing.assert_allclose(wrapped(path, layout="nhwc", scaling="0..255"), expected, atol=1)


def test_a_one_layer_network_with_a_literal_shape_is_wrapped_with_no_int8(long_trace, tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 13]>
        tiny (float[1,3,48,160] x) => (float[1,1] y) <float[3,1] w = {0.01, -0.02, 0.01}> {
            pooled = GlobalAveragePool(x)
            shape = Constant<value_ints = [1, 3]>()
            flat = Reshape(pooled, shape)
            y = MatMul(flat, w)
        }"""
    )
    onnx.save(model, tmp_path / "net.onnx")
    arguments = (Conventions(**PLAIN), long_trace / "params.xml", [long_trace], tmp_path / "b")
    assert (
        "no layer" in export_onnx(tmp_path / "net.onnx", *arguments).manifest.variants[-1].rejected
    )


def test_what_does_not_fit_is_refused(one_pixel, tmp_path):
    two = saved(
        tmp_path / "two.onnx", Function(lambda x: (x.mean((2, 3)), x.mean((1, 2, 3)))), 3, 48, 160
    )
    (tmp_path / "text.onnx").write_text("not a network")
    for path, conventions, message in (
        (one_pixel, {"layout": "nhwc"}, "Check --layout"),
        (one_pixel, {"units": "degrees"}, "units must be one of"),
        (one_pixel, {"scaling": "1/0"}, "scaling must be"),
        (two, {}, "--output"),
        (two, {"output": "mean"}, r"\[1, 3\] for one image"),
        (tmp_path / "text.onnx", {}, "cannot be loaded"),
    ):
        with pytest.raises(SteerlineError, match=message):
            wrapped(path, **conventions)


def test_a_network_that_mixes_up_a_batch_gives_no_bundle(long_trace, tmp_path):
    layers = nn.Sequential(
        nn.Conv2d(3, 4, 8, 8), nn.Conv2d(4, 4, 1), nn.Flatten(), nn.Linear(480, 1)
    )
    path = saved(
        tmp_path / "net.onnx", Function(lambda x: layers(x - x.mean()), layers), 3, 48, 160
    )
    with pytest.raises(SteerlineError, match="does not match"):
        export_onnx(
            path, Conventions(**PLAIN), long_trace / "params.xml", [long_trace], tmp_path / "b"
        )
    assert not (tmp_path / "b").exists()


def test_a_foreign_network_is_gated_served_and_drives(run, long_trace, tmp_path):
    network = run.network()

    def steering_wheel_degrees_to_the_right(bgr):
        curvature = network(bgr.flip(1).permute(0, 2, 3, 1) * 255)[:, network.steering_arc]
        return -torch.atan(2.5 * curvature)[:, None] * 15 * 180 / math.pi

    saved(
        tmp_path / "theirs.onnx", Function(steering_wheel_degrees_to_the_right, network), 3, 48, 160
    )
    # Its crop need not be the one in the traces.
    (tmp_path / "params.xml").write_text(
        (long_trace / "params.xml").read_text().replace("170, 270", "171, 270")
    )
    export = [
        "--onnx",
        "theirs.onnx",
        "--traces",
        long_trace,
        "--params",
        "params.xml",
        "--layout",
        "nchw",
    ]
    assert (
        "--channels, --scaling, --units, --positive"
        in command("export-model", *export, cwd=tmp_path).stderr
    )
    export += [
        "--channels",
        "bgr",
        "--scaling",
        "0..1",
        "--units",
        "steering-wheel-deg",
        "--positive",
        "right",
    ]
    finished = command("export-model", *export, "--json", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    int8 = json.loads(finished.stdout)["variants"][-1]
    assert (int8["rejected"], int8["evidence"]["closed_loop"]["crashes"]) == ("", 0)
    drive = (
        "drive",
        "bundles/theirs",
        "--traces",
        long_trace,
        "--episodes",
        5,
        "--precision",
        "int8",
        "--json",
    )
    assert json.loads(command("steerline", *drive, cwd=tmp_path).stdout)["departures"] == 0
