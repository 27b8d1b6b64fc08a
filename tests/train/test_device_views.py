import numpy as np
import pytest
import torch
from painted import write_trace

from steerline.sim_bridge import Road
from steerline.traces import find_traces
from steerline.train import named_recipe, train
from steerline.train.appearance import LOOKS, vary
from steerline.train.device_views import DeviceViews
from steerline.train.loop import placed
from steerline.train.models import SteeringNetwork, find_architecture
from steerline.train.samples import Samples
from steerline.train.step import GraphedStepper, Stepper, optimiser_for


@pytest.fixture(scope="module")
def road(tmp_path_factory):
    """Two traces, with sky in the view."""
    folder = tmp_path_factory.mktemp("traces")
    for length in (30, 40):
        write_trace(folder / str(length), length, pitch=0.1, roi="70, 50, 136, 270")
    return Road(find_traces([folder]))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("room", [0, 1e12], ids=["streamed", "resident"])
@pytest.mark.parametrize("jitter", [0.0, 1.0])
def test_pytorch_makes_the_views_that_opencv_makes(road, device, room, jitter):
    samples = Samples(
        road, named_recipe("paper", colour_jitter=jitter, mirror=True, camera_shake=1.0)
    )
    made = DeviceViews(samples.synthesis, torch.device(device), room)
    with torch.autocast(device, torch.bfloat16):
        ((views, labels),) = samples.batches(3, 4, made)
    expected, expected_labels = samples.batch(3)
    assert (views.device.type, views.dtype) == (device, torch.uint8)
    errors = np.abs(views.cpu().numpy().astype(int) - expected)
    assert errors.mean() < 0.2
    assert np.quantile(errors, 0.9999) <= 4
    np.testing.assert_array_equal(labels, expected_labels)


@pytest.mark.gpu
def test_training_on_the_gpu_learns_and_makes_no_views_on_the_cpu(
    long_trace, tmp_path, monkeypatch
):
    monkeypatch.delattr(Samples, "batch")
    history = train("steernet", [long_trace], tmp_path / "run", named_recipe(steps=400)).history()
    assert history[-1].training < history[0].training / 4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("look", LOOKS)
def test_a_look_changes_its_share_of_the_views_and_the_seed_fixes_how(road, device, look):
    views = torch.from_numpy(Samples(road, named_recipe("paper")).batch(0)[0])
    shares = dict.fromkeys(LOOKS, 0.0) | {look: 0.5}
    varied, again = (
        vary(views.to(place), shares, np.random.default_rng(1)).cpu() for place in (device, "cpu")
    )
    assert (varied.int() - again).abs().max() <= 1
    assert 20 < (varied != views).flatten(1).any(dim=1).sum() < 44


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["steernet", "mixer-tiny"])
def test_a_graph_takes_the_steps_that_pytorch_takes_one_kernel_at_a_time(road, name):
    recipe, losses = named_recipe("paper"), []
    samples = Samples(road, recipe)
    for kind in (Stepper, GraphedStepper):
        torch.manual_seed(0)
        network = placed(SteeringNetwork(find_architecture(name), recipe))
        take = kind(network, optimiser_for(network, recipe))
        losses.append([float(take(*samples.batch(step), 2e-5 * step)) for step in range(10)])
        before = network.output.weight.clone()
        take(*samples.batch(0), 0.0)
        assert torch.equal(network.output.weight, before)
    assert losses[1] == pytest.approx(losses[0], rel=0.05)


@pytest.mark.gpu
def test_a_run_on_the_gpu_resumes_and_still_learns(long_trace, tmp_path):
    arguments = ("steernet", [long_trace], tmp_path, named_recipe(steps=400, dropout=0.1))

    def interrupt(task, done, total):
        if task.startswith("Training") and done == 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(*arguments, interrupt)
    history = train(*arguments).history()
    assert [each.step for each in history] == list(range(50, 401, 50))
    assert history[-1].training < history[0].training / 3
