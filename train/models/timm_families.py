"""The architectures that timm provides."""

from torch import Tensor, nn

from .registry import Architecture, register


class TimmBackbone(nn.Module):
    def __init__(self, name: str, dropout: float) -> None:
        import timm  # takes seconds, and our own networks do without it

        super().__init__()
        self.model = timm.create_model(name, num_classes=0, global_pool="", drop_path_rate=dropout)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.model(images)
        return features


def _register(name: str, family: str, timm_name: str) -> None:
    register(Architecture(name, family, lambda dropout: TimmBackbone(timm_name, dropout)))


_register("resnet18", "resnet", "resnet18")
_register("convnext", "convnext", "convnext_tiny")
