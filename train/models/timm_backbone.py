"""Any of timm's models as a backbone. timm takes seconds to import, so only its users pay."""

import difflib
from typing import Any

from torch import Tensor, nn

from ...runtime.camera import VIEW_HEIGHT, VIEW_WIDTH
from ...runtime.errors import SettingError


def check_timm_name(name: str) -> None:
    """Only timm's own names: its other prefixes would fetch a configuration from anywhere."""
    import timm

    known = timm.list_models() + timm.list_pretrained()
    if name not in known:
        nearest = difflib.get_close_matches(name, known)
        advice = (
            f"Did you mean timm:{' or timm:'.join(nearest)}?"
            if nearest
            else "See timm.list_models()."
        )
        raise SettingError(f"timm has no model {name!r}. {advice}")


def named_model(name: str, *, pretrained: bool = False, **changes: Any) -> nn.Module:
    import timm

    defaults = timm.get_pretrained_cfg(name)
    if defaults is not None and defaults.fixed_input_size:
        changes["img_size"] = (VIEW_HEIGHT, VIEW_WIDTH)
    return timm.create_model(name, pretrained, num_classes=0, global_pool="", **changes)


def sized_model(class_name: str, **sizes: Any) -> nn.Module:
    """For the families whose named models cannot be given another size."""
    import timm

    model: nn.Module = getattr(timm.models, class_name)(num_classes=0, global_pool="", **sizes)
    return model


class TimmBackbone(nn.Module):
    def __init__(self, model: nn.Module, dropout: float) -> None:
        super().__init__()
        self.model: Any = model
        self._channels_last = getattr(self.model, "output_fmt", "") == "NHWC"
        if dropout:
            self._add_dropout(dropout)

    def _add_dropout(self, rate: float) -> None:
        """In the blocks' own MLPs where there are any, and otherwise after each stage."""
        own = [
            layer
            for name, layer in self.model.named_modules()
            if "mlp" in name and isinstance(layer, nn.Dropout)
        ]
        for layer in own:
            layer.p = rate
        if not own:
            names = [
                stage["module"]
                for stage in getattr(self.model, "feature_info", [])
                if stage["module"]
            ]
            for stage in [self.model.get_submodule(name) for name in names] or getattr(
                self.model, "blocks", []
            ):
                stage.register_forward_hook(
                    lambda layer, _, out: nn.functional.dropout(out, rate, layer.training)
                )

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.model(images)
        if features.ndim == 2:
            return features[:, :, None, None]
        if features.ndim == 3:  # tokens
            return features.unsqueeze(2).permute(0, 3, 1, 2)
        return features.permute(0, 3, 1, 2) if self._channels_last else features
