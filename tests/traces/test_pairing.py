"""Frames meet their own rows, or the reader asks. Frame n is a grey of 6n, and steers by n/100."""

import json

import av
import cv2
import numpy as np
import pytest
from logs import write_tub, write_video

from steerline.runtime import SteerlineError
from steerline.traces.importers import ImportOptions
from steerline.traces.importers.convert import read_log

COUNT, EPOCH = 40, 1_700_000_000
ALL = range(COUNT)
GREYS = [np.full((32, 32, 3), 6 * n, np.uint8) for n in ALL]
JITTERED = [EPOCH + round(n / 20 + 0.001 * (n % 3), 4) for n in ALL]


def album(folder, name, numbers=ALL):
    for n in numbers:
        (folder / name(n)).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(folder / name(n)), GREYS[n])


def table(folder, header, rows):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    (folder / "log.csv").write_text("\n".join(lines))


def read(source, **options):
    """Which frames came, and when."""
    log = read_log(source, ImportOptions(**options))
    frames = [(round(each.mean() / 6), time) for time, each in log.frames if each is not None]
    assert not log.lacking
    return log, *map(np.array, zip(*frames, strict=True))


def assert_paired(source, expected=ALL, **options):
    log, numbers, times = read(source, **options)
    assert numbers.tolist() == list(expected)
    np.testing.assert_allclose(100 * log.steering.at(times), numbers, atol=0.1)
    np.testing.assert_allclose(times - times[0], (numbers - numbers[0]) / 20, atol=0.003)


def asked(source, **options):
    return [line.split()[0] for line in read_log(source, ImportOptions(**options)).lacking]


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        (lambda n: f"clip_{n:03}_{90 + 7 * n % 11}.png", lambda n: n),
        (lambda n: f"{200 - 3 * n}_cam2_{n}.png", lambda n: n),
        (lambda n: f"{n}.png", lambda n: 5000 + n),
        (lambda n: f"{77 + n}.png", lambda n: f"{n}.0"),
        (lambda n: f"{980 + n}.png", lambda n: f'"{980 + n:,}"'),
        (lambda n: f"shot_{n}.png", lambda n: f"shot_{n}"),
    ],
    ids=["angle last", "angle first", "from 5000", "floats", "thousands", "no suffix"],
)
def test_a_frame_column_finds_the_number_in_the_names_that_counts(tmp_path, name, frame):
    album(tmp_path, name)
    table(tmp_path, "frame,steering", [(frame(n), n / 100) for n in ALL])
    assert_paired(tmp_path, rate=20)


def test_numbers_that_only_overlap_are_asked_about(tmp_path):
    album(tmp_path, lambda n: f"{n}.png")
    table(tmp_path, "frame,steering", [(10 + n, n / 100) for n in range(35)])
    assert asked(tmp_path) == ["--first-frame", "--rate"]
    assert_paired(tmp_path, range(35), rate=20, first_frame=10)


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"{JITTERED[n]}.png",
        lambda n: f"{n / 20}.png",
        lambda n: f"{17 * n % 41}_{round(1000 * JITTERED[n])}.png",
        lambda n: f"2026-05-02_10.00.{n // 20:02}.{50 * (n % 20)}.png",
        lambda n: f"{n // 10}_{n % 10}.png",
    ],
    ids=["since 1970", "fractions", "angle first", "dates", "two counters"],
)
def test_one_row_for_each_image_follows_the_order_of_their_names(tmp_path, name):
    album(tmp_path, name)
    table(tmp_path, "time,steering", [(JITTERED[n], n / 100) for n in ALL])
    assert_paired(tmp_path)


def test_names_that_show_no_order_are_refused(tmp_path):
    album(tmp_path, lambda n: f"{n * 2654435761 % 2**32:x}.png")
    table(tmp_path, "time,steering", [(n / 20, n / 100) for n in ALL])
    with pytest.raises(SteerlineError, match="do not show their order"):
        read(tmp_path)


@pytest.mark.parametrize("rows", [COUNT, 150])
def test_images_named_by_time_meet_a_table_of_another_rate(tmp_path, rows):
    album(tmp_path, lambda n: f"{EPOCH * 10**9 + n * 50_000_000}.png")
    table(tmp_path, "time,steering", [(EPOCH + t, t / 5) for t in np.linspace(-1, 2, rows)])
    assert_paired(tmp_path)


@pytest.mark.parametrize("in_turn", [True, False])
@pytest.mark.parametrize("path", ["{side}/{n}.png", "{side}_{n}.png"])
def test_of_three_cameras_the_centre_one_is_read(tmp_path, path, in_turn):
    album(tmp_path, lambda n: path.format(side="center", n=n))
    rows = [
        (n / 20 + 0.016 * place, path.format(side=side, n=n), n / 100)
        for place, side in enumerate(("left", "center", "right"))
        for n in ALL
    ]
    table(tmp_path, "time,file,steering", sorted(rows) if in_turn else rows)
    assert_paired(tmp_path)
    assert read_log(tmp_path, ImportOptions()).frame_count == COUNT


def test_cameras_with_no_telling_name_are_asked_about(tmp_path):
    album(tmp_path, lambda n: f"cam1_{n}.png")
    rows = [(n / 20, f"cam{own}_{n}.png", n / 100) for n in ALL for own in (0, 1)]
    table(tmp_path, "time,file,steering", rows)
    assert asked(tmp_path) == ["--camera-name"]
    assert_paired(tmp_path, camera_name="cam1")


def test_images_sorted_into_classes_are_one_camera(tmp_path):
    def name(n):
        return f"{('left', 'center', 'right')[n // 5 % 3]}/{n}.png"

    album(tmp_path, name)
    table(tmp_path, "time,file,steering", [(n / 20, name(n), n / 100) for n in ALL])
    assert_paired(tmp_path)


@pytest.fixture
def video(tmp_path):
    """Its own rate is only nominal."""
    write_video(tmp_path / "drive.mp4", GREYS, 30)
    return tmp_path / "drive.mp4"


@pytest.mark.parametrize(
    ("header", "time"),
    [
        ("ts_micro", lambda n: 1000 * EPOCH + 50 * n),
        ("millis", lambda n: 50 * n),
        ("SYSTIME", lambda n: n / 20),
        ("when", lambda n: EPOCH + n / 20),
        ("stamp.sec,stamp.nanosec", lambda n: f"{EPOCH + n // 20},{n % 20 * 50_000_000}"),
        ("date,time", lambda n: f"2026-05-02,10:00:{n / 20:06.3f}"),
        ("time", lambda n: f'"{900 + 50 * n:,}"'),
    ],
    ids=range(7),
)
def test_a_time_column_of_any_usual_name_is_used(video, header, time):
    table(video.parent, f"{header},frame,steering", [(time(n), 731 + n, n / 100) for n in ALL])
    assert_paired(video)


def test_a_column_that_may_be_a_clock_is_asked_about(video):
    table(video.parent, "ticks,steering", [(50 * n, n / 100) for n in ALL])
    assert asked(video) == ["--time-column"]


def test_a_table_that_is_longer_than_its_video_is_asked_about(video):
    rows = [(n / 20, n + 15, n / 100) for n in range(-15, 60)]
    table(video.parent, "time,frame,steering", rows)
    assert asked(video) == ["--first-frame"]
    assert_paired(video, first_frame=15)


@pytest.fixture
def cut_video(tmp_path):
    """Cut at frame 5 without re-encoding, so that an edit list hides the five before."""
    write_video(tmp_path / ".whole.mp4", GREYS, 20, "libx264")
    with av.open(tmp_path / ".whole.mp4") as whole, av.open(tmp_path / "cut.mp4", "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in whole.demux():
            if packet.size:
                shift = round(0.25 / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                cut.mux(packet)
    return tmp_path / "cut.mp4"


@pytest.mark.parametrize(
    ("rows", "options"), [(ALL, {}), (range(5, COUNT), {}), (range(-9, 60), {"video_start": 0.25})]
)
def test_a_video_cut_without_encoding_starts_where_a_player_starts(cut_video, rows, options):
    table(cut_video.parent, "time,steering", [(n / 20, n / 100) for n in rows])
    assert_paired(cut_video, range(5, COUNT), **options)


def test_a_bare_stream_takes_its_rate_from_the_user_and_the_table_keeps_its_own(tmp_path):
    write_video(tmp_path / "drive.h264", GREYS, 30, "libx264")
    table(tmp_path, "time,steering", [(10 * n, n / 500) for n in range(250)])
    assert asked(tmp_path) == ["--video-start", "--rate"]
    assert_paired(tmp_path, rate=20, video_start=0)


def test_a_video_alone_has_its_own_times_and_no_steering(video):
    video.with_name("notes.txt").write_text("Monday, 2 laps, 15 degrees\n" * 9)
    for other in ("other.mp4", "other.csv"):
        video.with_name(other).touch()
    log, numbers, times = read(video)
    assert (log.steering, numbers.tolist()) == (None, list(ALL))
    np.testing.assert_allclose(times, numbers / 30)


def test_images_alone_need_a_rate_and_keep_their_gaps(tmp_path):
    album(tmp_path, lambda n: f"{n}.png", [*range(12), *range(20, 30)])
    assert asked(tmp_path) == ["--rate"]
    _, numbers, times = read(tmp_path, rate=10)
    np.testing.assert_allclose(times, numbers / 10)


@pytest.mark.parametrize("gap", ["\n", "\n \n"])
def test_a_tubs_manifest_says_which_catalogs_count(tmp_path, gap):
    tub = write_tub(tmp_path / "tub", [(np.arange(COUNT) / 20, np.zeros(COUNT), GREYS)])
    lines = (tub / "catalog_0.catalog").read_text().splitlines()
    for number in (0, 1):
        (tub / f"catalog_{number}.catalog").write_text("\n".join(lines[20 * number :][:20]))
    listed = json.dumps({"paths": ["catalog_0.catalog"], "deleted_indexes": [0]})
    (tub / "manifest.json").write_text(gap.join(["[]", "[]", "{}", "{}", listed]))
    assert read(tub)[1].tolist() == list(range(1, 20))
