"""One lens, 640×480 with a focal length of 500, as each program saves it."""

import json

import pytest
import yaml

from steerline.runtime import SteerlineError
from steerline.runtime.camera import Camera, Region, Vehicle
from steerline.traces.importers.calibration import read_calibration
from steerline.traces.params import read_params, write_params

ROWS, TERMS = [[500.0, 0, 320.5], [0, 502.0, 240.5], [0, 0, 1]], [-0.2, 1e-05, 0, 0, 0]
FLAT = [number for row in ROWS for number in row]
LENS = {"camera_matrix": ROWS, "dist_coeff": [TERMS]}
KALIBR = {
    "intrinsics": [500, 502, 320.5, 240.5],
    "distortion_coeffs": TERMS,
    "distortion_model": "radtan",
    "resolution": [640, 480],
}


def lens(tmp_path, text):
    (tmp_path / "lens").write_bytes(text.encode())
    return read_calibration(tmp_path / "lens")


@pytest.mark.parametrize(
    "text",
    [
        yaml.dump(LENS | {"image_width": 640, "image_height": 480}),
        yaml.dump(LENS | {"image_width": "640", "image_height": "480"}),
        yaml.dump(LENS | {"image_size": (640, 480)}),
        yaml.dump(LENS | {"img_shape": [480, 640, 3]}),
        yaml.dump(LENS | {"Image Height": 480, "camera_height": 1.4}),
        yaml.dump({"width": 640, "height": 480, "K": FLAT, "D": TERMS, "roi": {"width": 0}})
        + "---\nK:",
        yaml.dump({"cam0": KALIBR}),
        "\ufeff" + json.dumps(LENS | {"imageSize": "640x480"}, indent="\t").replace("\n", "\r\n"),
        json.dumps({"mtx": ROWS, "dist": TERMS, "w": 640, "h": 480}, separators=",:"),
    ],
    ids=range(9),
)
def test_the_matrix_is_scaled_to_the_frames(tmp_path, text):
    found = lens(tmp_path, text).at_size(320, 240)
    assert found == (320, 240, 250, 251, 160, 120, tuple(TERMS))


def test_a_lens_with_no_size_must_be_centred_on_the_frames(tmp_path):
    found = lens(tmp_path, yaml.dump(LENS))
    assert found.at_size(640, 480).fx == 500
    with pytest.raises(SteerlineError, match="image_width"):
        found.at_size(800, 600)


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (yaml.dump(LENS | {"image_width": "wide"}), "whole pixels"),
        (yaml.dump(LENS | {"camera_matrix": list(zip(*ROWS, strict=True))}), "not fx, 0, cx"),
        (yaml.dump({"cam0": KALIBR, "cam1": KALIBR}), "2 cameras"),
        (yaml.dump({"cam0": KALIBR | {"distortion_model": "equidistant"}}), "equidistant"),
        (yaml.dump({"K": FLAT}), "no distortion"),
        (ALIASES + "K: *a60", "too large"),
        (ALIASES + yaml.dump(LENS) + "distortion_model: *a60", "not a name"),
        ("K: " + "[" * 5000, "nested"),
    ],
    ids=range(8),
)
def test_what_cannot_be_trusted_names_the_cause(tmp_path, text, cause):
    with pytest.raises(SteerlineError, match=cause):
        lens(tmp_path, text)


def test_decimal_commas_in_a_distortion_are_not_taken_for_more_terms(tmp_path):
    camera = Camera(
        width=640,
        height=480,
        fx=500,
        fy=502,
        cx=320,
        cy=240,
        mount_height=1,
        region_of_interest=Region(0, 0, 9, 9),
    )
    write_params(path := tmp_path / "params.xml", camera, Vehicle())
    path.write_text(path.read_text().replace('"0, 0, 0, 0, 0"', '"-0,2, 0,05, 0, 0, 0"'))
    with pytest.raises(SteerlineError, match="decimal points"):
        read_params(path)
