"""Dropping kernel taps that only ever see padding.

At 48×160 the late feature maps are as small as 1×5, so a 7×7 kernel mostly multiplies zeros.
"""

import torch
from torch import Tensor, nn


def trim_padding_taps(module: nn.Module, sample: Tensor) -> None:
    """Shrink `module`'s convolutions in place. Its output for inputs of that size is unchanged."""
    sizes: dict[nn.Conv2d, torch.Size] = {}

    def note_size(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        sizes[layer] = inputs[0].shape[2:]

    layers = [layer for layer in module.modules() if type(layer) is nn.Conv2d]
    hooks = [layer.register_forward_pre_hook(note_size) for layer in layers]
    with torch.no_grad():
        module(sample)
    for hook in hooks:
        hook.remove()

    for layer, size in sizes.items():
        if (
            isinstance(layer.padding, str)
            or layer.dilation != (1, 1)
            or layer.padding_mode != "zeros"
        ):
            continue
        rows, columns = map(_idle_taps, size, layer.kernel_size, layer.stride, layer.padding)
        if rows or columns:
            height, width = layer.kernel_size
            kept = layer.weight.detach()[:, :, rows : height - rows, columns : width - columns]
            layer.weight = nn.Parameter(kept.clone())
            layer.kernel_size = (height - 2 * rows, width - 2 * columns)
            layer.padding = (layer.padding[0] - rows, layer.padding[1] - columns)


def _idle_taps(size: int, kernel: int, stride: int, padding: int) -> int:
    """How many taps at both ends of a kernel never reach the input."""
    last_start = (size + 2 * padding - kernel) // stride * stride
    return max(0, min(padding - last_start, kernel - padding - size))
