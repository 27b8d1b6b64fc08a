import io

import numpy as np
import pytest
from PIL import Image

from steerline.runtime import FrameError
from steerline.runtime.pictures import decode_picture


def saved(image, kind):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind", "colour"),
    [("CMYK", "JPEG", (200, 90, 30)), ("1", "PNG", (255,) * 3), ("L", "JPEG", (90,) * 3)],
)
def test_any_picture_of_up_to_eight_bits_keeps_its_colour(mode, kind, colour):
    pixels = decode_picture(saved(Image.new("RGB", (60, 40), colour).convert(mode), kind))
    np.testing.assert_allclose(pixels, np.full((40, 60, 3), colour), atol=3)


def test_sixteen_bit_grey_is_refused_and_not_clipped_to_white():
    with pytest.raises(FrameError, match="8-bit"):
        decode_picture(saved(Image.new("I;16", (60, 40), 30000), "PNG"))
