import itertools
import shutil

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from painted import PARAMS, SHARED_DATA, needs_real_data

from steerline.runtime import SteerlineError, TraceError, Vehicle
from steerline.runtime.poses import Pose
from steerline.sim_bridge import Placement, Road, ViewSynthesis
from steerline.sim_bridge.simulators.exact import ExactViews
from steerline.traces import read_trace
from steerline.traces.params import read_params, write_params
from steerline.traces.roads import layout
from steerline.traces.roads.conditions import CONDITIONS
from steerline.traces.roads.driver import drive_road
from steerline.traces.roads.generate import DEFAULT_CAMERA, generate, plan_drives
from steerline.traces.roads.plan import ROADS, DrivePlan, read_plan
from steerline.traces.roads.world import World
from steerline.traces.video import read_frames


def one_drive(out, condition="summer", params=None, **options):
    return generate(plan_drives(condition, 1, **({"length": 30.0} | options)), out, params=params)[
        0
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def blurred_difference(one, other):
    return np.abs(cv2.blur(one, (3, 3))[16:].astype(float) - cv2.blur(other, (3, 3))[16:]).mean()


@pytest.fixture(scope="module")
def summer(tmp_path_factory):
    return one_drive(tmp_path_factory.mktemp("roads"), length=150.0)


def test_the_same_seed_gives_the_same_bytes_alone_or_among_others(tmp_path):
    alone = contents(one_drive(tmp_path / "alone", "night"))
    among = generate(plan_drives("night", 3, length=30.0), tmp_path / "among")
    assert contents(among[0]) == alone
    for other in (among[1], one_drive(tmp_path / "seeded", "night", seed=1)):
        assert contents(other)["imu.csv"] != alone["imu.csv"]


def test_a_drive_that_is_there_is_kept_and_never_overwritten(tmp_path):
    video = one_drive(tmp_path) / "camera_front.avi"
    written = video.stat().st_mtime_ns
    one_drive(tmp_path)
    with pytest.raises(TraceError, match="left alone"):
        one_drive(tmp_path, length=40.0)
    write_params(tmp_path / "truck.xml", DEFAULT_CAMERA, Vehicle(wheelbase=4))
    with pytest.raises(TraceError, match="left alone"):
        one_drive(tmp_path, params=tmp_path / "truck.xml")
    assert video.stat().st_mtime_ns == written


def test_an_interrupted_drive_leaves_nothing(tmp_path):
    def interrupt(task, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(plan_drives("fall", 3, length=30.0), tmp_path, progress=interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"condition": "autumn"}, "summer, winter, fall"),
        ({"length": 1e6}, "more drives"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_plan_is_refused(tmp_path, options, message):
    with pytest.raises(SteerlineError, match=message):
        one_drive(tmp_path, **options)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_every_road_is_drivable_and_its_driver_is_imperfect_but_on_it(seed):
    random = np.random.default_rng(seed)
    road = layout.plan_road(random, 1000)
    assert 0.005 < np.abs(road.curvature).max() <= 0.02 + 1e-9
    assert np.all(np.diff(road.x) > 0)
    journey = drive_road(random, road, DrivePlan(condition="summer", length=800, frame_rate=10))
    assert np.abs(journey.yaw_rates / journey.speeds).max() < 0.028  # 3 m/s² at 10 m/s is 0.03
    off_centre = np.hypot(journey.x[:, None] - road.x, journey.y[:, None] - road.y).min(axis=1)
    assert 0.07 < off_centre.max() < 0.8


@pytest.mark.parametrize("seed", range(5))
def test_a_fast_road_can_be_taken_at_30_metres_a_second(seed):
    (plan,) = plan_drives("summer", 1, length=1500, road="fast")
    random = np.random.default_rng(seed)
    road = layout.plan_road(random, 1700, ROADS[plan.road].stretch)
    assert 0.3 < np.abs(road.curvature).max() * 30**2 <= 2.001
    assert 27 < drive_road(random, road, plan).speeds.mean() < 33
    assert plan.name == "summer-fast-0-000"


def test_the_recorded_motion_retraces_the_true_path(summer):
    road, journey = Road([read_trace(summer)]), World(read_plan(summer), DEFAULT_CAMERA).journey
    true = Pose(journey.x, journey.y, journey.heading)
    true = true.seen_from(true.take(np.array([0])))
    assert np.hypot(road.poses.x - true.x, road.poses.y - true.y).max() < 0.15


def test_conditions_differ_in_content_and_vary_within_themselves():
    def picture(plan):
        world = World(plan, DEFAULT_CAMERA)
        return world.render(
            world.journey.x[0], world.journey.y[0], world.journey.heading[0]
        ).astype(float)

    days = {name: list(map(picture, plan_drives(name, 3, length=10.0))) for name in CONDITIONS}
    verge = {
        name: np.mean([day[150:175, -60:] for day in pictures], axis=(0, 1, 2))
        for name, pictures in days.items()
    }
    assert verge["summer"][1] > 1.3 * verge["summer"][2]  # grass
    assert verge["winter"].min() > 150  # snow
    assert verge["fall"][0] > 1.1 * verge["fall"][1]  # leaves
    for night in days["night"]:
        assert night[165:190, 220:260].mean() > 3 * night[150:175, -60:].mean()  # headlights
        assert np.diff(night[:20, :, 2], axis=1).std() > 3  # noise
    for pictures in days.values():
        assert all(
            np.abs(one - other).mean() > 4 for one, other in itertools.combinations(pictures, 2)
        )


@pytest.fixture(params=["default", "tilted", pytest.param("devens", marks=needs_real_data)])
def params(request, tmp_path):
    if request.param != "tilted":
        return SHARED_DATA / "devens/params.xml" if request.param == "devens" else None
    text = PARAMS.format(roi="95, 60, 155, 260", z=-0.04, w=0.998).replace(
        '"0, 0, -', '"0.02, 0.02, -'
    )
    (tmp_path / "params.xml").write_text(text.replace('"320"', '"321"'))
    return tmp_path / "params.xml"


def test_exact_views_agree_with_warped_ones_on_the_road_through_any_camera(tmp_path, params):
    trace = read_trace(one_drive(tmp_path / "out", params=params, length=15.0, frame_rate=10.0))
    assert trace.camera == (read_params(params)[0] if params else DEFAULT_CAMERA)
    road = Road([trace])
    poses = Placement(np.full(3, 7.3), np.array([0.0, 0.7, 0.0]), np.array([0.0, 0.0, -0.1]))
    exact, warped = ExactViews(road).views(poses), ViewSynthesis(road).views(poses)
    for moved in (1, 2):
        error = blurred_difference(exact[moved], warped[moved])
        assert error < min(4, blurred_difference(exact[moved], warped[0]) / 2)


def test_exact_views_are_refused_where_they_would_be_of_another_road(summer, short_trace, tmp_path):
    with pytest.raises(TraceError, match="only a generated road"):
        ExactViews(Road([read_trace(short_trace)]))
    plan = shutil.copytree(summer, tmp_path / "edited") / "generated.json"
    plan.write_text(plan.read_text().replace("summer", "winter"))
    with pytest.raises(TraceError, match="Generate it again"):
        ExactViews(Road([read_trace(plan.parent)]))


def test_reading_from_the_middle_gives_the_same_frames(summer):
    trace = read_trace(summer)
    every = list(read_frames(trace, np.arange(42)))
    np.testing.assert_array_equal(
        list(read_frames(trace, np.array([29, 41]))), [every[29], every[41]]
    )


@given(*[st.integers(-500, 500)] * 3)
def test_a_camera_survives_being_written(tmp_path_factory, roll, pitch, yaw):
    camera = msgspec.structs.replace(
        DEFAULT_CAMERA, roll=roll / 1000, pitch=pitch / 1000, yaw=yaw / 1000
    )
    path = tmp_path_factory.getbasetemp() / "params.xml"
    write_params(path, camera, Vehicle(2.1, 12))
    assert read_params(path) == (camera, Vehicle(2.1, 12))
