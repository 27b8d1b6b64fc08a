"""The pixels of a ROS Image or CompressedImage."""

from typing import Any

import cv2
import numpy as np

from ...runtime.arrays import Pixels
from ...runtime.errors import TraceError
from .options import ImportOptions
from .pictures import Decoder

# OpenCV names a Bayer pattern by its second row.
_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
# Samples in a pixel, and the way to RGB.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
} | {name: (1, conversion) for name, conversion in _BAYER.items()}
# And the bytes in a sample.
_ENCODINGS = {
    f"{name}{8 * size}": (*layout, size) for name, layout in _LAYOUTS.items() for size in (1, 2)
} | {
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY, 1),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY, 1),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2, 1),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2, 1),
}
# cv_bridge's names for an array of no stated colours. 16UC1 is left out: it is a depth.
_UNNAMED = {"8UC1": "mono8", "8UC3": "{}8", "8UC4": "{}a8", "16UC3": "{}16", "16UC4": "{}a16"}


def colour_notes(message: Any, options: ImportOptions) -> list[str]:
    encoding = getattr(message, "encoding", "")
    if options.channels or "{}" not in _UNNAMED.get(encoding, ""):
        return []
    return [f"Its {encoding} images name no colours, so OpenCV's --channels bgr is assumed."]


def picture_in(message: Any, options: ImportOptions, decoder: Decoder) -> Pixels | None:
    """RGB, or None if it is damaged."""
    if not hasattr(message, "encoding"):
        return _decompressed(message, decoder)
    encoding = message.encoding
    if encoding in _UNNAMED:
        encoding = _UNNAMED[encoding].format(options.channels or "bgr")
    if encoding not in _ENCODINGS:
        raise TraceError(
            f"The images are {encoding[:40]!r}. Record one of: {', '.join(_ENCODINGS)}."
        )
    samples, conversion, size = _ENCODINGS[encoding]
    height, width, step = message.height, message.width, message.step
    if not (height and 0 < width * samples * size <= step and len(message.data) == height * step):
        return None
    rows = message.data.reshape(height, step)[:, : width * samples * size]
    if size == 2:
        levels = np.ascontiguousarray(rows).view(">u2" if message.is_bigendian else "<u2")
        rows = decoder.narrow(levels.astype(np.uint16))
    pixels: Pixels = rows.reshape(height, width, samples)
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def _decompressed(message: Any, decoder: Decoder) -> Pixels | None:
    """image_transport compresses a Bayer mosaic as a grey picture, and names it in the format."""
    pixels = decoder.picture(message.data.tobytes())
    pattern = next((way for name, way in _BAYER.items() if name in message.format), None)
    if pixels is None or pattern is None or not np.array_equal(pixels[..., 0], pixels[..., 2]):
        return pixels
    return cv2.cvtColor(pixels[..., 0], pattern)
