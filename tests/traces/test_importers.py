import json
import math

import cv2
import mcap.writer
import numpy as np
import pytest
from logs import jpeg, video_frames, write_bag, write_tub, write_video
from painted import centre_line, command, paint, winding
from rosbags import rosbag1

from steerline.runtime import SteerlineError, TraceError
from steerline.runtime.errors import SettingError
from steerline.traces import read_trace
from steerline.traces.importers import ImportOptions, import_log
from steerline.traces.importers.calibration import read_calibration

COUNT = 24
TIMES, SPEEDS = 1.7e9 + np.arange(COUNT) / 20, np.full(COUNT, 10.0)
CURVATURES = np.round(0.01 * np.sin(np.arange(COUNT) / 3), 5)
CAMERA = {"fov": 90.0, "camera_height": 1.5, "horizon": 0.5}
PLAIN = {"units": "curvature", "positive": "left", "speed_units": "m/s"} | CAMERA


@pytest.fixture(scope="module")
def frames():
    line = centre_line(winding, 40)
    return [paint(line, 10, offset=index / 12 - 1) for index in range(COUNT)]


def imported(source, tmp_path, **options):
    return import_log(source, tmp_path / "trace", ImportOptions(**options)), read_trace(
        tmp_path / "trace"
    )


def assert_is_the_drive(trace, frames, kept=slice(None)):
    np.testing.assert_allclose(trace.motion.curvatures, CURVATURES[kept], atol=1e-6)
    np.testing.assert_allclose(np.diff(trace.motion.times), np.diff(TIMES[kept]), atol=1e-5)
    for index, picture in zip(
        np.arange(COUNT)[kept], video_frames(trace.folder / "camera_front.avi"), strict=True
    ):
        likeness = [cv2.PSNR(picture, frame) for frame in frames]
        assert np.argmax(likeness) == index
        assert max(likeness) > 27


@pytest.mark.parametrize(
    ("name", "motion", "encoding"),
    [
        ("one.bag", "odometry", "jpeg"),
        ("one.bag", "ackermann", "bgr8"),
        ("two", "imu", "rgb8"),
        ("two-mcap", "twist", "bayer_rggb8"),
    ],
)
def test_each_kind_of_bag_gives_the_drive(tmp_path, frames, name, motion, encoding):
    info = [150, 0, 161, 0, 152, 99, 0, 0, 1], [-0.1, 0.01, 0, 0, 0]
    bag = write_bag(
        tmp_path / name,
        TIMES,
        SPEEDS,
        CURVATURES,
        frames,
        motion=motion,
        encoding=encoding,
        info=info,
    )
    if "mcap" in name:  # on its own, and known only by its contents
        bag = next(bag.glob("*.mcap")).rename(tmp_path / "log.bin")
    _, trace = imported(bag, tmp_path, camera_height=1.5, horizon=99 / 200, wheelbase=2.5)
    assert_is_the_drive(trace, frames)
    camera = trace.camera
    assert (camera.fx, camera.fy, camera.cx, camera.pitch, camera.distortion[:2]) == (
        150,
        152,
        161,
        0,
        (-0.1, 0.01),
    )


def test_a_ros_1_bag_converted_to_mcap_gives_the_drive(tmp_path, frames):
    bag = write_bag(tmp_path / "a.bag", TIMES, SPEEDS, CURVATURES, frames)
    with rosbag1.Reader(bag) as reader, (tmp_path / "a.mcap").open("wb") as file:
        writer, channels = mcap.writer.Writer(file), {}
        writer.start("ros1")
        for each in reader.connections:
            schema = writer.register_schema(
                each.msgtype.replace("/msg", ""), "ros1msg", each.msgdef.data.encode()
            )
            channels[each.id] = writer.register_channel(each.topic, "ros1", schema)
        for each, stamp, data in reader.messages():
            writer.add_message(channels[each.id], stamp, data, stamp)
        writer.finish()
    assert_is_the_drive(imported(tmp_path / "a.mcap", tmp_path, **CAMERA)[1], frames)


def test_a_bag_that_was_cut_off_names_the_cure(tmp_path, frames):
    bag = write_bag(tmp_path / "a.bag", TIMES, SPEEDS, CURVATURES, frames)
    bag.write_bytes(bag.read_bytes()[:20000])
    with pytest.raises(TraceError, match="reindex"):
        imported(bag, tmp_path, **CAMERA)


@pytest.fixture
def album(tmp_path, frames):
    """Numbered from 990, so that their names sort wrongly as text."""
    (tmp_path / "log/img").mkdir(parents=True)
    for index, frame in enumerate(frames):
        (tmp_path / f"log/img/{990 + index}.jpg").write_bytes(jpeg(frame))
    return tmp_path / "log"


def table(
    header="time,image,steering,speed",
    image="img/{}.jpg",
    time=lambda t: f"{t:.2f}",
    steer=lambda c: f"{c:.9f}",
):
    rows = [
        [time(t), *[image.format(990 + n)] * bool(image), steer(c), "10.0"]
        for n, (t, c) in enumerate(zip(TIMES, CURVATURES, strict=True))
    ]
    return "\n".join([*[header] * bool(header), *map(",".join, rows), ""])


def comma(text):
    return text.replace(".jpg", "#").replace(".", ",").replace("#", ".jpg")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table(), {}),
        ("\ufeff" + table().replace("\n", "\r\n"), {}),
        (comma(table().replace(",", ";")), {}),
        (comma(table().replace(",", ", ")), {}),
        ("Drive of 2 May,,,\n\n" + table().replace("\n", "\n,,,\n"), {}),
        (
            table("Timestamp (ms),File Name,SteeringAngle,SPEED", time=lambda t: f"{t * 1000:.0f}"),
            {},
        ),
        (table(time=lambda t: f"2026-05-02T10:00:{t - TIMES[0]:06.3f}Z"), {}),
        (table(image="C:\\Users\\zoë\\drive\\img\\{}.jpg"), {}),
        (table("time,steering,speed", image=""), {}),
        (table("time,frame,steering,speed", image="{}"), {}),
        (table(""), {"time_column": "1", "steering_column": "3", "speed_column": "4"}),
        (
            "\n".join(
                [
                    table().split()[0],
                    *sorted(table().split()[1:], key=lambda row: row.split(",")[1]),
                ]
            ),
            {},
        ),
        (
            table(steer=lambda c: f"{-15 * math.degrees(math.atan(2.5 * c)):.9f}"),
            {
                "units": "steering-wheel-deg",
                "positive": "right",
                "wheelbase": 2.5,
                "steering_ratio": 15.0,
            },
        ),
        (table(steer=lambda c: f"{math.degrees(10 * c):.9f}"), {"units": "yaw-rate-deg"}),
        (
            "Drive,2026\n"
            + table().replace("speed\n", "speed\ns,-,1/m,m/s\n").replace(",-0", ",−0"),
            {},
        ),
        ("\n".join(["time,steering,speed", *table(image="").split()[:0:-1]]), {}),
        (
            "\n".join(
                [
                    table().split()[0],
                    *sorted(table().split()[1:], key=lambda row: row.split(",")[1]),
                ]
            ),
            {"rate": 20.0},
        ),
        (table().replace("10.0\n", "\n", 3), {}),
        (table(steer=lambda c: f"{c + 0.5:.9f}"), {"steering_centre": 0.5}),
    ],
    ids=range(19),
)
def test_a_table_as_people_save_it_gives_the_same_drive(album, tmp_path, frames, text, options):
    (album / "log.csv").write_bytes(text.encode())
    assert_is_the_drive(imported(album, tmp_path, **PLAIN | options)[1], frames)


def test_what_is_broken_is_skipped_and_counted_and_a_gap_splits_the_drive(album, tmp_path, frames):
    (album / "log.csv").write_text(table().replace(f"{CURVATURES[3]:.9f}", "oops", 1))
    for number in range(10, 15):
        (album / f"img/{990 + number}.jpg").write_bytes(jpeg(frames[0])[: 200 * (number - 10)])
    before = {path: path.read_bytes() for path in album.rglob("*.*")}
    result, trace = imported(album, tmp_path, **PLAIN)
    assert (result.skipped, result.drives) == (
        {"broken lines": 1, "missing or broken images": 5},
        2,
    )
    assert_is_the_drive(trace, frames, np.r_[:3, 4:10, 15:COUNT])
    assert before == {path: path.read_bytes() for path in album.rglob("*.*")}


@pytest.mark.parametrize("way", ["../secret/{}.jpg", "{root}/secret/{}.jpg", "link/{}.jpg"])
def test_no_path_or_link_leads_out_of_the_log(album, tmp_path, way):
    (album / "img").rename(tmp_path / "secret")
    (album / "link").symlink_to(tmp_path / "secret")
    (album / "log.csv").write_text(table(image=way.replace("{root}", str(tmp_path))))
    with pytest.raises(TraceError, match="has no images"):
        imported(album, tmp_path, **PLAIN)


def test_a_playlist_is_not_followed(tmp_path, frames):
    write_video(tmp_path / "secret.mp4", frames, 20)
    (tmp_path / "drive.mp4").write_text("ffconcat version 1.0\nfile secret.mp4\n")
    (tmp_path / "drive.csv").write_text(table("time,steering,speed", image=""))
    with pytest.raises(TraceError, match="cannot be decoded"):
        imported(tmp_path / "drive.mp4", tmp_path, **PLAIN)


def test_a_video_whose_table_has_its_own_rate_needs_its_start(tmp_path, frames):
    write_video(tmp_path / "drive.mp4", frames[4:], 20, "libx264")
    (tmp_path / "drive.csv").write_text(table("time,steering,speed", image=""))
    with pytest.raises(SettingError, match=r"--video-start.*24 rows for 20 frames"):
        imported(tmp_path / "drive.mp4", tmp_path, **PLAIN)
    _, trace = imported(tmp_path / "drive.mp4", tmp_path, **PLAIN, video_start=float(TIMES[4]))
    assert_is_the_drive(trace, frames, slice(4, None))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (comma(table()), PLAIN, "decimal points"),
        (table(""), PLAIN, "--steering-column"),
        (table("time,image,yaw,speed"), PLAIN, "--steering-column"),
        (table(), PLAIN | {"image_topic": "/front"}, "does not apply"),
        (table(steer=lambda c: f"({-c})" if c < 0 else str(c)), PLAIN, "plain number"),
        (table("time,image,steer_left,steer_right"), PLAIN, "several columns"),
        (table(time=lambda t: "02/05/2026 10:00"), PLAIN, "--rate"),
        (table(steer=lambda c: f"{c * 900}"), PLAIN, "--units"),
    ],
    ids=range(8),
)
def test_an_ambiguous_table_names_the_cause(album, tmp_path, text, options, message):
    (album / "log.csv").write_text(text)
    with pytest.raises(SteerlineError, match=message):
        imported(album, tmp_path, **options)
    assert not (tmp_path / "trace").exists()


def test_the_command_asks_for_everything_at_once_and_shows_the_result(album, tmp_path):
    (album / "log.csv").write_text(table())
    asked = command("steerline", "traces", "import", album, "--out", tmp_path / "trace")
    flags = {line.split()[0] for line in asked.stderr.splitlines()[1:]}
    assert flags == {f"--{name.replace('_', '-')}" for name in PLAIN}
    given = [
        part for name, value in PLAIN.items() for part in (f"--{name.replace('_', '-')}", value)
    ]
    done = command(
        "steerline", "traces", "import", album, "--out", tmp_path / "trace", *given, "--json"
    )
    shown = command("steerline", "traces", "show", "trace", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["frames"] == json.loads(shown.stdout)["frames"] == COUNT
    assert cv2.imread(str(tmp_path / "sheets/trace.png")).shape[1] == 1200


def test_a_tub_uses_the_autopilots_steering_and_leaves_out_reversing(tmp_path, frames):
    tub = write_tub(tmp_path / "tub", [(TIMES - TIMES[0], 100 * CURVATURES, frames)])
    records = [json.loads(line) for line in (tub / "catalog_0.catalog").read_text().splitlines()]
    records[2] |= {
        "user/mode": "local_angle",
        "pilot/angle": records[2]["user/angle"],
        "user/angle": 0,
    }
    for record in records[14:]:
        record["user/throttle"] = -0.3
    (tub / "catalog_0.catalog").write_text("\n".join(map(json.dumps, records)))
    result, trace = imported(tub, tmp_path)
    assert trace.motion.usable.tolist() == [True] * 19 + [False] * 5
    np.testing.assert_allclose(trace.motion.curvatures[:19], 100 * CURVATURES[:19], atol=1e-5)
    assert result.assumed["--speed"] == 1


def test_ros_and_opencv_calibration_files_say_the_same(tmp_path):
    matrix, terms = (
        np.array([[300.0, 0, 320], [0, 301, 240], [0, 0, 1]]),
        np.array([[-0.2, 0.05, 0, 0, 0]]),
    )
    (tmp_path / "ros.yaml").write_text(
        "image_width: 640\nimage_height: 480\ncamera_name: front\ncamera_matrix:\n  rows: 3\n  cols: 3\n"
        "  data: [300., 0, 320,\n         0, 301, 240, 0, 0, 1]\ndistortion_model: plumb_bob\n"
        "distortion_coefficients:\n  rows: 1\n  cols: 5\n  data: [-0.2, 0.05, 0, 0, 0]\n"
    )
    for name in ("cv.yml", "cv.xml", "cv.json"):
        storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
        for key, value in {
            "image_width": 640,
            "image_height": 480,
            "camera_matrix": matrix,
            "distortion_coefficients": terms,
        }.items():
            storage.write(key, value)
        storage.release()
    (found,) = set(map(read_calibration, tmp_path.iterdir()))
    assert found == (640, 480, 300, 301, 320, 240, (-0.2, 0.05, 0, 0, 0))
    assert found.at_size(320, 240)[2:6] == (150, 150.5, 159.75, 119.75)
    with pytest.raises(SettingError, match="another shape"):
        found.at_size(640, 360)


def test_a_clock_that_starts_again_splits_the_drive(album, tmp_path):
    (album / "log.csv").write_text(table(time=lambda t: f"{round((t - TIMES[0]) * 20) % 12 / 20}"))
    result, trace = imported(album, tmp_path, **PLAIN)
    assert result.drives == 2
    np.testing.assert_allclose(trace.motion.curvatures, CURVATURES, atol=1e-6)


def test_frames_counted_from_0_meet_images_counted_from_1(album, tmp_path, frames):
    (album / "log.csv").write_text(table("time,frame,steering,speed", image="{}"))
    for number in range(990, 990 + COUNT):
        (album / f"img/{number}.jpg").rename(album / f"img/cam2_{number + 1:05}.jpg")
    assert_is_the_drive(imported(album, tmp_path, **PLAIN)[1], frames)


def test_a_phones_video_is_turned_upright(tmp_path, frames):
    write_video(tmp_path / "drive.mp4", [frame[::-1, ::-1].copy() for frame in frames], 20)
    data = bytearray((tmp_path / "drive.mp4").read_bytes())
    matrix = data.index(b"tkhd") + 44  # the track header's, set to half a turn
    data[matrix : matrix + 4] = data[matrix + 16 : matrix + 20] = b"\xff\xff\0\0"
    (tmp_path / "drive.mp4").write_bytes(data)
    (tmp_path / "drive.csv").write_text(table("time,steering,speed", image=""))
    assert_is_the_drive(imported(tmp_path / "drive.mp4", tmp_path, **PLAIN)[1], frames)


@pytest.mark.parametrize(
    "slip", [{"positive": "Right"}, {"speed_units": "kph"}, {"units": "deg"}, {"time_units": "sec"}]
)
def test_a_misspelt_choice_from_python_is_refused_and_not_taken_for_another(slip):
    with pytest.raises(
        SettingError, match=f"--{next(iter(slip)).replace('_', '-')} must be one of"
    ):
        ImportOptions(**slip)


def test_the_table_and_the_calibration_may_be_named_as_text(album, tmp_path):
    (album / "log.csv").write_text(table())
    first = imported(album, tmp_path, **PLAIN)[1]
    options = {name: value for name, value in PLAIN.items() if name not in CAMERA}
    named = {"csv": f"{album}/log.csv", "calibration": f"{first.folder}/params.xml"}
    import_log(album, tmp_path / "again", ImportOptions(**options, **named))
    assert read_trace(tmp_path / "again").camera.fx == pytest.approx(first.camera.fx)
