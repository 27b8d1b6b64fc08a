"""Recipes from files, runs that survive, and the search."""

import logging
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import msgspec
import pytest
import safetensors.torch
import torch
from painted import FakeClock, command
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from steerline.runtime import RunError, SteerlineError
from steerline.train import Run, loop, named_recipe, train
from steerline.train.step_timer import StepTimer
from steerline.train.sweep import best_trial, sweep


def test_a_recipe_comes_from_a_file_and_then_from_flags(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffname = "paper"\r\nsteps = 9_000\r\ndropout = 0.2\r\nseed = 4\r\n')
    recipe = named_recipe(path, steps=100, seed=None)
    assert (recipe.steps, recipe.dropout, recipe.seed, recipe.head) == (100, 0.2, 4, "pooled")
    assert recipe.learning_rate_at(60) == recipe.learning_rate / 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr = 0.1", "`lr`.*learning_rate"),
        ("steps = 0", "steps must be above zero"),
        ('steps = "many"', "steps"),
        ("learning_rate = nan", "learning_rate"),
        ("steps: 5", "not TOML"),
        ('name = "fancy"', "no recipe 'fancy'"),
    ],
)
def test_a_bad_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(SteerlineError, match=message):
        named_recipe(tmp_path / "r.toml")


def test_a_run_killed_with_sigkill_ends_as_one_left_alone(long_trace, tmp_path):
    arguments = [
        "train",
        "--traces",
        long_trace,
        "--steps",
        400,
        "--batch-size",
        8,
        "--dropout",
        0.1,
        "--out",
    ]
    program = [Path(sys.executable).parent / "steerline", *map(str, arguments), tmp_path / "killed"]
    with subprocess.Popen(program, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoint.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert not Run.open(tmp_path / "killed").finished
    for name in ("killed", "whole"):
        assert "will take about" in command("steerline", *arguments, tmp_path / name).stderr
    killed, whole = Run.open(tmp_path / "killed"), Run.open(tmp_path / "whole")
    torch.testing.assert_close(
        killed.network().state_dict(), whole.network().state_dict(), rtol=0, atol=0
    )

    board = EventAccumulator(str(killed.folder / "tensorboard")).Reload().Scalars("loss/validation")
    assert [point.step for point in board] == list(range(50, 401, 50))
    assert [point.value for point in board] == pytest.approx(
        [each.validation for each in whole.history()]
    )


def poison(monkeypatch, when):
    """Makes the labels infinite at each step for which `when(recipe, step)` holds. Gives those taken."""
    real, taken = loop.Samples.batch, []

    def batch(samples, step):
        taken.append(step)
        views, labels = real(samples, step)
        return views, labels + float("inf") if when(samples._recipe, step) else labels

    monkeypatch.setattr(loop.Samples, "batch", batch)
    return taken


def test_a_loss_that_goes_to_nan_stops_the_run_and_keeps_the_last_checkpoint(
    long_trace, tmp_path, monkeypatch
):
    poison(monkeypatch, lambda recipe, step: step == 60)
    with pytest.raises(RunError, match=r"finite by step 75.*--learning-rate"):
        train("steernet", [long_trace], tmp_path, named_recipe(steps=500, batch_size=2))
    assert Run.open(tmp_path).history()[-1].step == 50
    assert Run.open(tmp_path).network().output.weight.isfinite().all()


def test_nan_weights_and_another_architectures_checkpoint_are_refused(run, long_trace, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "run")
    with pytest.raises(RunError, match="architecture is steernet, not cnn"):
        train("cnn", [long_trace], copy, run.settings.recipe)
    tensors = safetensors.torch.load_file(run.folder / "checkpoint.safetensors")
    tensors["network.output.bias"] = torch.tensor([float("nan")])
    safetensors.torch.save_file(tensors, copy / "checkpoint.safetensors")
    with pytest.raises(RunError, match=r"output\.bias is not finite"):
        Run.open(copy).network()
    (copy / "run.json").write_text((copy / "run.json").read_text().replace('"steernet"', '"cnn"'))
    with pytest.raises(RunError, match="another network's"):
        Run.open(copy).network()


def test_the_papers_smallest_weight_decay_is_not_rounded_away():
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(layer.weight)
    layer.weight.grad = torch.zeros(1, 1)
    loop.optimiser_for(layer, named_recipe("paper")).step()
    assert layer.weight.item() == pytest.approx(1 - 1e-6, abs=1e-7)


def test_the_estimate_ignores_the_slow_first_steps(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("steerline"), "propagate", True)
    caplog.set_level(logging.INFO, "steerline")
    clock = FakeClock()
    timer = StepTimer(600_000, torch.device("cpu"), clock)
    for seconds in (9, 3, 2, 0.5, 0.5, 0.5, 0.5):
        with timer.step():
            clock.sleep(seconds)
    assert caplog.messages == ["600,000 steps on cpu will take about 3 days"]


def test_the_search_has_two_stages_survives_divergence_and_resumes(
    long_trace, tmp_path, monkeypatch
):
    taken = poison(monkeypatch, lambda recipe, step: recipe.learning_rate == 0.01)
    arguments = (
        "steernet",
        str(long_trace),
        tmp_path / "sweep",
        named_recipe(steps=10, batch_size=4),
    )

    def interrupt(task, done, total):
        if len(taken) == 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(*arguments, interrupt)
    taken.clear()
    trials = sweep(*arguments)
    assert len(taken) == 30  # the first trial diverged, and three more had finished
    assert [trial.learning_rate for trial in trials[:4]] == [0.01, 0.003, 0.001, 0.0003]
    assert trials[0].validation_loss is None
    winner = min(trials[1:4], key=lambda trial: trial.validation_loss).learning_rate
    assert [(trial.learning_rate, trial.weight_decay, trial.dropout) for trial in trials[4:]] == [
        (winner, 1e-5, 0),
        (winner, 1e-6, 0.2),
        (winner, 1e-4, 0.2),
    ]
    assert Run.open(Path(best_trial(trials).run)).finished
    assert "1,0.01,1e-06,0,diverged" in (tmp_path / "sweep/sweep.csv").read_text()
    assert cv2.imread(str(tmp_path / "sweep/sweep.png")).std() > 0
    with pytest.raises(SteerlineError, match="other settings"):
        sweep("cnn", *arguments[1:])


def test_a_second_training_stays_out_even_with_its_traces_elsewhere(run, tmp_path, monkeypatch):
    monkeypatch.setattr("steerline.train.run._LOCK_PATIENCE", 1e-9)
    folder, first = tmp_path / "run", run.settings
    second = msgspec.structs.replace(first, traces=dict.fromkeys(first.traces, "/moved"))
    for holder, comer in ((first, second), (second, first)):
        with Run.claimed(folder, holder):
            with pytest.raises(RunError, match="is running in"), Run.claimed(folder, comer):
                pass
            assert Run.open(folder).settings.traces == holder.traces
