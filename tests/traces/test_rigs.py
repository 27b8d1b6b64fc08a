"""Drives from several days, whose camera and steering were set up a little differently."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from steerline.runtime import TraceError
from steerline.runtime.camera import Vehicle, wide_camera
from steerline.traces import frame_caches, read_trace
from steerline.traces.params import write_params
from steerline.traces.rigs import on_one_rig
from steerline.traces.roads.generate import generate, plan_drives

MONDAY = replace(wide_camera(320), distortion=(-0.02, 0.0, 0.0, 0.0))
TUESDAY = replace(MONDAY, pitch=0.15, yaw=0.06, roll=0.03, mount_height=1.9)
CAR = Vehicle(steering_gain=-2.5, steering_centre=0.1, steering_delay=0.2)


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """The same drive through each camera."""
    traces = []
    for camera in (MONDAY, TUESDAY):
        folder = tmp_path_factory.mktemp("day")
        write_params(folder / "params.xml", camera, CAR)
        plans = plan_drives("winter", 1, length=12, frame_rate=10)
        traces.append(read_trace(*generate(plans, folder, params=folder / "params.xml")))
    return traces


def test_another_days_frames_are_seen_as_the_models_camera_would_have_seen_them(days):
    wanted, turned, unturned = (
        cache.images[:, 16:56, 70:200].astype(float)
        for cache in frame_caches([days[0], days[1].seen_by(MONDAY), days[1]])
    )
    assert np.abs(turned - wanted).mean() < np.abs(unturned - wanted).mean() / 4


@pytest.mark.parametrize("change", [{"pitch": 0.4}, {"mount_height": 1.0}, {"fx": 100.0}])
def test_another_rig_is_refused_by_name(days, change):
    with pytest.raises(TraceError, match=f"in {next(iter(change))}"):
        days[0].seen_by(replace(MONDAY, **change))


def with_car(trace, **changes):
    return dataclasses.replace(trace, vehicle=replace(CAR, **changes))


def test_two_measurements_of_one_car_train_together_in_either_order(days):
    traces = [days[0], with_car(days[1], steering_gain=-2.2, steering_centre=0.0, steering_lag=0.1)]
    rigs = {(each.camera, each.vehicle) for each in on_one_rig(traces) + on_one_rig(traces[::-1])}
    assert len(rigs) == 1


@pytest.mark.parametrize(
    "change", [{"steering_gain": 2.5}, {"steering_gain": -57.0}, {"scale": 0.5}]
)
def test_other_units_or_another_car_are_refused(days, change):
    with pytest.raises(TraceError, match="different vehicles"):
        on_one_rig([days[0], with_car(days[1], **change)])


def test_two_videos_of_a_slow_car_train_together(days):
    cars = (Vehicle(slowest_speed=0.5), Vehicle(slowest_speed=0.6))
    traces = [dataclasses.replace(day, vehicle=car) for day, car in zip(days, cars, strict=True)]
    assert len({each.vehicle for each in on_one_rig(traces)}) == 1
