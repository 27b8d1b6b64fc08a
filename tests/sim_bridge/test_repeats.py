import shutil

import numpy as np
import pytest
from logs import video_frames
from painted import SHARED_DATA, needs_real_data

from steerline.sim_bridge import Road
from steerline.sim_bridge.repeats import distinct_road, landmarks_of, showing
from steerline.traces import find_traces, read_trace
from steerline.traces.roads.generate import generate, plan_drives
from steerline.traces.writer import write_trace
from steerline.train import named_recipe, train


def encoded_again(trace, folder, first=0):
    """With its start cut off, on another clock, and with other steering."""
    folder.mkdir()
    motion, frames = trace.motion, list(video_frames(trace.folder / "camera_front.avi"))[first:]
    times, speeds, curvatures = (
        x[first:] for x in (motion.times, motion.speeds, motion.curvatures)
    )
    tables = times + 77, speeds, 0.9 * curvatures * speeds
    write_trace(folder, trace.camera, trace.vehicle, *tables, frames)
    return read_trace(folder)


@pytest.fixture(params=["generated", pytest.param("real", marks=needs_real_data)])
def two_drives(request, tmp_path):
    if request.param == "real":
        return find_traces(SHARED_DATA / "udacity/train")[::-1]
    return find_traces(
        generate(plan_drives("summer", 2, length=200, frame_rate=15), tmp_path / "g")
    )


def test_a_drive_is_known_when_encoded_again_and_another_is_not(two_drives, tmp_path):
    first, other = two_drives
    again, landmarks = encoded_again(first, tmp_path / "again", 31), landmarks_of(Road([first]))
    assert showing(Road([again]), landmarks).all()
    assert not showing(Road([other]), landmarks).any()
    assert distinct_road([again, other, first]).stretches == Road([other, first]).stretches


def test_a_trace_given_twice_with_a_row_less_trains_on_no_validation_frame(
    long_trace, run, tmp_path, caplog
):
    table = shutil.copytree(long_trace, tmp_path / "twin") / "camera_front.csv"
    table.write_text("\n".join(table.read_text().splitlines()[:-1]))
    recipe = named_recipe(steps=2, batch_size=2)
    twice = train("steernet-8", [table.parent, long_trace], tmp_path / "run", recipe).settings
    assert (twice.training, twice.validation) == (run.settings.training, run.settings.validation)
    assert "twin repeats another trace" in caplog.text


def test_two_tables_for_different_parts_of_one_video_both_count(short_trace, tmp_path):
    for name, rows in (("a", slice(1, 181)), ("b", slice(101, None))):
        table = shutil.copytree(short_trace, tmp_path / name) / "camera_front.csv"
        table.write_text("\n".join(table.read_text().splitlines()[rows]))
    road = distinct_road(find_traces(tmp_path))
    assert np.sort(road.frame_numbers).tolist() == list(range(300))
