"""A further output of the network, in one file: the view's mean red, green and blue."""

from steerline.export.outputs import ExtraOutput, register
from steerline.runtime.parity import Output


@register
class Colour(ExtraOutput):
    output = Output("colour", shape=(3,), mean_error=2.0)

    def forward(self, image, features):
        return image.float().mean(dim=(1, 2))
