"""Picture files to RGB pixels, and back."""

import contextlib
import io
import struct
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from .arrays import Pixels
from .camera import MAX_PIXELS
from .errors import FrameError
from .jpeg import decode_jpeg
from .orientation import Orientation

Levels = NDArray[np.uint16]
_PNG_DEPTH = 24  # the place of the byte that gives the bits in a sample


def seems_unscaled(levels: Levels) -> bool:
    """Whether these may be a sensor's 10 or 12 bits. Taken for 16, they would be nearly black."""
    return bool(0 < levels.max() < 1 << 12)


def to_eight_bits(levels: Levels, bits: int = 16) -> Pixels:
    return np.asarray(np.minimum(levels >> (bits - 8), 255), np.uint8)


def _from_full_range(levels: Levels) -> Pixels:
    if seems_unscaled(levels):
        raise FrameError(
            f"The image has 16 bits, but its brightest level is only {levels.max()}. Scale its "
            "levels to 65,535, or send 8-bit colour or grey."
        )
    return to_eight_bits(levels)


def decode_picture(
    data: bytes,
    check_size: Callable[[int, int], None] = lambda width, height: None,
    formats: tuple[str, ...] = ("JPEG", "PNG"),
    narrow: Callable[[Levels], Pixels] = _from_full_range,
) -> Pixels:
    """Upright, and whole or not at all. Pillow reads the size before any memory is spent."""
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            orientation = _orientation(image)
            check_size(*(image.size[::-1] if orientation.transpose else image.size))
            if image.format in ("JPEG", "MPO"):
                pixels = decode_jpeg(data)
            elif image.mode.startswith("I") or (image.format == "PNG" and data[_PNG_DEPTH] == 16):
                pixels = narrow(_levels(image, data))
            else:
                pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
            return orientation.upright(pixels)
    except Image.DecompressionBombError:
        raise FrameError(f"The image has over {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise FrameError(
            "The body is not a JPEG or PNG. Send the bare file, as curl's --data-binary does. "
            "For raw pixels, add ?width=…&height=…&channels=rgb (or bgr)."
        ) from None
    except (OSError, SyntaxError, ValueError) as problem:
        raise FrameError(f"The image is damaged: {problem}. Send the whole file.") from None


def _orientation(image: Image.Image) -> Orientation:
    if "exif" in image.info:
        # Viewers show a picture whose tags are damaged as it is stored.
        with contextlib.suppress(SyntaxError, struct.error):
            return Orientation.of_exif(image.getexif().get(ExifTags.Base.Orientation))
    return Orientation()


def _levels(image: Image.Image, data: bytes) -> Levels:
    """Pillow finds any damage, but keeps only the upper 8 bits of a colour."""
    image.load()
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    if (levels := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
        raise ValueError("its levels cannot be read")
    return np.ascontiguousarray(levels[..., ::-1], np.uint16)


def to_png(image: Pixels) -> bytes:
    return cv2.imencode(".png", image[..., ::-1])[1].tobytes()
