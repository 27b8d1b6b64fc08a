import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from steerline.export.to_onnx import to_onnx


class MixTokens(nn.Linear):
    def forward(self, tokens):
        return super().forward(tokens.transpose(1, 2)).transpose(1, 2)


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (
            lambda: nn.Sequential(
                nn.LayerNorm(6, 0.1), nn.Linear(6, 9), nn.GELU(), nn.Linear(9, 7)
            ),
            (3, 5, 6),
        ),
        (lambda: MixTokens(5, 4), (5, 6)),
    ],
)
def test_a_rewritten_graph_gives_pytorchs_result_on_tokens_with_no_transposing(module, shape):
    torch.manual_seed(0)
    module, sample = module(), torch.randn(3, *shape)
    for weights in module.parameters():
        nn.init.normal_(weights)
    model = to_onnx(module, sample[:2], "x", "y")
    (result,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"x": sample.numpy()}
    )
    np.testing.assert_allclose(result, module(sample).detach(), atol=1e-4)
    made_by = {node.output[0]: node.op_type for node in model.graph.node}
    assert "Transpose" not in made_by.values()
    for node in model.graph.node:
        if node.op_type == "LayerNormalization":
            assert made_by[node.input[0]] == "Reshape"
