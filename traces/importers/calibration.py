"""A lens, from a calibration file or a bag."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from ...runtime.errors import SettingError
from ..tables import parse_number

_MAX_FILE_BYTES = 1 << 20
_MAX_PARTS = 100  # of one matrix; YAML's aliases can repeat a list billions of times
_OFF_CENTRE = 0.1  # of the way from the frame's middle to its edge
_MODELS = ("", "plumbbob", "rationalpolynomial", "radtan", "radialtangential", "none")
# Names are compared as `_plain` gives them.
_MATRIX_KEYS = ("cameramatrix", "k", "mtx", "intrinsicmatrix", "intrinsics")
_DISTORTION_KEYS = (
    *("distortioncoefficients", "distortioncoeffs", "distortion"),
    *("distcoeffs", "distcoeff", "distcoefs", "d", "dist"),
)
_SIZE_KEY = re.compile(r"(?:image|img|frame|camera)?(width|height|w|h|resolution|size|shape)")


class Intrinsics(NamedTuple):
    width: int  # 0 if unknown
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, width: int, height: int, matrix: Iterable[float], terms: Iterable[float], model: str
    ) -> "Intrinsics":
        if _plain(model) not in _MODELS:
            raise SettingError(
                f"The lens model {model[:40]!r} is not supported. Calibrate with OpenCV's usual or "
                "rational model, or import rectified images with --fov."
            )
        fx, _, cx, _, fy, cy, *_ = map(float, matrix)
        distortion = tuple(map(float, terms))
        return cls(int(width), int(height), fx, fy, cx, cy, distortion if any(distortion) else ())

    def at_size(self, width: int, height: int) -> "Intrinsics":
        zoom = width / self.width if self.width else height / (self.height or height)
        if not (self.width or self.height):
            self._check_centred(width, height)
        if (
            abs((self.height * zoom or height) - height) > 1
            or not 0.25 < self.cx * zoom / width < 0.75
        ):
            raise SettingError(
                f"The calibration is for another shape of frame than the log's {width}×{height}. "
                "Give this camera's own with --calibration, or give --fov."
            )
        cx, cy = (
            (centre + 0.5) * zoom - 0.5 if zoom != 1 else centre for centre in (self.cx, self.cy)
        )
        return Intrinsics(width, height, self.fx * zoom, self.fy * zoom, cx, cy, self.distortion)

    def _check_centred(self, width: int, height: int) -> None:
        """A lens for frames of another size has its centre off in the same way on both axes."""
        offsets = 2 * self.cx / width - 1, 2 * self.cy / height - 1
        if min(offsets) > _OFF_CENTRE or max(offsets) < -_OFF_CENTRE:
            raise SettingError(
                f"The calibration names no size, and its centre ({self.cx:g}, {self.cy:g}) is not "
                f"that of the log's {width}×{height} frames. Add its image_width and image_height."
            )


def is_params(path: str | Path | None) -> bool:
    if path is None:
        return False
    with Path(path).open("rb") as file:
        return b"<property" in file.read(_MAX_FILE_BYTES).lower()


def read_calibration(path: Path) -> Intrinsics:
    """ROS's or Kalibr's YAML, or OpenCV's YAML, XML or JSON."""
    try:
        return _lens(_camera_in(_document(path)))
    except SettingError:
        raise
    except (
        ValueError,
        LookupError,
        ElementTree.ParseError,
        yaml.YAMLError,
        RecursionError,
    ) as problem:
        cause = " ".join(str(problem).replace('in "<unicode string>",', "at").split())[:200]
        cause = "it is nested too deeply" if isinstance(problem, RecursionError) else cause
        raise SettingError(
            f"{path} is not a calibration that can be read: {cause}. Give a params.xml, or a UTF-8 "
            "file from ROS or OpenCV with camera_matrix and distortion_coefficients as plain numbers."
        ) from None


def _document(path: Path) -> Any:
    """Maps, lists and scalars. No tag is obeyed, so nothing in the file can run."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ValueError("it is over 1 MB")
    text = path.read_text("utf-8-sig", "replace")
    if text.lstrip().startswith("<"):
        return _from_xml(ElementTree.fromstring(text.lstrip()))
    # YAML includes JSON, but allows neither tabs nor OpenCV's first line.
    documents = yaml.load_all(re.sub(r"(?m)^%YAML.*", "", text.expandtabs()), yaml.BaseLoader)
    return next(filter(None, documents), None)  # `rostopic echo` prints one for each message


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    words = (element.text or "").replace('"', "").split()
    return words[0] if len(words) == 1 else words


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def _camera_in(document: Any) -> dict[str, Any]:
    """The entries that describe the lens. They may lie under the camera's name."""
    if not isinstance(document, dict):
        raise ValueError("it names nothing")
    top = {_plain(key): value for key, value in document.items()}
    cameras = {
        name: {_plain(key): value for key, value in entries.items()}
        for name, entries in document.items()
        if isinstance(entries, dict) and set(_MATRIX_KEYS) & set(map(_plain, entries))
    }
    if not cameras or top.keys() & set(_MATRIX_KEYS) - set(map(_plain, cameras)):
        return top
    if len(cameras) > 1:
        raise ValueError(f"it describes {len(cameras)} cameras, where only the log's is wanted")
    return top | cameras.popitem()[1]


def _lens(entries: dict[str, Any]) -> Intrinsics:
    def numbers(keys: tuple[str, ...], name: str) -> list[float]:
        if (key := next((key for key in keys if key in entries), None)) is None:
            raise ValueError(f"it has no {name}")
        if not all(map(math.isfinite, found := _numbers(entries[key]))):
            raise ValueError(f"its {name} holds something that is no number")
        return found

    matrix = numbers(_MATRIX_KEYS, "camera_matrix")
    terms = numbers(_DISTORTION_KEYS, "distortion_coefficients")
    if len(matrix) == 4:  # Kalibr's
        fx, fy, cx, cy = matrix
        matrix = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    if matrix[6:] != [0, 0, 1] or min(matrix[0], matrix[4]) <= 0:
        raise ValueError("its camera_matrix is not fx, 0, cx, 0, fy, cy, 0, 0, 1")
    if len(terms) not in (*range(6), 8, 12, 14):
        raise ValueError(
            f"it has {len(terms)} distortion_coefficients, as no model of OpenCV's does"
        )
    # DIM is how the usual script for OpenCV's fisheye model names the size.
    fisheye = "dim" in entries or entries.get("fisheyemodel") in ("1", "true", "True")
    model = entries.get("distortionmodel") or ""
    if not isinstance(model, str):
        raise ValueError("its distortion_model is not a name")
    width, height = _size(entries, matrix[2], matrix[5])
    return Intrinsics.of(width, height, matrix, terms, "fisheye" if fisheye else model)


def _size(entries: dict[str, Any], cx: float, cy: float) -> tuple[int, int]:
    """0 for what it does not say."""
    sides = {"w": 0, "h": 0}
    # The longest name comes last, and wins: beside image_height, a height may be the mounting's.
    for key in sorted(entries, key=len):
        if not (match := _SIZE_KEY.fullmatch(key)) or key == "cameraheight":
            continue
        value = entries[key]
        if isinstance(value, dict) and {"width", "height"} <= value.keys():
            value = [value["width"], value["height"]]
        found = _numbers(value.lower().split("x") if isinstance(value, str) else value)
        if not all(number >= 0 and number % 1 == 0 for number in found):
            raise ValueError(f"its {key} is not in whole pixels")
        if match[1][0] in sides and len(found) == 1:
            sides[match[1][0]] = int(found[0])
        elif len(found) > 1:  # programs disagree on which side comes first
            shorter, longer = sorted(map(int, found[:2]))
            sides = {"w": longer, "h": shorter} if cx >= cy else {"w": shorter, "h": longer}
    return sides["w"], sides["h"]


def _numbers(value: Any) -> list[float]:
    """A scalar's, a list's at any depth, or a matrix's data. NaN for anything else."""
    numbers, waiting = list[float](), [value]
    for _ in range(_MAX_PARTS):
        if not waiting:
            return numbers
        if isinstance(part := waiting.pop(), dict):
            waiting.append({_plain(key): each for key, each in part.items()}.get("data"))
        elif isinstance(part, list):
            waiting += part[::-1]
        else:
            numbers.append(parse_number(str(part)))
    raise ValueError("one of its matrices is far too large")
