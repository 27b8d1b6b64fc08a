import datetime
import errno
import time

import cv2
import msgspec
import numpy as np
import pytest
from inside import changed
from mcap.reader import make_reader
from painted import road_frame, until

from steerline.client.vehicle import recording
from steerline.client.vehicle.recording import Recorder, read_recording
from steerline.client.vehicle.replay import plot_replay, replay
from steerline.runtime import Pilot, preprocess
from steerline.runtime.command import FrameInfo
from steerline.runtime.errors import RecordingError

NOISE = np.random.default_rng(0).integers(0, 256, (40, 48, 160, 3), np.uint8)


def record(recorder, pilot, views, first=0):
    for number, view in enumerate(views, first):
        info = FrameInfo("car", number, number / 30, 0.01)
        recorder.add(
            pilot.deployment, view, info, pilot.answer(view[None], [info], realtime=False)[0]
        )


@pytest.fixture
def flight(pilot, tmp_path):
    with Recorder(tmp_path) as recorder:
        record(recorder, pilot, NOISE)
    return next(tmp_path.glob("*.mcap"))


def test_views_come_back_exactly_and_mcaps_own_reader_opens_the_file(flight):
    np.testing.assert_array_equal([frame.view for frame in read_recording(flight)], NOISE)
    with flight.open("rb") as file:
        messages = list(make_reader(file, validate_crcs=True).iter_messages("/view"))
    assert (len(messages), messages[0][0].name) == (40, "foxglove.CompressedImage")


def test_the_oldest_frames_go_and_other_files_stay(pilot, tmp_path):
    (tmp_path / "flight-mine.mcap").write_text("mine")
    for run in range(5):  # 4.6 MB in all
        with Recorder(tmp_path, 2) as recorder:
            record(recorder, pilot, NOISE, 40 * run)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2e6
    numbers = [frame.info.frame_id for frame in read_recording(tmp_path)]
    assert 0 < numbers[0] < 160
    assert numbers == list(range(numbers[0], 200))
    assert (tmp_path / "flight-mine.mcap").read_text() == "mine"


def test_a_full_disk_loses_frames_and_not_the_steering(pilot, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with Recorder(tmp_path) as recorder:
        with monkeypatch.context() as patch:
            patch.setattr(recording._Part, "write", full)
            record(recorder, pilot, NOISE[:5])
            until(lambda: recorder.dropped == 5)
            assert not list(tmp_path.iterdir())
        record(recorder, pilot, NOISE[5:8], 5)
    assert [frame.info.frame_id for frame in read_recording(tmp_path)] == [5, 6, 7]


@pytest.mark.parametrize("share", [0.5, 0.77, 0.9999])
def test_a_file_cut_short_gives_what_it_holds(flight, share):
    flight.write_bytes(flight.read_bytes()[: int(share * flight.stat().st_size)])
    views = [frame.view for frame in read_recording(flight)]
    assert len(views) >= 40 * share - 9
    np.testing.assert_array_equal(views, NOISE[: len(views)])


def test_a_damaged_foreign_or_newer_file_is_refused(flight, pilot, tmp_path, monkeypatch):
    data = flight.read_bytes()
    flight.write_bytes(data[:90000] + bytes(10) + data[90010:])
    with pytest.raises(RecordingError, match="damaged"):
        list(read_recording(flight))
    flight.write_text("time,steering\n")
    with pytest.raises(RecordingError, match="not an MCAP"):
        list(read_recording(flight))
    with monkeypatch.context() as patch:
        patch.setattr(recording, "RECORDING_FORMAT", 2)
        with Recorder(tmp_path / "newer") as recorder:
            record(recorder, pilot, NOISE[:1])
    with pytest.raises(RecordingError, match="Upgrade"):
        list(read_recording(tmp_path / "newer"))


def test_replay_finds_the_frames_on_which_two_bundles_differ(pilot, tmp_path):
    manifest = pilot.deployment.manifest
    offsets = [1.0 if 20 <= number < 25 else 0.0 for number in range(40)]
    views = [
        preprocess(road_frame(1 + n / 20, o), manifest.camera, "rgb") for n, o in enumerate(offsets)
    ]
    with Recorder(tmp_path) as recorder:
        record(recorder, pilot, views)

    def other(**changes):
        return changed(pilot, **changes)

    assert replay(tmp_path, other()).result.largest_difference == 0
    replayed = replay(
        tmp_path, other(limits=msgspec.structs.replace(manifest.limits, max_curvature=0.006))
    )
    (span,) = replayed.result.disagreements
    assert (span.frames, span.replayed.curvature) == (5, -0.006)
    assert 20 <= span.recorded.frame_id < 25
    plot_replay(replayed, tmp_path / "plot.png")
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 10
    with pytest.raises(RecordingError, match="pitch"):
        replay(tmp_path, other(camera=msgspec.structs.replace(manifest.camera, pitch=0.1)))


def test_frames_that_reached_no_model_are_no_disagreement(pilot, bundle, pinned, tmp_path):
    with Recorder(tmp_path) as recorder:
        for number, view in enumerate(NOISE[:12]):
            info = FrameInfo("car", number, number / 30, 0.0, 20.0)
            if 4 <= number < 7:
                command = pilot.streams.get("car").miss("a newer frame came", info)
            else:
                (command,) = pilot.answer(view[None], [info], realtime=False)
            recorder.add(pilot.deployment, None if number == 6 else view, info, command)
    result = replay(
        tmp_path, Pilot.load(bundle.folder, channels="rgb", **pinned), tolerance=0
    ).result
    assert (result.frames, result.unanswered, result.disagreeing) == (9, 3, 0)


def test_a_recorder_that_gets_no_frame_touches_nothing(tmp_path):
    earlier = tmp_path / "flight-20260101T000000.000000Z.mcap"
    earlier.write_bytes(bytes(3_000_000))
    with Recorder(tmp_path, 2):
        pass
    assert list(tmp_path.iterdir()) == [earlier]


def test_the_newest_drive_stays_when_the_wall_clock_steps_back(pilot, tmp_path, monkeypatch):
    years = iter(range(2027, 0, -1))

    class Backwards(datetime.datetime):
        @classmethod
        def now(cls, zone):
            return cls(next(years), 1, 1, tzinfo=zone)

    monkeypatch.setattr(recording.datetime, "datetime", Backwards)
    for run in range(5):
        with Recorder(tmp_path, 2) as recorder:
            record(recorder, pilot, NOISE[:20], 40 * run)
            monkeypatch.setattr(time, "time_ns", lambda run=run: 10**9 * (100 - run))
            record(recorder, pilot, NOISE[20:], 40 * run + 20)
    frames = list(read_recording(tmp_path))
    numbers = [frame.info.frame_id for frame in frames]
    assert numbers == list(range(numbers[0], 200))
    assert 0 < numbers[0] < 160
    assert np.all(np.diff([frame.time for frame in frames[-40:]]) > 0)
