"""Request bodies to frames."""

import io

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from ..runtime.arrays import Pixels
from ..runtime.camera import MAX_PIXELS, Camera
from ..runtime.errors import FrameError
from ..runtime.preprocess import check_frame_size

Image.preinit()  # or the first frame would wait for the decoders to load


def decode_image(body: bytes, camera: Camera) -> Pixels:
    """A JPEG or PNG as RGB. Pillow reads the size before any memory is spent."""
    try:
        with Image.open(io.BytesIO(body), formats=("JPEG", "PNG")) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            check_frame_size(image.width, image.height, camera)
            if image.mode not in ("RGB", "RGBA", "L", "LA", "P"):
                raise FrameError(f"The image's mode is {image.mode}. Send 8-bit colour or grey.")
            if (
                image.format != "PNG"
            ):  # Pillow would fill a gap in a JPEG with grey, and say nothing
                return np.asarray(simplejpeg.decode_jpeg(body, strict=True))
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


def raw_frame(body: bytes, width: int, height: int) -> Pixels:
    if len(body) != width * height * 3:
        raise FrameError(
            f"A {width}×{height} frame has {width * height * 3:,} bytes, and the body has "
            f"{len(body):,}. Send rows of 8-bit, 3-channel pixels with no padding."
        )
    return np.frombuffer(body, np.uint8).reshape(height, width, 3)
