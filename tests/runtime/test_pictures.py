import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from steerline.runtime import FrameError
from steerline.runtime.pictures import decode_picture

NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind", "colour"),
    [("CMYK", "JPEG", (200, 90, 30)), ("1", "PNG", (255,) * 3), ("L", "JPEG", (90,) * 3)],
)
def test_any_picture_of_up_to_eight_bits_keeps_its_colour(mode, kind, colour):
    pixels = decode_picture(saved(Image.new("RGB", (60, 40), colour).convert(mode), kind))
    np.testing.assert_allclose(pixels, np.full((40, 60, 3), colour), atol=3)


@pytest.mark.parametrize("stored", [NOISE, NOISE[..., 0]], ids=["colour", "grey"])
def test_sixteen_bits_are_scaled_unless_only_twelve_are_used(stored):
    full, dim = (cv2.imencode(".png", stored * np.uint16(n))[1].tobytes() for n in (257, 16))
    assert (decode_picture(full) == np.atleast_3d(stored)[..., ::-1]).all()
    with pytest.raises(FrameError, match="8-bit"):
        decode_picture(dim)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_turned_as_pillow_turns_it_before_its_size_is_checked(kind, orientation):
    tags, sizes = Image.Exif(), []
    tags[274] = orientation
    data = saved(Image.fromarray(NOISE).convert("L"), kind, exif=tags)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    pixels = decode_picture(data, lambda *size: sizes.append(size))
    np.testing.assert_allclose(pixels, np.asarray(expected, int), atol=2)
    assert sizes == [expected.size]


CLEAN = cv2.imencode(".jpg", NOISE, [cv2.IMWRITE_JPEG_RST_INTERVAL, 2])[1].tobytes()


@pytest.mark.parametrize("spare", [b"spare bytes", bytes(300)], ids=["few", "zeros"])
@pytest.mark.parametrize("marker", [b"\xff\xda", b"\xff\xd1", b"\xff\xd9"])
def test_spare_bytes_before_a_marker_change_nothing(marker, spare):
    padded = CLEAN.replace(marker, spare + marker)
    np.testing.assert_array_equal(decode_picture(padded), decode_picture(CLEAN))


def test_spare_bytes_do_not_hide_a_later_gap():
    padded = CLEAN.replace(b"\xff\xd0", bytes(12) + b"\xff\xd0")
    restart, end = padded.index(b"\xff\xd5"), b"\xff\xd9"
    for damaged in (
        padded[:-100],
        padded[:-100] + end,
        padded[:restart] + end,
        padded[: restart - 200] + padded[restart:],
        padded[:restart] + padded[padded.index(b"\xff\xd6") :],
    ):
        with pytest.raises(FrameError, match="damaged"):
            decode_picture(damaged)
