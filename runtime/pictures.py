"""Picture files to RGB pixels, and back."""

import io
from collections.abc import Callable

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from .arrays import Pixels
from .camera import MAX_PIXELS
from .errors import FrameError


def decode_picture(
    data: bytes,
    check_size: Callable[[int, int], None] = lambda width, height: None,
    formats: tuple[str, ...] = ("JPEG", "PNG"),
) -> Pixels:
    """Whole, or not at all. Pillow reads the size before any memory is spent."""
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            check_size(image.width, image.height)
            if image.mode.startswith(("I", "F")):  # Pillow would clip their levels at 255
                raise FrameError(f"The image's mode is {image.mode}. Send 8-bit colour or grey.")
            if image.format in ("JPEG", "MPO"):  # Pillow would fill a gap with grey, in silence
                return np.asarray(simplejpeg.decode_jpeg(data, strict=True))
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError:
        raise FrameError(f"The image has over {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise FrameError(
            "The body is not a JPEG or PNG. Send the bare file, as curl's --data-binary does. "
            "For raw pixels, add ?width=…&height=…&channels=rgb (or bgr)."
        ) from None
    except (OSError, SyntaxError, ValueError) as problem:
        raise FrameError(f"The image is damaged: {problem}. Send the whole file.") from None


def to_png(image: Pixels) -> bytes:
    return cv2.imencode(".png", image[..., ::-1])[1].tobytes()
