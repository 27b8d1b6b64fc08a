import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from painted import centre_line, paint, winding, write_trace

from steerline.runtime import preprocess
from steerline.runtime.poses import arc
from steerline.sim_bridge import FastSimulator, Placement, Road, ViewSynthesis
from steerline.traces import read_trace


def at(distance, offset=0.0, heading=0.0):
    return Placement(np.array([distance]), np.array([offset]), np.array([heading]))


def difference(one, other):
    blurred = (cv2.blur(view, (3, 3)).astype(float) for view in (one, other))
    return np.abs(next(blurred) - next(blurred)).mean()


@pytest.fixture(scope="module")
def road(short_trace):
    return Road([read_trace(short_trace)])


@pytest.fixture(scope="module")
def straight_road(tmp_path_factory):
    return Road([read_trace(write_trace(tmp_path_factory.mktemp("t") / "a", 60, np.zeros_like))])


def test_a_left_bend_gives_a_positive_curvature(tmp_path):
    folder = write_trace(tmp_path / "left", 60, lambda along: np.full_like(along, 1 / 50))
    road = Road([read_trace(folder)])
    far_row = ViewSynthesis(road).views(at(10.0))[0, 4].astype(int)
    asphalt = np.flatnonzero(np.abs(far_row - (80, 80, 85)).max(axis=1) < 10)
    assert asphalt.mean() < 70  # the picture shows the road leaving to the left
    assert road.pursuit_curvature(at(10.0), 10)[0] == pytest.approx(1 / 50, rel=1e-3)
    np.testing.assert_allclose(np.hypot(road.poses.x, road.poses.y - 50), 50, atol=1e-6)


def test_a_car_left_of_the_path_is_steered_right(straight_road):
    assert straight_road.pursuit_curvature(at(5.0, offset=1), 10)[0] == pytest.approx(-2 / 101)
    assert straight_road.pursuit_curvature(at(5.0, heading=0.1), 10)[0] == pytest.approx(
        -2 * math.sin(0.1) / 10
    )


def test_an_arc_is_a_circle():
    quarter = arc(np.array([0.1]), math.pi * 5)
    np.testing.assert_allclose(np.concatenate(quarter), [10, 10, math.pi / 2])


def test_steering_left_moves_the_car_left(straight_road):
    simulator = FastSimulator(straight_road, ViewSynthesis(straight_road))
    simulator.reset(at(5.0))
    for _ in range(30):
        simulator.step(np.array([0]), np.array([0.02]), 10, 1 / 30)
    expected = [5 + 50 * math.sin(0.2), 50 * (1 - math.cos(0.2)), 0.2]
    np.testing.assert_allclose(np.concatenate(simulator.placement), expected, atol=1e-9)


@given(st.floats(5, 180), st.floats(-2, 2), st.floats(-0.3, 0.3))
def test_placing_a_pose_finds_where_it_was_put(road, distance, offset, heading):
    placement = at(distance, offset, heading)
    found = road.place(road.pose(placement), placement.distance + 0.05)
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(placement), atol=2e-3)


@pytest.mark.parametrize(("pitch", "roi"), [(0.0, "104, 70, 158, 250"), (0.12, "66, 70, 120, 250")])
@pytest.mark.parametrize(("offset", "turn"), [(0.5, 0.0), (0.0, 0.1), (-0.6, -0.05)])
def test_a_warped_view_matches_a_true_render(tmp_path, pitch, roi, offset, turn):
    road = Road([read_trace(write_trace(tmp_path / "t", 40, pitch=pitch, roi=roi))])
    synthesis = ViewSynthesis(road)
    truth = preprocess(
        paint(centre_line(winding, 40), 20.3, offset, turn, pitch), road.camera, "rgb"
    )
    error = difference(synthesis.views(at(20.3, offset, turn))[0], truth)
    assert error < 2
    assert error < difference(synthesis.views(at(20.3))[0], truth) / 4


def test_the_sky_turns_with_the_car_but_does_not_shift(tmp_path):
    road = Road([read_trace(write_trace(tmp_path / "t", 20, roi="60, 50, 156, 270"))])
    synthesis = ViewSynthesis(road)
    synthesis.images = [
        np.random.default_rng(0).integers(0, 256, synthesis.images[0].shape, np.uint8)
    ]
    centred, shifted, turned = (
        synthesis.views(p)[0] for p in (at(0.0), at(0.0, 1), at(0.0, 0, 0.1))
    )
    np.testing.assert_array_equal(shifted[:19], centred[:19])
    assert difference(shifted[25:], centred[25:]) > 10
    assert difference(turned[:19], centred[:19]) > 10


def test_a_mirrored_view_is_the_reflection(road):
    synthesis = ViewSynthesis(road)
    place = at(40.0, 0.4, 0.03)
    plain, mirrored = synthesis.views(place)[0], synthesis.views(place, np.array([True]))[0]
    assert difference(mirrored, plain[:, ::-1]) < 3 < difference(mirrored, plain) / 3


@given(st.floats(-2, 2), st.floats(-0.32, 0.32))
def test_no_border_betrays_the_pose(flat_synthesis, offset, heading):
    view = flat_synthesis.views(at(10.0, offset, heading))[0]
    assert (view == view[24, 80]).all()


@pytest.fixture(scope="module")
def flat_synthesis(tmp_path_factory):
    folder = write_trace(
        tmp_path_factory.mktemp("t") / "flat", 20, flat=True, roi="90, 10, 190, 310"
    )
    return ViewSynthesis(Road([read_trace(folder)]))
