"""Latencies are made up here, from each student's width, so that nothing is timed."""

import shutil

import msgspec
import numpy as np
import pytest

from steerline.benchmarks import distillation, measure_latency
from steerline.runtime import Bundle, BundleError, RunError
from steerline.runtime.errors import SettingError
from steerline.sim_bridge import Road
from steerline.train import Run, named_recipe, train
from steerline.train.teaching import TaughtSamples


@pytest.fixture
def widths_cost(monkeypatch):
    """A tenth of a millisecond for each unit of width, times a factor once it is trained."""
    factor = {"trained": 1.0}

    def measure(driver, progress):
        result = measure_latency(driver, frames=1, rate=1000)
        cost = int(result.architecture.split("-")[1]) / 10
        return msgspec.structs.replace(
            result, p99_ms=cost * (factor["trained"] if result.trained else 1)
        )

    monkeypatch.setattr(distillation, "measure_latency", measure)
    monkeypatch.setattr(distillation, "STUDENTS", ["steernet-8", "steernet-12", "steernet-16"])
    return factor


@pytest.mark.slow
def test_the_largest_student_that_meets_the_budget_once_trained_is_kept(
    run, bundle, widths_cost, tmp_path
):
    widths_cost["trained"] = 1.3  # so that the first choice, 12 wide, misses

    def distil(budget):
        places = f"{tmp_path}/run", f"{tmp_path}/bundle"
        recipe = named_recipe(steps=400)
        return distillation.distil(
            run, budget, *places, recipe, teacher_bundle=bundle.folder, episodes=10
        )

    result = distil(1.5)
    assert (result.latency.architecture, result.student.crashes, result.shortfall) == (
        "steernet-8",
        0,
        "",
    )
    assert len(list(tmp_path.glob("run-steernet-12-*/run.json"))) == 1
    assert result.student.controls.straight > 5
    teacher = Bundle.open(tmp_path / "bundle").manifest.provenance.teacher
    assert (teacher.architecture, teacher.checkpoint) == (
        "steernet",
        bundle.manifest.provenance.checkpoint,
    )
    worse = msgspec.structs.replace(
        result, student=msgspec.structs.replace(result.student, crashes=3)
    )
    assert "crashes in 3" in worse.shortfall
    with pytest.raises(RunError, match=r"1\.5 ms"):
        distil(2)


@pytest.mark.slow
def test_a_budget_that_nothing_meets_is_refused_before_any_training(run, widths_cost, tmp_path):
    with pytest.raises(SettingError, match=r"the smallest takes 0\.80 ms"):
        distillation.distil(run, 0.5, tmp_path / "run", tmp_path / "bundle", named_recipe())
    assert not (tmp_path / "run").exists()


def test_another_run_or_bundle_is_not_overwritten(run, bundle_copy, tmp_path):
    with pytest.raises(BundleError, match="left alone"):
        distillation.distil(run, 1, tmp_path / "run", bundle_copy, named_recipe())
    other = shutil.copytree(run.folder, tmp_path / "other")
    with pytest.raises(RunError, match="not this teacher's student"):
        distillation.distil(run, 1, other, tmp_path / "new", named_recipe())


def test_labels_are_the_teachers_and_some_views_are_where_the_student_drove(run):
    class Steady:
        def __init__(self, curvature):
            self.predict = lambda views, quick: np.full(len(views), curvature, np.float32)
            self.predict_arcs = lambda views, quick: np.full((len(views), 6), curvature, np.float32)

    road = Road(run.traces(), run.settings.training)
    recipe = named_recipe(steps=10, offset_spread=0.01)
    samples = TaughtSamples(road, recipe, Steady(0.123), lambda *_: None)
    samples.prepare(Steady(0.05), 0)  # a student that always turns left
    placement, labels = samples.examples(400, np.random.default_rng(0))
    assert labels == pytest.approx(0.123)
    assert np.abs(placement.lateral_offset[:300]).max() < 0.04
    assert np.mean(placement.heading_error[300:]) > 0.1


def test_a_student_that_is_interrupted_ends_with_the_same_weights(run, long_trace, tmp_path):
    def interrupt(task, done, total):
        if task.startswith("Training") and done == 55:
            raise KeyboardInterrupt

    def teach(name, *progress):
        recipe = named_recipe(steps=60, batch_size=8)
        return train("steernet-8", [long_trace], tmp_path / name, recipe, *progress, teacher=run)

    with pytest.raises(KeyboardInterrupt):
        teach("broken", interrupt)
    assert teach("broken").checksum() == teach("whole").checksum()
    assert Run.open(tmp_path / "whole").settings.teacher == run.as_teacher()
