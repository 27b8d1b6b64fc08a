"""Against the unmodified `vista` package."""

import contextlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from painted import SHARED_DATA, command, needs_real_data

from steerline.runtime import TraceError
from steerline.runtime.poses import Pose
from steerline.sim_bridge import EpisodeRules, FastSimulator, Placement, Road, expert, run_episodes
from steerline.sim_bridge.policies import Steering
from steerline.sim_bridge.real_vista.quirks import VistaWarper
from steerline.sim_bridge.simulators import vista as simulator
from steerline.sim_bridge.simulators.vista import VistaSimulator
from steerline.traces import find_traces
from steerline.traces.roads.generate import generate, plan_drives
from steerline.traces.video import read_frames

pytestmark = pytest.mark.skipif(bool(VistaSimulator.obstacle()), reason=VistaSimulator.obstacle())
CAR = np.arange(1)
EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "vista_client.py"


def at(*values):
    return Placement(*np.array(values, float)[:, None])


def for_vista(trace, folder):
    """A copy with two properties that VISTA needs, and that we can do without."""
    params = shutil.copytree(trace, folder / "trace") / "params.xml"
    extra = '<PROPERTY Name="distortion" Value="0,0,0,0,0"/><PROPERTY Name="roi_angle" Value="0"/>'
    params.write_text(params.read_text().replace("</CAMERA>", f"{extra}</CAMERA>"))
    return params.parent


@pytest.fixture(
    scope="module",
    params=[
        "generated",
        pytest.param("udacity", marks=needs_real_data),
        pytest.param("devens", marks=[needs_real_data, pytest.mark.slow]),
    ],
)
def vista(request, tmp_path_factory):
    """The generated cameras are tilted: our own, and the devens rig at its full 960×600."""
    folders = [SHARED_DATA / "udacity/train/a"]
    if request.param != "udacity":
        params = (
            next(SHARED_DATA.glob("devens/**/params.xml")) if request.param == "devens" else None
        )
        plans = plan_drives("summer", 1, seed=4, length=200.0, frame_rate=30.0)
        folders = generate(plans, tmp_path_factory.mktemp("roads"), params=params)
    with contextlib.closing(VistaSimulator(Road(find_traces(folders)), cars=1)) as opened:
        yield opened


def test_the_same_commands_give_the_same_poses_over_100_m(vista):
    road, start = vista.road, at(vista.road.length * 0.62 - 100, 0.3, -0.02)
    fast = FastSimulator(road, None)

    def weaving(simulator, tick):
        return Steering(expert(simulator, tick).curvatures + 0.016 * np.sin(tick.time * 1.3))

    ours = run_episodes(fast, weaving, start, EpisodeRules())
    theirs = run_episodes(
        vista, lambda _, tick: Steering(ours.curvatures[:, tick.step]), start, EpisodeRules()
    )
    assert not ours.crashed[0]
    assert np.ptp(ours.lateral_offsets) > 1
    for name, bound in (("distances", 0.02), ("lateral_offsets", 0.02), ("heading_errors", 0.002)):
        np.testing.assert_allclose(getattr(theirs, name), getattr(ours, name), rtol=0, atol=bound)
    # VISTA's own reckoning from the start, in which our road plays no part.
    ((_, _, whole),) = vista.call("step", CAR, [(0.0, 10.0, 1e-9)])
    origin = road.poses.take(road.nearest_frames(start.distance))
    errors = np.abs(np.ravel(road.pose(fast.placement).seen_from(origin)) - whole)
    assert np.all(errors < (0.02, 0.02, 0.002))


@pytest.mark.parametrize(
    "place", [(20.1, 0, 0), (41.2, 0.9, 0.03), (93.5, -1.5, -0.1), (130.0, -0.4, 0.08)]
)
def test_with_its_quirks_our_views_are_vistas_and_the_border_is_filled(vista, place):
    road, roi = vista.road, vista.road.camera.region_of_interest
    vista.reset(at(*place))
    ((theirs, _),) = vista.call("frames", CAR, [()])
    frames, offset = road.offset_to_frames(at(*place))
    (recorded,) = read_frames(road.traces[0], road.frame_numbers[frames])
    ours, outside, drawn = VistaWarper(road.camera).render(recorded, Pose(*offset))
    errors = (ours[..., ::-1].astype(float) - theirs) ** 2
    view = np.s_[roi.top : roi.bottom, roi.left : roi.right]
    for region in (errors[drawn], errors[view][drawn[view]]):
        assert 10 * np.log10(255**2 / region.mean()) > 30
    assert drawn.mean() > 0.5
    black = ~theirs.any(axis=2)
    assert np.mean(black != outside) < 0.02
    (raw, share), (filled, _) = (vista.call("view", CAR, [(fill,)])[0] for fill in (False, True))
    assert np.mean(~raw.any(axis=2)) == pytest.approx(share, abs=0.03)
    assert np.mean(~filled.any(axis=2)) < 0.002


def test_it_finds_the_right_frame_in_a_trace_of_many_segments(long_trace, tmp_path):
    speeds = for_vista(long_trace, tmp_path) / "speed.csv"
    rows = speeds.read_text().splitlines()
    for first in (100, 200, 300):  # three stops
        rows[first : first + 9] = [row.replace(",10", ",2") for row in rows[first : first + 9]]
    speeds.write_text("\n".join(rows))
    road = Road(find_traces([speeds.parent]))
    assert len(road.stretches) == 4
    with contextlib.closing(VistaSimulator(road, cars=1)) as vista:
        for frame in (150, 250, 471, 472):  # ffio's own seek is a frame out at some of these
            vista.reset(at(road.distances[frame], 0, 0))
            (recorded,) = read_frames(road.traces[0], road.frame_numbers[[frame]])
            np.testing.assert_array_equal(
                vista.call("frames", CAR, [()])[0][1][..., ::-1], recorded
            )
    assert "vista" not in sys.modules
    assert "PYOPENGL_PLATFORM" not in os.environ
    assert "int" not in vars(np)


@pytest.fixture(scope="module")
def plain_trace(short_trace, tmp_path_factory):
    return for_vista(short_trace, tmp_path_factory.mktemp("plain"))


def test_vista_drives_the_service(service, plain_trace, tmp_path):
    arguments = (
        "drive",
        service,
        "--traces",
        plain_trace,
        "--episodes",
        2,
        "--length",
        40,
        "--json",
    )
    finished = command(
        "steerline", *arguments, "--sim", "vista", "--report", tmp_path / "report.html"
    )
    assert finished.returncode == 0, finished.stderr
    real, fast = json.loads(finished.stdout), json.loads(command("steerline", *arguments).stdout)
    assert (real["crashes"], real["steps"], real["controls"]) == (0, 120, fast["controls"])
    assert real["rms_offset"] == pytest.approx(fast["rms_offset"], abs=0.1)
    assert 0 <= real["outside_share"] < 0.05
    assert "VISTA drove" in (tmp_path / "report.html").read_text()


def test_the_example_script_keeps_to_the_road(service, plain_trace):
    finished = command("python", EXAMPLE, plain_trace, service)
    assert finished.returncode == 0, finished.stderr
    assert float(re.search(r"([\d.]+) m from", finished.stdout)[1]) < 0.5  # unsteered, it is 2.5


def test_a_missing_system_package_is_named(monkeypatch):
    assert VistaSimulator.obstacle() == ""
    monkeypatch.setattr(simulator.ctypes.util, "find_library", lambda name: name != "GLU")
    monkeypatch.setenv("PATH", "")
    assert VistaSimulator.obstacle().endswith("apt install ffmpeg libglu1-mesa")


def test_a_trace_that_vista_cannot_read_is_explained(trace_copy):
    with pytest.raises(TraceError, match=r"VISTA failed.*distortion"):
        VistaSimulator(Road(find_traces([trace_copy])), cars=1)
