"""A trace's params.xml: the camera and the vehicle.

Its rig axes are x forward, y up, z right, as VISTA's ground plane reads them: a quaternion about z
is a pitch.
"""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

import msgspec

from ..runtime.camera import Camera, Region, SteeringMeasure, Vehicle
from ..runtime.errors import TraceError
from ..runtime.wording import counted

CAMERA_NAME = "camera_front"
# The property that holds the steering's gain says what the steering measures.
_GAINS: dict[SteeringMeasure, str] = {
    "angle": "Steering gain",
    "curvature": "Curvature gain",
    "yaw-rate": "Yaw rate gain",
}
_DECIMAL_COMMAS = re.compile(r"(?=.*\d,\d)(?=.*\s)[^.]*")  # as in -0,2, 0,05, 0


class _Properties:
    """The PROPERTY children of one element, whatever the case of their names."""

    def __init__(self, element: ElementTree.Element | None, path: Path) -> None:
        children = [] if element is None else [_attributes(child) for child in element]
        self._values = {
            child.get("name", "").strip().lower(): child.get("value", "") for child in children
        }
        self._path = path

    def numbers(
        self, name: str, count: int | None, default: list[float] | None = None
    ) -> list[float]:
        text = self._values.get(name, "").strip()
        if not text:
            if default is None:
                raise TraceError(f"{self._path}: the camera has no property {name!r}. Add it.")
            return default
        try:
            values = [float(part) for part in text.replace(",", " ").split()]
        except ValueError:
            values = [math.nan]
        if count is None and _DECIMAL_COMMAS.fullmatch(text):  # no count would show them up
            values = [math.nan]
        if count not in (None, len(values)) or not all(map(math.isfinite, values)):
            wanted = counted(count, "number") if count else "only numbers"
            raise TraceError(
                f"{self._path}: {name} is {text!r}. Give it {wanted}, with decimal points."
            )
        return values

    def number(self, name: str, default: float | None = None) -> float:
        return self.numbers(name, 1, None if default is None else [default])[0]


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    return {key.lower(): value for key, value in element.attrib.items()}


def read_params(path: Path) -> tuple[Camera, Vehicle]:
    try:
        elements = list(ElementTree.parse(path).iter())
    except (ElementTree.ParseError, LookupError, ValueError) as problem:
        raise TraceError(
            f"{path} is not valid XML: {problem}. Mend it, and save it as UTF-8."
        ) from None
    cameras = [
        element
        for element in elements
        if element.tag.lower() == "camera"
        and _attributes(element).get("name", "").lower() == CAMERA_NAME
    ]
    if not cameras:
        raise TraceError(f'{path} describes no front camera. Add <CAMERA Name="{CAMERA_NAME}">.')
    lens = _Properties(cameras[0], path)
    if lens.number("roi_angle", 0.0):
        raise TraceError(
            f"{path}: a rotated region of interest is not supported. Set roi_angle to 0."
        )
    body = _Properties(next((e for e in elements if e.tag.lower() == "vehicle"), None), path)
    usual = Vehicle()
    gains = {kind: gain for kind, name in _GAINS.items() if (gain := body.number(name.lower(), 0))}
    if len(gains) > 1:
        raise TraceError(f"{path} gives {' and '.join(_GAINS[each] for each in gains)}. Keep one.")
    measures = next(iter(gains), usual.steering_measures)
    try:
        roll, pitch, yaw = _mounting_angles(*lens.numbers("quaternion", 4))
        camera = Camera(
            width=int(lens.number("width")),
            height=int(lens.number("height")),
            fx=lens.number("fx"),
            fy=lens.number("fy"),
            cx=lens.number("cx"),
            cy=lens.number("cy"),
            distortion=tuple(terms) if any(terms := lens.numbers("distortion", None, [])) else (),
            mount_height=lens.numbers("position", 3)[1],
            roll=roll,
            pitch=pitch,
            yaw=yaw,
            region_of_interest=Region(*map(int, lens.numbers("roi", 4))),
        )
        vehicle = Vehicle(
            body.number("wheelbase", usual.wheelbase),
            body.number("steering coefficient", usual.steering_ratio),
            body.number("scale", usual.scale),
            body.number("full lock", 0.0) or None,
            gains.get(measures),
            body.number("steering centre", 0.0),
            measures,
            steering_delay=body.number("steering delay", 0.0),
            steering_lag=body.number("steering lag", 0.0),
            max_lateral_acceleration=body.number("max lateral acceleration", 0.0) or None,
            max_lateral_jerk=body.number("max lateral jerk", 0.0) or None,
            slowest_speed=body.number("slowest speed", 0.0) or None,
        )
    except ValueError as problem:
        raise TraceError(f"{path}: {problem}. Correct that property.") from None
    return camera, vehicle


def _mounting_angles(
    forward: float, up: float, right: float, w: float
) -> tuple[float, float, float]:
    """Roll, pitch and yaw in vehicle axes, from the rig's quaternion."""
    norm = math.hypot(forward, up, right, w)
    if not norm:
        raise ValueError("quaternion must not be zero; a level camera has 0, 0, 0, 1")
    x, y, z, w = forward / norm, -right / norm, up / norm, w / norm
    angles = (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(max(-1.0, min(1.0, 2 * (w * y - z * x)))),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )
    # Rounded, so that a camera written out and read back is equal to itself.
    roll, pitch, yaw = (round(angle, 6) + 0.0 for angle in angles)
    return roll, pitch, yaw


def _quaternion(camera: Camera) -> tuple[float, float, float, float]:
    """The inverse of `_mounting_angles`."""
    (cr, sr), (cp, sp), (cy, sy) = (
        (math.cos(angle / 2), math.sin(angle / 2))
        for angle in (camera.roll, camera.pitch, camera.yaw)
    )
    x, y, z = sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy
    return x, z, -y, cr * cp * cy + sr * sp * sy


def write_params(path: Path, camera: Camera, vehicle: Vehicle) -> None:
    root = ElementTree.Element("VISTA")
    body = ElementTree.SubElement(root, "VEHICLE")
    lens = ElementTree.SubElement(
        ElementTree.SubElement(root, "SENSORS"), "CAMERA", Name=CAMERA_NAME
    )
    properties: list[tuple[ElementTree.Element, str, tuple[float, ...]]] = [
        (body, "Wheelbase", (vehicle.wheelbase,)),
        (body, "Steering coefficient", (vehicle.steering_ratio,)),
        (body, "Scale", (vehicle.scale,)),
        (body, "Full lock", (vehicle.full_lock or 0,)),
        (body, _GAINS[vehicle.steering_measures], (vehicle.steering_gain or 0,)),
        (body, "Steering centre", (vehicle.steering_centre,)),
        (body, "Steering delay", (vehicle.steering_delay,)),
        (body, "Steering lag", (vehicle.steering_lag,)),
        (body, "Max lateral acceleration", (vehicle.max_lateral_acceleration or 0,)),
        (body, "Max lateral jerk", (vehicle.max_lateral_jerk or 0,)),
        (body, "Slowest speed", (vehicle.slowest_speed or 0,)),
        (lens, "Quaternion", _quaternion(camera)),
        (lens, "Position", (0, camera.mount_height, 0)),
        *(
            (lens, name, (getattr(camera, name),))
            for name in ("width", "height", "fx", "fy", "cx", "cy")
        ),
        (lens, "distortion", camera.distortion or (0,) * 5),
        (lens, "roi", msgspec.structs.astuple(camera.region_of_interest)),
        (lens, "roi_angle", (0,)),
    ]
    for parent, name, values in properties:
        ElementTree.SubElement(parent, "PROPERTY", Name=name, Value=", ".join(map(str, values)))
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, "UTF-8", xml_declaration=True)
