import shutil

import cv2
import numpy as np
import pytest
import torch
from painted import write_trace
from torch import nn

from steerline.runtime import RunError, SteerlineError, TraceError
from steerline.sim_bridge import (
    EpisodeRules,
    FastSimulator,
    Road,
    ViewSynthesis,
    run_episodes,
    seeded_starts,
    straight,
    warp,
)
from steerline.sim_bridge.policies import Steering
from steerline.traces import read_trace
from steerline.train import Run, named_recipe, train
from steerline.train.augment import Jitter
from steerline.train.models import SteeringNetwork, find_architecture
from steerline.train.models.local_contrast import LocalContrast
from steerline.train.models.network import normalise
from steerline.train.models.trim import trim_padding_taps
from steerline.train.samples import Samples
from steerline.train.split import split_road


def test_training_learns_and_draws_its_curve(run):
    history = run.history()
    assert history[-1].step == 400
    assert history[-1].validation ** 0.5 < 0.3 * float(run.network().curvature_scale)
    assert cv2.imread(str(run.folder / "loss.png")).std() > 0


def crashes_on_flat_frames(folder, out):
    """The bare network steers: a Driver would refuse blank frames, and hide any leak."""
    network = train("steernet", [folder], out, named_recipe(steps=300)).network()
    road, rules = Road([read_trace(folder)]), EpisodeRules()
    simulator, starts = FastSimulator(road, ViewSynthesis(road)), seeded_starts(road, 30, rules, 0)

    def blind(simulator, tick):
        return Steering(network.predict(simulator.views(tick.cars)))

    return [
        run_episodes(simulator, policy, starts, rules).crashed.sum() for policy in (blind, straight)
    ]


@pytest.mark.slow
def test_a_network_that_sees_no_road_crashes_like_the_straight_control(tmp_path, monkeypatch):
    folder = write_trace(tmp_path / "flat", 600, flat=True, roi="104, 0, 200, 320")
    blind, unsteered = crashes_on_flat_frames(folder, tmp_path / "filled")
    assert blind >= unsteered - 3 >= 22
    monkeypatch.setattr(
        warp, "BORDER", cv2.BORDER_CONSTANT
    )  # the leak that this test is there to catch
    assert crashes_on_flat_frames(folder, tmp_path / "black")[0] < unsteered / 2


def test_an_interrupted_run_resumes_to_the_same_weights(long_trace, tmp_path):
    recipe = named_recipe(steps=80, batch_size=8, dropout=0.1)

    def interrupt(task, done, total):
        if task.startswith("Training") and done == 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("steernet", [long_trace], tmp_path / "broken", recipe, interrupt)
    assert Run.open(tmp_path / "broken").history()[-1].step == 50
    resumed, whole = (
        train("steernet", [long_trace], tmp_path / name, recipe) for name in ("broken", "whole")
    )
    torch.testing.assert_close(
        resumed.network().state_dict(), whole.network().state_dict(), rtol=0, atol=0
    )


def test_a_folder_that_holds_something_else_is_left_alone(run, long_trace, tmp_path):
    with pytest.raises(RunError, match="steps is 400"):
        train("steernet", [long_trace], run.folder, named_recipe(steps=10))
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(SteerlineError, match=r"thesis\.txt.*--out"):
        train("steernet", [long_trace], tmp_path, named_recipe(steps=10))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_training_into_the_current_folder(long_trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train("steernet", [long_trace], ".", named_recipe(steps=2)).finished


def test_too_little_road_is_refused_and_nothing_is_written(short_trace, tmp_path):
    with pytest.raises(TraceError, match="too little road"):
        train("steernet", [short_trace], tmp_path / "run", named_recipe())
    assert not list(tmp_path.iterdir())


def test_a_damaged_checkpoint_is_named(run, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "run")
    (copy / "checkpoint.safetensors").write_bytes(b"half")
    with pytest.raises(RunError, match=r"checkpoint\.safetensors is damaged"):
        Run.open(copy).network()


def test_validation_is_whole_stretches_away_from_training(long_trace):
    training, validation = split_road(Road([read_trace(long_trace)]))
    assert [held.last_frame - held.first_frame for held in validation] == [
        pytest.approx(300, abs=2)
    ]
    for part in training:
        gap = max(
            part.first_frame - validation[0].last_frame, validation[0].first_frame - part.last_frame
        )
        assert gap * 2 / 3 >= 29


def test_the_schedule_is_the_papers():
    recipe = named_recipe("paper")
    assert (recipe.steps, recipe.batch_size, recipe.weight_decay, recipe.mirror) == (
        600_000,
        64,
        1e-6,
        False,
    )
    rates = [recipe.learning_rate_at(step) for step in (0, 359_999, 360_000, 480_000, 558_000)]
    assert rates == pytest.approx([1e-4, 1e-3, 1e-3 / 4, 1e-3 / 16, 1e-3 / 64])


@pytest.mark.parametrize(("steps", "warm_up"), [(50, 10), (100, 20), (1000, 20), (5000, 100)])
def test_a_short_run_warms_up_for_more_than_its_share(steps, warm_up):
    recipe = named_recipe("paper", steps=steps)
    assert [*map(recipe.learning_rate_at, range(steps))].index(1e-3) == warm_up


def test_mirroring_flips_the_label_with_the_picture(tmp_path):
    folder = write_trace(tmp_path / "left", 60, lambda along: np.full_like(along, 0.02))
    recipe = named_recipe(
        "paper", mirror=True, offset_spread=0.0, heading_spread=0.0, colour_jitter=0.0
    )
    batch, labels = Samples(Road([read_trace(folder)]), recipe).batch(0)
    redness = batch[:, 30, :, 0].astype(int) - batch[:, 30, :, 2]
    yellow_line_on_left = redness.argmax(axis=1) < 80
    assert 10 < yellow_line_on_left.sum() < 54
    np.testing.assert_allclose(labels[:, 0], np.where(yellow_line_on_left, 0.02, -0.02), atol=1e-4)


def test_colour_jitter_varies_colour_but_keeps_grey_grey():
    batch = np.full((32, 48, 160, 3), 100, np.uint8)
    batch[:, :24] = (150, 80, 60)
    untouched = batch.copy()
    Jitter.draw(len(batch), 0.0, np.random.default_rng(0)).apply(batch)
    np.testing.assert_array_equal(batch, untouched)
    Jitter.draw(len(batch), 1.0, np.random.default_rng(0)).apply(batch)
    assert np.ptp(batch[:, 30, 0], axis=1).max() <= 2
    assert batch[:, 30, 0, 0].std() > 10
    assert (batch[:, 0, 0, 1].astype(int) - batch[:, 0, 0, 2]).std() > 5


def test_each_image_is_normalised_alone():
    images = np.random.default_rng(0).integers(0, [[[[256]]], [[[64]]]], (2, 48, 160, 3), np.uint8)
    result = normalise(torch.from_numpy(images)).numpy()
    for image, normal in zip(images, result, strict=True):
        np.testing.assert_allclose(
            normal.transpose(1, 2, 0), (image - image.mean()) / image.std(), atol=5e-3
        )


def test_local_contrast_is_what_opencvs_resizing_gives():
    def smooth(picture):
        return cv2.resize(cv2.resize(picture, (20, 6), interpolation=cv2.INTER_AREA), (160, 48))

    image = np.random.default_rng(0).standard_normal((48, 160, 3), np.float32)
    detail = image - smooth(image)
    expected = detail / (smooth(np.abs(detail).mean(axis=2))[..., None] + 0.05)
    result = LocalContrast()(torch.from_numpy(image).permute(2, 0, 1)[None])
    np.testing.assert_allclose(result[0].permute(1, 2, 0), expected, atol=1e-4)


def test_only_the_robust_recipe_leaves_the_rate_to_the_architecture(long_trace, tmp_path):
    def rate(architecture, *name, **changes):
        recipe = named_recipe(*name, steps=1, batch_size=2, **changes)
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        return train(architecture, [long_trace], out, recipe).settings.recipe.learning_rate

    assert (rate("steernet"), rate("vit-tiny")) == (3e-3, 2e-4)
    assert (rate("steernet", "paper"), rate("steernet", learning_rate=0.02)) == (1e-3, 0.02)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("rows", [1, 2, 3, 8])
def test_trimming_kernels_changes_no_output(rows, stride):
    layer, sample = nn.Conv2d(2, 2, 7, stride, 3), torch.randn(1, 2, rows, 5)
    before = layer(sample)
    trim_padding_taps(layer, sample)
    torch.testing.assert_close(layer(sample), before)
    assert layer.kernel_size[0] == min(7, 2 * rows - 1)


def test_a_step_moves_a_spatial_heads_answer_no_further_than_a_pooled_ones():
    def moved(head):
        network = SteeringNetwork(find_architecture("mixer-tiny"), named_recipe(head=head))
        features = torch.ones(1, 256, 1, 30)
        before = network.arcs(features)[0, 0]
        before.backward()
        torch.optim.Adam(network.output.parameters()).step()
        return (network.arcs(features)[0, 0] - before).item()

    assert moved("spatial") == pytest.approx(moved("pooled"), rel=0.01)
