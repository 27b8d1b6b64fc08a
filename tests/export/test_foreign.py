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
from steerline.export.colours import converted
from steerline.export.foreign import ForeignNetwork
from steerline.export.gate import BulkEngine, share_at_full_lock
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


def pixels(folder, depth=3, kind="float"):
    """Gives every number of an NHWC view, as one output."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 13]>
        pixels ({kind}[N,48,160,{depth}] x) => (float[N,{48 * 160 * depth}] y) {{
            flat = Flatten(x)
            y = Cast<to = 1>(flat)
        }}"""
    )
    onnx.save(model, folder / "pixels.onnx")
    return folder / "pixels.onnx"


def predicted(path, vehicle=VEHICLE, **conventions):
    stated = Conventions(**(PLAIN | {"layout": "nhwc"} | conventions))
    return ForeignNetwork(path, stated, vehicle).predict(VIEWS)["curvature"]


def in_opencv(code):
    return np.array([cv2.cvtColor(view, code) for view in VIEWS])


@pytest.mark.parametrize(
    ("space", "code"), [("yuv", cv2.COLOR_RGB2YUV), ("yuv-swapped", cv2.COLOR_BGR2YUV)]
)
def test_yuv_is_opencvs_to_the_last_level(space, code):
    np.testing.assert_array_equal(converted(torch.from_numpy(VIEWS), space), in_opencv(code))


def test_one_value_of_a_yuv_input_steers_about_its_centre_on_both_engines(tmp_path):
    v = in_opencv(cv2.COLOR_RGB2YUV)[:, 0, 7, 2].astype(float)
    expected = -np.tan(np.radians((v - 90) / 4)) / 2.5
    given = wrapped(
        pixels(tmp_path, kind="uint8"),
        layout="nhwc",
        channels="yuv",
        scaling="0..255",
        output_index=7 * 3 + 2,
        units="road-wheel-deg",
        positive="right",
        full_scale=0.25,
        steering_centre=90,
    )
    np.testing.assert_allclose(given, expected, atol=1e-6)
    given = BulkEngine(tmp_path / "wrapped.onnx", "float32").infer(VIEWS)["curvature"]
    np.testing.assert_allclose(given, expected, atol=1e-6)


def test_the_best_bin_of_a_grey_input_steers(tmp_path):
    grey = in_opencv(cv2.COLOR_RGB2GRAY).reshape(len(VIEWS), -1)
    given = wrapped(pixels(tmp_path, depth=1), layout="nhwc", channels="grey", bins=True)
    np.testing.assert_allclose(given, np.linspace(-1, 1, 48 * 160)[grey.argmax(1)], atol=1e-6)


def test_a_vehicles_own_lock_gain_and_trim_give_the_units(tmp_path):
    path, output = pixels(tmp_path), VIEWS[:, 0, 0, 0] / 255
    car = Vehicle(0.2, full_lock=0.4, steering_gain=-2.0, steering_centre=0.1)
    given = predicted(path, car, output_index=0, units="normalised")
    np.testing.assert_allclose(given, np.tan(0.4 * output) / 0.2, atol=1e-5)
    given = predicted(path, car, output_index=0, units="logged", positive=None)
    np.testing.assert_allclose(given, np.tan((0.1 - output) / 2) / 0.2, atol=1e-5)


@pytest.mark.parametrize(
    ("curvatures", "share"),
    [
        ([0.3, 0.5, -0.9, 0.1], 0.75),  # the car's limit is 0.2 1/m
        ([0.1, 0.0999, -0.1, 0.06], 0.75),  # the network's own
        ([0.01, 0.01, 0.01, 0.01], 0),  # a steady bend
    ],
)
def test_full_lock_is_the_cars_or_the_networks_own(curvatures, share):
    assert share_at_full_lock(np.array(curvatures), VEHICLE, needed=0.05) == share


def test_a_network_stuck_at_full_lock_gives_no_bundle(long_trace, tmp_path):
    around_90 = {"scaling": "-900/10", "units": "road-wheel-deg", "output_index": 0}
    conventions = Conventions(**(PLAIN | {"layout": "nhwc"} | around_90))
    with pytest.raises(SteerlineError, match=r"full lock in 100%.*--steering-centre"):
        export_onnx(
            pixels(tmp_path), conventions, long_trace / "params.xml", [long_trace], tmp_path / "b"
        )
    assert not (tmp_path / "b").exists()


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
        (two, {"output": "mean"}, "3 values for one image.*--output-index"),
        (two, {"output": "mean", "output_index": 3}, "from 0 to 2"),
        (two, {"output": "mean", "output_index": -1}, "from 0 to 2"),
        (two, {"output_index": 0, "bins": True}, "Leave out --output-index"),
        (one_pixel, {"bins": True}, "Leave out --bins"),
        (one_pixel, {"steering_centre": math.nan}, "must be a number"),
        (one_pixel, {"channels": "grey", "scaling": "imagenet"}, "three colours"),
        (one_pixel, {"positive": None}, "--positive left or right"),
        (one_pixel, {"units": "normalised"}, "needs the full lock"),
        (one_pixel, {"units": "logged"}, "Leave out --positive"),
        (one_pixel, {"units": "logged", "positive": None}, "an imported log"),
        (pixels(tmp_path, depth=1), {"layout": "nhwc"}, "--channels grey"),
        (tmp_path / "text.onnx", {}, "cannot be loaded"),
    ):
        with pytest.raises(SteerlineError, match=message):
            wrapped(path, **conventions)


def test_a_network_that_mixes_up_a_batch_gives_no_bundle(long_trace, tmp_path):
    torch.manual_seed(0)
    layers = nn.Sequential(
        nn.Conv2d(3, 4, 8, 8), nn.Conv2d(4, 4, 1), nn.Flatten(), nn.Linear(480, 1)
    )
    path = saved(
        tmp_path / "net.onnx", Function(lambda x: layers(x - x.mean()), layers), 3, 48, 160
    )
    short_of_full_lock = Conventions(**PLAIN, full_scale=0.1)
    with pytest.raises(SteerlineError, match="does not match"):
        export_onnx(
            path, short_of_full_lock, long_trace / "params.xml", [long_trace], tmp_path / "b"
        )
    assert not (tmp_path / "b").exists()


def test_a_foreign_network_is_gated_served_and_drives(run, long_trace, tmp_path):
    network = run.network()

    def throttle_and_steering_wheel_degrees(bgr):
        curvature = network(bgr.flip(1).permute(0, 2, 3, 1) * 255)[:, network.steering_arc]
        to_the_right = -torch.atan(2.5 * curvature) * 15 * 180 / math.pi
        return torch.stack([1 - curvature.abs(), 90 + to_the_right], dim=1)

    saved(
        tmp_path / "theirs.onnx", Function(throttle_and_steering_wheel_degrees, network), 3, 48, 160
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
        "--steering-centre",
        90,
        "--output-index",
        1,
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
