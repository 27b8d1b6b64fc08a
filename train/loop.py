"""The training loop."""

import contextlib
import logging
import math
import time
from pathlib import Path

import torch
from msgspec.structs import replace

from ..runtime.arrays import Floats, Pixels
from ..runtime.errors import DivergedError
from ..runtime.progress import Progress, silent
from ..sim_bridge.repeats import distinct_road
from ..sim_bridge.road import Road
from ..traces import Places, find_traces
from ..traces.rigs import on_one_rig
from .curves import PICTURE_FILE, LossBoard, write_curves
from .device_views import DeviceViews
from .machine import tuned_for_training
from .models import SteeringNetwork, find_architecture
from .recipe import Recipe
from .run import CHECKPOINT_FILE, DIVERGED_FILE, SETTINGS_FILE, Losses, Run, RunSettings
from .samples import Samples
from .split import split_road
from .step import optimiser_for, scaled_errors, stepper_for
from .step_timer import StepTimer
from .teaching import TaughtSamples
from .threads import shared_cores

VALIDATION_VIEWS = 1024
REPORTS = 20  # per run, at least
LONGEST_REPORT_GAP = 2000  # steps
SHORTEST_REPORT_GAP = 50
DIVERGENCE_CHECK_GAP = 25  # steps; each check waits for the GPU
SAVING_SHARE = 0.05  # of the time, at most: a GPU can take its steps faster than a disk saves them

_log = logging.getLogger(__name__)


def train(
    architecture: str,
    traces: Places,
    out: str | Path,
    recipe: Recipe,
    progress: Progress = silent,
    *,
    teacher: Run | None = None,
) -> Run:
    """Train into the folder `out`. The same call resumes an interrupted run.

    With a `teacher`, its answers are the labels.
    """
    chosen = find_architecture(architecture)
    recipe = chosen.completed(recipe)
    if teacher is not None:  # it can teach only the arcs that it gives
        taught = teacher.settings.recipe
        recipe = replace(
            recipe,
            path=taught.path,
            look_ahead=taught.look_ahead if taught.path else recipe.look_ahead,
        )
    if (Path(out) / SETTINGS_FILE).exists():
        recipe = recipe.as_begun(Run.open(out).settings.recipe)
    # Sorted, so that neither the order of the arguments nor the folders' names change the result.
    found = on_one_rig(sorted(find_traces(traces), key=lambda trace: trace.fingerprint))
    whole = distinct_road(found, progress)
    training, validation = split_road(whole)
    road = Road(found, training)
    if teacher is None:
        samples = Samples(road, recipe, progress)
    else:
        samples = TaughtSamples(road, recipe, placed(teacher.network()), progress)
    held_out = Samples(Road(found, validation), recipe, progress)
    settings = RunSettings(
        architecture=chosen.name,
        recipe=recipe,
        camera=whole.camera,
        vehicle=whole.vehicle.body,
        traces={trace.fingerprint: str(trace.folder.resolve()) for trace in found},
        training=tuple(training),
        validation=tuple(validation),
        teacher=teacher.as_teacher() if teacher else None,
    )
    # Built first, so that a network that does not fit leaves no folder behind.
    network = _initial_network(settings, samples, resuming=(Path(out) / CHECKPOINT_FILE).exists())
    with Run.claimed(Path(out), settings) as run:
        _log.info("%.0f m of road for training, %.0f m held out", road.length, held_out.road.length)
        if run.has_checkpoint and run.finished and (run.folder / PICTURE_FILE).exists():
            _log.info("%s is already trained", run.folder)
        else:
            _fit(run, network, samples, held_out, progress)
    return run


def _initial_network(settings: RunSettings, samples: Samples, *, resuming: bool) -> SteeringNetwork:
    recipe = settings.recipe
    torch.manual_seed(recipe.seed)
    network = SteeringNetwork(
        find_architecture(settings.architecture),
        recipe,
        pretrained=recipe.pretrained and not resuming,
    )
    spreads = torch.from_numpy(samples.label_spreads())
    network.curvature_scale.fill_(spreads[recipe.steering_arc])
    network.arc_spreads.copy_(spreads / spreads[recipe.steering_arc])
    return placed(network)


def placed(network: SteeringNetwork) -> SteeringNetwork:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def _fit(
    run: Run, network: SteeringNetwork, samples: Samples, held_out: Samples, progress: Progress
) -> None:
    recipe, scale = run.settings.recipe, network.curvature_scale
    if (run.folder / DIVERGED_FILE).exists():  # the same steps would end the same way
        raise DivergedError((run.folder / DIVERGED_FILE).read_text())
    optimiser = optimiser_for(network, recipe)
    history = run.history() if run.has_checkpoint else []
    first = history[-1].step if history else 0
    if first:
        run.restore(network, optimiser)
        _log.info("%s has done %d of its %d steps", run.folder, first, recipe.steps)

    validation = held_out.plain(VALIDATION_VIEWS, seed=0)
    gap = min(max(recipe.steps // REPORTS, SHORTEST_REPORT_GAP), LONGEST_REPORT_GAP)
    device_views = DeviceViews(samples.synthesis, scale.device) if scale.is_cuda else None
    timer = StepTimer(recipe.steps - first, scale.device)
    take_step = stepper_for(run.settings.architecture, network, optimiser)
    next_save = -math.inf
    with (
        tuned_for_training(),
        shared_cores() as fit_threads,
        contextlib.closing(LossBoard(run.folder, history)) as board,
    ):
        for start in range(first, recipe.steps, gap):
            end = min(start + gap, recipe.steps)
            samples.prepare(network, start)
            torch.manual_seed(recipe.seed + start * 1_000_003)  # dropout repeats after a resume
            total = torch.zeros_like(scale)
            batches = samples.batches(start, end, device_views)
            for step in range(start, end):
                fit_threads()
                with timer.step():
                    with timer.sampling():
                        batch = next(batches)
                    total += take_step(*batch, recipe.learning_rate_at(step))
                    if (step + 1) % DIVERGENCE_CHECK_GAP == 0 or step + 1 == end:
                        _check_finite(float(total), run, step + 1)
                progress(f"Training {run.settings.architecture}", step + 1, recipe.steps)
            losses = Losses(
                end, float(total * scale**2) / (end - start), _validation_loss(network, *validation)
            )
            _check_finite(losses.training + losses.validation, run, end)
            history.append(losses)
            if (now := time.monotonic()) >= next_save or end == recipe.steps:
                run.save(network, optimiser, history)
                next_save = now + (time.monotonic() - now) / SAVING_SHARE
            board.add(losses)
    timer.summarise()
    write_curves(run.folder, run.settings.architecture, history)


def _check_finite(loss: float, run: Run, step: int) -> None:
    if not math.isfinite(loss):
        message = (
            f"The loss stopped being finite by step {step}. Any earlier checkpoint is kept. "
            "Train into a new folder with a lower --learning-rate."
        )
        (run.folder / DIVERGED_FILE).write_text(message)
        raise DivergedError(message)


def _validation_loss(network: SteeringNetwork, views: Pixels, labels: Floats) -> float:
    arcs, scale = network.predict_arcs(views, quick=True), network.curvature_scale
    given = (torch.from_numpy(each).to(scale.device, torch.float64) for each in (arcs, labels))
    return float(scaled_errors(network, *given).square().mean() * scale**2)
