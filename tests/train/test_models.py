import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from painted import command, road_frame
from timm.models.swin_transformer import SwinTransformerBlock
from torch import nn

from steerline.export.float16 import write_float16
from steerline.export.int8 import write_int8
from steerline.export.outputs import WithOutputs
from steerline.export.to_onnx import write_onnx
from steerline.runtime import SteerlineError, preprocess
from steerline.runtime.engines import ENGINES, EngineSpec
from steerline.traces import read_trace
from steerline.train import named_recipe, train
from steerline.train.machine import mixed_precision
from steerline.train.models import ARCHITECTURES, SteeringNetwork, find_architecture
from steerline.train.models.fnet import FourierMixing
from steerline.train.step import train_step

PAPER_NAMES = [
    "CNN baseline",
    "MobileNetV2",
    "ResNet18",
    "ResNet34",
    "EfficientNet",
    "EfficientNet-v2",
    "RegNet-y004",
    "RegNet-y016",
    "ConvNext",
    "ConvMixer-Tiny",
    "ConvMixer-S",
    "ViT-Tiny",
    "ViT-S",
    "Swin-Tiny",
    "Swin-S",
    "MLP-Tiny-S",
    "MLP-Mixer-S",
    "gMLP-Tiny",
    "gMLP-S",
    "FNet-Tiny",
    "FNet-S",
]
# Each family registers its smallest member first.
SMALLEST = {each.family: each.name for each in reversed(ARCHITECTURES.values())}.values()
EVERY = [
    pytest.param(name, marks=() if name in SMALLEST else pytest.mark.slow)
    for name in (*ARCHITECTURES, "timm:mobilenetv3_small_050", "timm:deit_tiny_patch16_224")
]


@pytest.fixture(scope="module")
def views(short_trace):
    camera = read_trace(short_trace).camera
    frames = [road_frame(20.0 * n, offset=n / 4 - 1) for n in range(8)]
    noise = np.random.default_rng(0).integers(0, 15, (8, 48, 160, 3), np.uint8)
    return np.stack([preprocess(frame, camera, "rgb") for frame in frames]) + noise


def network_of(name, recipe="robust", **changes):
    torch.manual_seed(0)
    return SteeringNetwork(find_architecture(name), named_recipe(recipe, **changes))


def make_sensitive(network, views):
    """Fresh weights mute whole branches and barely see the image, so any export would match them."""
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.ndim == 1 and not name.endswith("bias"):
                parameter.uniform_(0.3, 0.7)
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
            if isinstance(layer, nn.Dropout):
                layer.p = 0.0
    # Random batch norms amplify rounding without bound; a few steps make the network an ordinary one.
    batch_norms = any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3 if batch_norms else 3e-4)
    for _ in range(40 if batch_norms else 12):
        train_step(network, optimiser, views, np.linspace([-0.03], [0.03], 8, dtype=np.float32))
    with torch.no_grad():
        network(torch.from_numpy(views))
        outputs = network.eval().predict(views) / float(network.curvature_scale)
        network.output.bias -= float(outputs.mean())
        network.curvature_scale.fill_(0.01 / float(outputs.std()))


@pytest.mark.parametrize("name", EVERY)
def test_it_trains_exports_and_runs_on_every_engine(name, views, tmp_path):
    network = network_of(name, dropout=0.2).to(memory_format=torch.channels_last)
    with torch.no_grad(), mixed_precision(torch.device("cpu")):
        images = torch.randn(2, 3, 48, 160)
        assert not torch.equal(network.backbone(images), network.backbone(images))  # dropout inside
    first = next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d)).weight
    before = first.detach().clone()
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0)
    assert train_step(
        network, optimiser, views, np.linspace([-0.01], [0.01], 8, dtype=np.float32)
    ).isfinite()
    assert not torch.equal(first, before)

    make_sensitive(network, views)
    expected = network.predict(views)
    assert expected.std() > 0.005
    write_onnx(WithOutputs(network), tmp_path / "model.onnx")
    for kind in (kind for kind in ENGINES.values() if not kind.obstacle()):
        for batch in (1, 4):
            engine = kind(tmp_path / "model.onnx", EngineSpec(kind.name, "float32", batch=batch))
            np.testing.assert_allclose(
                engine.infer(views)["curvature"], expected, rtol=0, atol=1e-5
            )
    check_tensorrt_files(tmp_path / "model.onnx", views, expected, name in SMALLEST)
    shutil.rmtree(tmp_path)


def check_tensorrt_files(source, views, expected, every_precision):
    """They run on the CPU and agree with float32, and real engines are built from them with no GPU."""
    half, int8 = source.with_name("half.onnx"), source.with_name("int8.onnx")
    write_float16(source, half)
    onnx.checker.check_model(half, full_check=True)
    if every_precision:
        write_int8(source, int8, np.tile(views, (3, 1, 1, 1)), symmetric=True)
    # These weights are nearly random, so int8 need only follow float32. The gate is for trained ones.
    for file, bound in ((half, 0.05), (int8, 0.8))[: 1 + every_precision]:
        outputs = ENGINES["openvino"](file, EngineSpec("openvino", "float32")).infer(views)[
            "curvature"
        ]
        assert 0 < np.std(outputs - expected) < bound * expected.std()
    if ENGINES["tensorrt-rtx"].installed():
        for file in (half, int8, source) if every_precision else (half,):
            assert len(ENGINES["tensorrt-rtx"].build(file, ["sm89"])) > file.stat().st_size / 3


def test_the_papers_21_spellings_each_find_their_own():
    found = {find_architecture(name).name for name in PAPER_NAMES}
    assert len(found) == 21
    assert found == set(ARCHITECTURES) - {"steernet"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet", "resnet18 or resnet34"),
        ("gmpl-s", "gmlp-s"),
        ("zzz", "steerline models"),
        ("timm:resnet18x", "timm:resnet18"),
        ("timm:hf-hub:someone/model", "no model"),
        ("timm:inception_v3", "cannot be built for 48×160"),
    ],
)
def test_a_wrong_name_gets_advice(name, message):
    with pytest.raises(SteerlineError, match=message):
        network_of(name)


def test_swins_windows_tile_every_stage_with_no_padding():
    network, seen = network_of("swin-tiny"), []
    for block in network.modules():
        if isinstance(block, SwinTransformerBlock):
            block.register_forward_pre_hook(
                lambda own, x: seen.append((x[0].shape[1:3], own.window_size))
            )
    network(torch.zeros(1, 48, 160, 3, dtype=torch.uint8))
    assert len(seen) == 12
    assert not any(
        side % window for size, windows in seen for side, window in zip(size, windows, strict=True)
    )


def test_fnets_mixing_is_the_real_part_of_the_fourier_transform():
    tokens, mixing = torch.randn(3, 30, 64), FourierMixing(30, 64)
    torch.testing.assert_close(
        mixing(tokens), torch.fft.fft2(tokens, norm="ortho").real, atol=1e-5, rtol=0
    )
    assert not list(mixing.parameters())


def test_the_list_gives_sizes_that_arithmetic_confirms():
    sizes = {
        each["name"]: each for each in json.loads(command("steerline", "models", "--json").stdout)
    }
    assert sizes.keys() == ARCHITECTURES.keys()
    assert 100_000 <= sizes["steernet"]["parameters"] <= 300_000
    convolutions = 24 * 80 * 16 * 3 * 16 + 9 * (
        12 * 40 * 16 * 32 + 6 * 20 * 32 * 64 + 2 * 30 * 64 * 64
    )
    local_contrast = 4 * 6 * 48 * 480 + 2 * 6 * 480 * (60 + 20)
    assert sizes["steernet"]["multiply_adds"] == local_contrast + convolutions + 1920 * 64 + 64 * 6
    block = 31 * 12 * 192**2 + 2 * 31**2 * 192
    assert sizes["vit-tiny"]["multiply_adds"] == 12 * block + 30 * 768 * 192 + 31 * 192 * 6


def test_a_network_with_no_pretrained_weights_says_so_and_writes_nothing(long_trace, tmp_path):
    with pytest.raises(SteerlineError, match="no weights for fnet-tiny"):
        train("fnet-tiny", [long_trace], tmp_path / "run", named_recipe(pretrained=True))
    assert not list(tmp_path.iterdir())


@pytest.mark.downloads
def test_pretrained_starts_from_timms_weights(long_trace, tmp_path):
    import timm

    recipe = named_recipe(pretrained=True, steps=1, batch_size=2, learning_rate=1e-6)
    run = train("timm:resnet18.a1_in1k", [long_trace], tmp_path / "run", recipe)
    published = timm.create_model("resnet18.a1_in1k", pretrained=True).conv1.weight
    torch.testing.assert_close(
        run.network().backbone.model.conv1.weight, published, atol=1e-4, rtol=0
    )
