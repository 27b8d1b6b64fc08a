"""The paper's convolutional networks, as timm builds them."""

from .registry import from_timm, register

register(from_timm("mobilenetv2", "mobilenet", "mobilenetv2_100"))
register(from_timm("resnet18", "resnet", "resnet18"))
register(from_timm("resnet34", "resnet", "resnet34"))
register(from_timm("efficientnet", "efficientnet", "efficientnet_b0"))
register(from_timm("efficientnetv2", "efficientnet", "efficientnetv2_s"))
register(from_timm("regnet-y004", "regnet", "regnety_004"))
register(from_timm("regnet-y016", "regnet", "regnety_016"))
register(from_timm("convnext", "convnext", "convnext_tiny"))
