"""The paper's patch-based networks. It gives no sizes, so those that timm lacks are ours."""

from typing import Any

from ...runtime.camera import VIEW_HEIGHT, VIEW_WIDTH
from .fnet import FourierBlock
from .registry import from_timm, register, timm_sized

_TOKENS = {"img_size": (VIEW_HEIGHT, VIEW_WIDTH), "patch_size": 16}
_MIXER_TINY: dict[str, Any] = {**_TOKENS, "embed_dim": 256, "num_blocks": 6}
_MIXER_S: dict[str, Any] = {**_TOKENS, "embed_dim": 512, "num_blocks": 8}  # timm's mixer_s16_224
# Each divides its stage, of 12×40, 6×20, 3×10 and 2×5 tokens. The usual 7×7 would need padding.
_SWIN_WINDOWS = ((6, 8), (6, 10), (3, 10), (2, 5))

register(
    timm_sized(
        "convmixer-tiny", "convmixer", "ConvMixer", dim=256, depth=8, kernel_size=5, patch_size=8
    )
)
register(
    timm_sized(
        "convmixer-s", "convmixer", "ConvMixer", dim=512, depth=12, kernel_size=7, patch_size=8
    )
)
register(from_timm("vit-tiny", "vit", "vit_tiny_patch16_224"))
register(from_timm("vit-s", "vit", "vit_small_patch16_224"))
register(from_timm("swin-tiny", "swin", "swin_tiny_patch4_window7_224", window_size=_SWIN_WINDOWS))
register(from_timm("swin-s", "swin", "swin_small_patch4_window7_224", window_size=_SWIN_WINDOWS))
register(timm_sized("mixer-tiny", "mixer", "MlpMixer", "MLP-Tiny-S", **_MIXER_TINY))
register(timm_sized("mixer-s", "mixer", "MlpMixer", "MLP-Mixer-S", **_MIXER_S))
register(from_timm("gmlp-tiny", "gmlp", "gmlp_ti16_224"))
register(from_timm("gmlp-s", "gmlp", "gmlp_s16_224"))
register(timm_sized("fnet-tiny", "fnet", "MlpMixer", block_layer=FourierBlock, **_MIXER_TINY))
register(timm_sized("fnet-s", "fnet", "MlpMixer", block_layer=FourierBlock, **_MIXER_S))
