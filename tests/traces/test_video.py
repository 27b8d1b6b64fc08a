"""Frames that a recorder dropped, in videos whose every picture shows its own number."""

from fractions import Fraction

import av
import numpy as np
import pytest
from painted import PARAMS

from steerline.runtime import TraceError
from steerline.traces import read_trace
from steerline.traces.importers import ImportOptions, import_log
from steerline.traces.video import check_video_whole, read_frames
from steerline.traces.writer import write_tables

COUNT, DROPPED = 40, (10, 11, 12)
KEPT = np.setdiff1d(np.arange(COUNT), DROPPED)
CODECS = [("mpeg4", {}), ("mpeg4", {"bf": "2"}), ("libx264", {}), ("ffv1", {})]


def write_numbered(path, numbers, codec="mpeg4", options=None, ticks=1):
    """With `ticks` to a frame, as in an AVI that was copied from another container."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 20 * ticks, options, width=320, height=200)
        for number in numbers:
            picture = np.zeros((200, 320, 3), np.uint8)
            picture[:, : 8 * number] = 255
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = int(number) * ticks, Fraction(1, 20 * ticks)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def shown(trace, numbers):
    return [
        round(np.mean(frame > 128) * 320 / 8) for frame in read_frames(trace, np.array(numbers))
    ]


def trace_of(folder, listed):
    (folder / "params.xml").write_text(PARAMS.format(roi="104, 50, 170, 270", z=0, w=1))
    write_tables(folder, listed / 20, np.full(len(listed), 10.0), np.zeros(len(listed)))
    return read_trace(folder)


@pytest.mark.parametrize("rows", [COUNT, COUNT - len(DROPPED)])
@pytest.mark.parametrize(("codec", "options"), CODECS)
def test_later_frames_keep_their_numbers_and_dropped_ones_are_not_used(
    tmp_path, codec, options, rows
):
    write_numbered(tmp_path / "camera_front.avi", KEPT, codec, options)
    trace = trace_of(tmp_path, np.arange(rows))
    check_video_whole(trace)
    assert shown(trace, [20, 30]) == [20, 30]
    usable = trace.motion.frame_numbers[trace.motion.usable].tolist()
    assert shown(trace, usable) == usable == KEPT[rows > KEPT].tolist()


def test_a_table_that_counts_only_the_kept_frames_is_known_by_its_times(tmp_path):
    write_numbered(tmp_path / "camera_front.avi", KEPT)
    trace = trace_of(tmp_path, KEPT)
    assert shown(trace, trace.motion.frame_numbers) == KEPT.tolist()


def test_empty_ticks_between_all_frames_are_no_drops(tmp_path):
    write_numbered(tmp_path / "camera_front.avi", KEPT, ticks=2)
    assert shown(trace_of(tmp_path, np.arange(COUNT)), [5, 20, 39]) == [5, 20, 39]


def test_a_table_that_is_a_row_too_long_for_such_a_video_is_refused(tmp_path):
    write_numbered(tmp_path / "camera_front.avi", range(20), ticks=2)
    with pytest.raises(TraceError, match="cut short"):
        shown(trace_of(tmp_path, np.arange(21)), [2, 20])


@pytest.mark.parametrize(
    ("name", "codec"), [("drive.avi", "mpeg4"), ("drive.avi", "libx264"), ("drive.mp4", "libx264")]
)
@pytest.mark.parametrize(
    ("listed", "numbers"),
    [
        (range(COUNT), range(COUNT)),
        (range(COUNT - 5), range(COUNT - 5)),
        (range(COUNT), None),
        (KEPT, KEPT),
        (KEPT, None),
        (KEPT[:-1], range(len(KEPT) - 1)),
        ([*KEPT, COUNT], range(len(KEPT) + 1)),
    ],
)
def test_import_pairs_each_picture_with_its_own_row(tmp_path, name, codec, listed, numbers):
    (log := tmp_path / "log").mkdir()
    write_numbered(log / name, KEPT, codec)
    rows = ["time,steering,speed", *(f"{n / 20},{n / 1e4},10" for n in listed)]
    if numbers is not None:
        rows = [f"{row},{number}" for row, number in zip(rows, ["frame", *numbers], strict=True)]
    (log / "drive.csv").write_text("\n".join(rows))
    camera = {"fov": 90.0, "camera_height": 1.5, "horizon": 0.5}
    options = ImportOptions(units="curvature", positive="left", speed_units="m/s", **camera)
    assert "dropped 3 frames" in import_log(log, tmp_path / "trace", options).notes[1]
    trace = read_trace(tmp_path / "trace")
    labels = np.round(trace.motion.curvatures * 1e4).tolist()
    assert shown(trace, trace.motion.frame_numbers) == labels == [n for n in KEPT if n in listed]
