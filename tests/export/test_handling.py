import json
import shutil
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from painted import command, write_trace

from steerline.export import Handling, reach
from steerline.export.gate import BulkEngine, Gate
from steerline.runtime import Bundle, SteerlineError, Vehicle
from steerline.runtime.parity import PATH, Output
from steerline.runtime.poses import point_on_arc
from steerline.sim_bridge import Road
from steerline.traces import read_trace
from steerline.traces.demands import demands_of, frame_rate_of
from steerline.traces.params import read_params, write_params
from steerline.train import Run
from steerline.train.samples import Samples


@pytest.fixture(scope="module")
def hard_driven(tmp_path_factory):
    """At 10 m/s: 4 m/s², and 8 m/s³."""
    folder = tmp_path_factory.mktemp("hard") / "trace"
    return read_trace(write_trace(folder, 100, lambda distance: 0.04 * np.sin(distance / 5)))


def test_a_logs_demands_are_what_its_geometry_says(hard_driven):
    assert demands_of([hard_driven]) == pytest.approx((0.04, 4, 8), rel=0.1)
    assert frame_rate_of([hard_driven]) == 15


def test_limits_cover_the_log_and_are_never_below_the_usual(bundle, hard_driven, caplog):
    gentle = bundle.manifest.limits
    assert (gentle.max_lateral_acceleration, gentle.max_lateral_jerk) == (3, 5)
    limits = Handling().fitted(bundle.manifest, [hard_driven], [8]).limits
    assert limits.max_lateral_acceleration > 4
    assert limits.max_lateral_jerk > max(8, limits.max_lateral_acceleration * 5 / 3 - 1e-9)
    assert not caplog.text


def test_a_limit_that_is_given_wins_with_a_warning(bundle, hard_driven, caplog):
    limits = Handling(max_lateral_acceleration=2).fitted(bundle.manifest, [hard_driven], [8]).limits
    assert limits.max_lateral_acceleration == 2
    assert "lateral acceleration reaches 3.8" in caplog.text
    assert "jerk" not in caplog.text


@pytest.mark.parametrize(
    "wrong",
    [{"steering_delay": -1}, {"steering_lag": 200}, {"max_lateral_jerk": 0}, {"frame_rate": 0}],
)
def test_nonsense_is_refused_before_any_work(wrong):
    with pytest.raises(SteerlineError, match=next(iter(wrong))):
        Handling(**wrong)


def test_the_vehicle_comes_from_params_xml_even_after_training_and_options_win(
    run, long_trace, tmp_path
):
    trace = shutil.copytree(long_trace, tmp_path / "trace")
    camera, vehicle = read_params(trace / "params.xml")
    slow = msgspec.structs.replace(
        vehicle, steering_delay=0.2, steering_lag=0.1, max_lateral_jerk=7
    )
    write_params(trace / "params.xml", camera, slow)
    arguments = "--run", run.folder, "--traces", trace, "--out", tmp_path / "bundle"
    printed = command("export-model", *arguments, "--vehicle-lag-ms", 150).stdout
    assert "200 ms of dead time and 150 ms of lag, at 15 Hz" in printed
    assert "3 m/s² of lateral acceleration, 7 m/s³ of jerk" in printed
    manifest = Bundle.open(tmp_path / "bundle").manifest
    assert manifest.vehicle == msgspec.structs.replace(slow, steering_lag=0.15)

    driving = "drive", tmp_path / "bundle", "--traces", trace, "--episodes", 4, "--json"
    result = json.loads(command("steerline", *driving).stdout)
    time = result["rules"]["disturbances"]
    assert (time["delay"], time["steering_lag"], result["rules"]["frame_rate"]) == (0.2, 0.15, 15)
    assert (result["declared"], result["crashes"]) == ([0.2, 0.15], 0)


def test_a_new_delay_or_limit_can_be_swapped_in(bundle):
    tuned = Handling(steering_delay=0.2, max_lateral_jerk=9).fitted(bundle.manifest, [], [8])
    assert not tuned.breaks_clients_of(bundle.manifest)
    other = msgspec.structs.replace(tuned, vehicle=Vehicle(wheelbase=3.3))
    assert other.breaks_clients_of(bundle.manifest) == ["vehicle"]


def test_the_path_lies_on_the_road(bundle, run, other_trace):
    samples = Samples(Road([read_trace(other_trace)]), run.settings.recipe)
    views, labels = samples.plain(200, seed=0)
    path = BulkEngine(bundle.folder / "model.onnx", "float32").infer(views)[PATH]
    lengths = np.array(bundle.manifest.following.lengths)
    _, left = point_on_arc(labels[:, : len(lengths)], lengths)
    assert np.all(np.nanstd(path[..., 1] - left, axis=0) < 0.6 * np.nanstd(left, axis=0))
    np.testing.assert_allclose(np.median(path[..., 0], axis=0), lengths, rtol=0.02)


def test_the_gate_holds_each_point_of_a_path_to_the_curvatures_bounds():
    arcs = np.random.default_rng(0).normal(0, 0.01, (200, 3))
    lengths, output = np.array([5.0, 12.0, 33.0]), Output(PATH, (3, 2))

    def objection(change):
        given, expected = (
            np.stack(point_on_arc(each, lengths), -1) for each in (arcs + change, arcs)
        )
        return output.objection("int8", given, expected)

    assert not objection(0.0004)
    assert "point 3, its RMS error" in objection([0, 0, 0.0006])
    assert "point 1" in objection([np.nan, 0, 0])


def test_a_path_ends_where_the_network_can_no_longer_tell(run):
    network = Run.open(run.folder).network()
    training, held_out = (
        Samples(Road(run.traces(), part), run.settings.recipe)
        for part in (run.settings.training, run.settings.validation)
    )
    assert reach.points_in_reach(network, training, held_out) > 4
    network.output.weight.data[4:] = 0
    assert reach.points_in_reach(network, training, held_out) == 4


@pytest.mark.parametrize(("offset", "followed"), [(0.14, True), (0.16, False)])
def test_a_follower_that_drives_worse_is_left_out(bundle, run, monkeypatch, offset, followed):
    def drive(gate, engine):
        own = offset if gate._draft.following else 0.1
        return SimpleNamespace(crashes=0, departures=0, mean_offset=own)

    monkeypatch.setattr(Gate, "_drive", drive)
    held_out = Samples(Road(run.traces(), run.settings.validation), run.settings.recipe)
    gate = Gate(bundle.folder, bundle.manifest, held_out, lambda *_: None)
    assert (gate.with_better_steering().following is not None) == followed
    assert gate._float32_score.mean_offset == (offset if followed else 0.1)
