import shutil

import numpy as np
import pytest

from steerline.runtime import SteerlineError
from steerline.traces import frame_caches, read_trace


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "frames"


def test_a_damaged_file_of_the_right_size_is_decoded_again(short_trace, cache):
    sound = frame_caches([read_trace(short_trace)])[0].images.copy()
    (path,) = cache.iterdir()
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xfe")
    np.testing.assert_array_equal(frame_caches([read_trace(short_trace)])[0].images, sound)


def test_the_file_used_longest_ago_goes_first_but_never_one_in_use(
    short_trace, cache, tmp_path, monkeypatch
):
    def use(name):
        """Whether it had to be decoded, and its frames. Each copy has a cache of its own."""
        if not (tmp_path / name).exists():
            shutil.copytree(short_trace, tmp_path / name, copy_function=shutil.copy)
        reports = []
        frames = frame_caches([read_trace(tmp_path / name)], lambda *each: reports.append(each))
        return bool(reports), frames

    size = use("a")[1][0].images.nbytes
    monkeypatch.setenv("STEERLINE_CACHE_GB", str(2.5 * size / 1e9))
    assert [use(name)[0] for name in "bacab"] == [True, False, True, False, True]
    assert len(list(cache.iterdir())) == 2
    monkeypatch.setenv("STEERLINE_CACHE_GB", "0")
    _, held = use("a")
    use("c")
    assert [use(name)[0] for name in "ac"] == [False, True]
    assert held[0].images.any()


def test_a_cache_that_cannot_be_written_names_the_cure(short_trace, cache):
    cache.parent.touch()
    with pytest.raises(SteerlineError, match="STEERLINE_CACHE"):
        frame_caches([read_trace(short_trace)])
