"""Other people's logs, and the real drive written out and imported again."""

import csv
import math
import shutil

import cv2
import numpy as np
import pytest
from logs import video_frames, write_bag, write_video
from painted import SHARED_DATA, needs_real_data

from steerline.runtime import TraceError
from steerline.traces import find_traces, read_trace
from steerline.traces.importers import ImportOptions, import_log
from steerline.traces.importers.convert import read_log
from steerline.traces.picture_motion.check import check_motion

pytestmark = needs_real_data
LOGS, REAL = SHARED_DATA / "logs", SHARED_DATA / "udacity/test/c"
WHEELS = {"udacity": (2.7, 25), "donkey": (0.26, 23)}  # wheelbase, and degrees at full lock


def samples():
    if not LOGS.is_dir():
        return []
    with (LOGS / "SOURCES.tsv").open() as file:
        return [pytest.param(row, id=row["folder"]) for row in csv.DictReader(file, delimiter="\t")]


@pytest.mark.parametrize("sample", samples())
def test_each_sample_gives_its_frames_and_steering_or_the_reason_why_not(sample, tmp_path):
    source, frames = LOGS / sample["folder"], int(sample["expected usable frames"].split()[0])
    if sample["first three steering values"] == "none":
        with pytest.raises(TraceError, match="no steering topic"):
            import_log(source, tmp_path / "trace")
        return
    first = [float(value) for value in sample["first three steering values"].split()[:3]]
    assert read_log(source, ImportOptions()).steering.values[:3].tolist() == first
    if not frames:
        with pytest.raises(TraceError, match=f"no images: it lists {sample['records']} frames"):
            import_log(source, tmp_path / "trace")
        return
    assert import_log(source, tmp_path / "trace").frames == frames
    wheelbase, lock = WHEELS[sample["folder"].split("_")[0]]
    expected = [-math.tan(math.radians(lock * value)) / wheelbase for value in first]
    assert read_trace(tmp_path / "trace").motion.curvatures[:3] == pytest.approx(expected, abs=1e-5)


def test_milliseconds_with_no_leading_zero_are_not_tenths():
    times = read_log(LOGS / "sullychen_timestamps", ImportOptions()).steering.times
    assert 0.015 < np.diff(times).min() < np.diff(times).max() < 0.12


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "drive.mp4"
    write_video(path, video_frames(REAL / "camera_front.avi"), 20, "libx264")
    return path


def import_with_table(video, folder, *, sign=1, late=0.0, factor=1, **options):
    motion = read_trace(REAL).motion
    curvatures = sign * factor * np.interp(motion.times - late, motion.times, motion.curvatures)
    shutil.copy(video, folder)
    table = np.stack([motion.times, curvatures, motion.speeds * 3.6], axis=1)
    np.savetxt(
        folder / "drive.csv", table, "%.16g", ",", header="time,curvature,speed", comments=""
    )
    given = ImportOptions(
        units="curvature",
        positive="left",
        speed_units="km/h",
        calibration=REAL / "params.xml",
        **options,
    )
    return import_log(folder / video.name, folder / "trace", given)


@pytest.mark.parametrize("way", ["bag", "video"])
def test_the_real_drive_comes_back_with_the_same_curvature_and_frames(way, video, tmp_path):
    original = read_trace(REAL)
    motion, pictures = original.motion, list(video_frames(REAL / "camera_front.avi"))
    if way == "bag":
        bag = write_bag(
            tmp_path / "a.bag",
            motion.times,
            motion.speeds,
            motion.curvatures,
            pictures,
            encoding="rgb8",
        )
        result = import_log(bag, tmp_path / "trace", ImportOptions(calibration=REAL / "params.xml"))
    else:
        result = import_with_table(video, tmp_path, as_logged=True)
    again = read_trace(tmp_path / "trace")
    assert (result.frames, result.check.faults, again.camera) == (800, [], original.camera)
    np.testing.assert_allclose(again.motion.curvatures, motion.curvatures, atol=1e-6)
    np.testing.assert_allclose(again.motion.times, motion.times, rtol=0, atol=2e-6)
    likeness = list(map(cv2.PSNR, pictures, video_frames(again.folder / "camera_front.avi")))
    assert min(likeness) > 33 > np.median(list(map(cv2.PSNR, pictures, pictures[1:])))


def test_a_flipped_sign_is_refused_unless_forced(video, tmp_path):
    with pytest.raises(TraceError, match="--positive right"):
        import_with_table(video, tmp_path, sign=-1)
    assert not (tmp_path / "trace").exists()
    assert "flipped" in import_with_table(video, tmp_path, sign=-1, force=True).check.faults[0]


@pytest.mark.parametrize("spoilt", [{"late": 0.3}, {"factor": 2}, {"factor": 0}])
def test_late_wrongly_scaled_or_dead_steering_gives_way_to_the_picture(video, tmp_path, spoilt):
    assert import_with_table(video, tmp_path, **spoilt).turning == "picture"
    found, logged = (read_trace(each).motion.curvatures for each in (tmp_path / "trace", REAL))
    assert np.std(found - logged) < 0.15 * logged.std()


def test_the_check_is_silent_on_the_sound_traces():
    checks = [check_motion(trace)[0] for trace in find_traces(SHARED_DATA / "udacity/train")]
    assert [(check.faults, check.correlation > 0.9) for check in checks] == [([], True)] * 2
