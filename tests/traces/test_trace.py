import math
import re
import shutil

import numpy as np
import pytest
from painted import SHARED_DATA, SPEED, needs_real_data, winding, write_trace

from steerline.runtime import Region, TraceError, Vehicle
from steerline.traces import find_traces, frame_caches, read_trace
from steerline.traces.params import read_params
from steerline.traces.trace import REQUIRED_FILES, read_motion


def cache_of(trace, *progress):
    return frame_caches([trace], *progress)[0]


def edit(path, change):
    path.write_text(change(path.read_text()), newline="")


def edit_lines(path, change):
    edit(path, lambda text: "\n".join(change(text.splitlines())))


def test_curvature_is_yaw_rate_over_speed(short_trace):
    trace = read_trace(short_trace)
    distances = (trace.motion.times - trace.motion.times[0]) * SPEED
    np.testing.assert_allclose(trace.motion.curvatures, winding(distances), atol=1e-8)
    assert trace.vehicle == Vehicle(2.5, 15)
    assert trace.camera.region_of_interest == Region(104, 50, 170, 270)


@needs_real_data
def test_devens_has_its_documented_motion_and_rig():
    motion = read_motion(SHARED_DATA / "devens")
    assert (motion.usable.sum(), motion.usable.argmax()) == (1019, 181)
    assert motion.speeds[600] == pytest.approx(11.31, abs=0.005)
    assert motion.curvatures[600] == pytest.approx(-0.00295, abs=5e-6)
    camera, vehicle = read_params(SHARED_DATA / "devens" / "params.xml")
    assert (camera.width, camera.height, vehicle.wheelbase) == (960, 600, 2.912)
    assert camera.pitch == pytest.approx(math.radians(5), abs=1e-5)
    with pytest.raises(TraceError, match=r"camera_front\.avi is missing"):
        read_trace(SHARED_DATA / "devens")


@needs_real_data
def test_udacity_has_its_documented_frames():
    found = {trace.folder.name: trace for trace in find_traces([SHARED_DATA / "udacity"])}
    assert {name: t.motion.usable.sum() for name, t in found.items()} == {
        "a": 2900,
        "b": 1114,
        "c": 800,
    }
    assert len(cache_of(found["c"]).images) == 800


def reversed_columns(text):
    return "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines())


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "Drive of 3 May\n\n" + text.replace("\n", "\n,,\n", 5),
        lambda text: text.split("\n", 1)[1],
        lambda text: text.upper().replace(",", ", "),
        reversed_columns,
    ],
    ids=["windows", "decimal commas", "tabs", "title", "no header", "capitals", "reordered"],
)
def test_resaved_tables_give_the_same_trace(short_trace, trace_copy, resave):
    for path in trace_copy.glob("*.csv"):
        edit(path, resave)
    assert read_trace(trace_copy).fingerprint == read_trace(short_trace).fingerprint


@pytest.mark.parametrize("name", REQUIRED_FILES)
def test_a_missing_file_is_named(trace_copy, name):
    (trace_copy / name).unlink()
    with pytest.raises(TraceError, match=f"{name} is missing"):
        find_traces([trace_copy.parent])


@pytest.mark.parametrize("name", ["camera_front.csv", "speed.csv", "imu.csv"])
def test_unsorted_times_are_refused_with_their_line(trace_copy, name):
    edit_lines(trace_copy / name, lambda lines: [*lines[:9], lines[10], lines[9], *lines[11:]])
    with pytest.raises(TraceError, match=rf"{name}, line 11: time runs backwards.*Sort"):
        read_trace(trace_copy)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("speed.csv", "1000.2,10", "1000.2,fast", "line 5: speed is 'fast'"),
        ("speed.csv", "1000.2,10", "1000,2,10", "3 columns"),
        ("speed.csv", ",10\n", ",1\n", "never exceeds"),
        ("speed.csv", "\n10", "\n20", "covers none"),
        ("params.xml", 'Name="fx"', 'Name="f"', "no property 'fx'"),
        ("params.xml", "170, 270", "170, 999", "region of interest"),
        ("params.xml", "0, 1.5, 0", "0, 0, 1.5", "mount_height"),
        ("params.xml", "</VISTA>", "", "not valid XML"),
    ],
)
def test_a_bad_value_is_named(trace_copy, name, old, new, message):
    edit(trace_copy / name, lambda text: text.replace(old, new))
    with pytest.raises(TraceError, match=message):
        read_trace(trace_copy)


def test_gaps_and_slow_frames_split_a_drive(trace_copy):
    edit_lines(trace_copy / "camera_front.csv", lambda lines: lines[:51] + lines[56:])
    edit_lines(
        trace_copy / "speed.csv",
        lambda lines: [x[:-2] + "2" if 151 <= n < 161 else x for n, x in enumerate(lines)],
    )
    motion = read_trace(trace_copy).motion
    ends = [tuple(motion.frame_numbers[segment[[0, -1]]]) for segment in motion.segments()]
    assert ends == [(0, 49), (55, 149), (160, 299)]


def test_frames_in_a_sensor_dropout_are_not_used(trace_copy, caplog):
    edit_lines(trace_copy / "imu.csv", lambda lines: lines[:101] + lines[151:])
    usable = read_trace(trace_copy).motion.usable
    assert not usable[100:150].any()
    assert usable[:100].all()
    assert "imu.csv does not cover" in caplog.text


def test_only_frames_labelled_stable_are_used(trace_copy):
    times = read_trace(trace_copy).motion.times
    rows = [
        f"{time},day,dry,local,{'stable' if number < 40 else 'lane_change'},forward,none"
        for number, time in enumerate(times)
    ]
    (trace_copy / "video_labels.csv").write_text("\n".join(rows))
    assert np.flatnonzero(read_trace(trace_copy).motion.usable).tolist() == list(range(40))


def test_a_copy_of_a_trace_counts_once(short_trace, trace_copy):
    assert len(find_traces([short_trace, trace_copy])) == 1


@pytest.mark.parametrize(
    ("kept", "message"), [(0.5, "cut short"), (0.999, None), (0, "cannot be decoded")]
)
def test_a_truncated_video_leaves_no_cache(trace_copy, tmp_path, monkeypatch, kept, message):
    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path / "cache"))
    video = trace_copy / "camera_front.avi"
    video.write_bytes(video.read_bytes()[: int(video.stat().st_size * kept)])
    if message is None:  # only the index is lost
        assert len(cache_of(read_trace(trace_copy)).images) == 300
        return
    with pytest.raises(TraceError, match=rf"camera_front\.avi.*{message}"):
        cache_of(read_trace(trace_copy))
    assert not list(tmp_path.glob("cache/frames/*"))


def test_a_video_is_decoded_once_and_again_if_it_changes(trace_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("STEERLINE_CACHE", str(tmp_path / "cache"))
    decoded = []
    first = cache_of(read_trace(trace_copy), lambda *report: decoded.append(report))
    cache_of(read_trace(trace_copy), lambda *report: decoded.append(report))
    assert decoded.count(("Decoding frames", 300, 300)) == 1
    flat = write_trace(tmp_path / "flat", 200, flat=True)
    shutil.copy(flat / "camera_front.avi", trace_copy)
    assert cache_of(read_trace(trace_copy)).images[0, :, :, 0].std() == 0 < first.images[0].std()


def test_damage_inside_a_video_is_refused_even_if_its_end_is_not_needed(trace_copy):
    edit_lines(trace_copy / "camera_front.csv", lambda lines: lines[:200])
    video = trace_copy / "camera_front.avi"
    data = video.read_bytes()
    chunks = [match.start() for match in re.finditer(b"00dc", data)]
    video.write_bytes(data[: chunks[50]] + bytes(chunks[60] - chunks[50]) + data[chunks[60] :])
    with pytest.raises(TraceError, match="damaged"):
        cache_of(read_trace(trace_copy))


def test_a_header_with_other_names_or_units_is_never_read_by_place(short_trace, trace_copy):
    edit_lines(trace_copy / "speed.csv", lambda lines: ["Time (s),Speed (m/s)", *lines[1:]])
    assert read_trace(trace_copy).fingerprint == read_trace(short_trace).fingerprint
    edit(trace_copy / "speed.csv", lambda text: text.replace("m/s", "km/h"))
    with pytest.raises(TraceError, match="line 1: this header"):
        read_trace(trace_copy)


def test_a_yaw_rate_in_degrees_is_refused(trace_copy):
    imu = np.loadtxt(trace_copy / "imu.csv", delimiter=",", skiprows=1)
    imu[:, 6] = np.degrees(imu[:, 6])
    np.savetxt(trace_copy / "imu.csv", imu, delimiter=",")
    with pytest.raises(TraceError, match="rad/s"):
        read_trace(trace_copy)
