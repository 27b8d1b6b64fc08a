"""Graph rewrites that change no result, but spare the engines copies of whole feature maps."""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass
from onnxscript.rewriter import pattern, rewrite


def _constant(op: Any, values: Any) -> Any:
    return op.Constant(value=ir.tensor(np.array(values)))


def _as_tokens(op: Any, grid: Any) -> Any:
    return op.Reshape(grid, _constant(op, [0, -1, grid.shape[3]]))


def _as_grid(op: Any, tokens: Any, like: Any) -> Any:
    return op.Reshape(tokens, _constant(op, [0, *like.shape[1:3], -1]))


def _is_grid(context: object, x: Any, **_: object) -> bool:
    return (
        x.shape is not None and len(x.shape) == 4 and all(isinstance(n, int) for n in x.shape[1:])
    )


def _normalisation(op: Any, x: Any, scale: Any, bias: Any) -> Any:
    return op.LayerNormalization(x, scale, bias, axis=-1, _outputs=["old"])


def _normalisation_of_tokens(op: Any, x: Any, scale: Any, bias: Any, old: Any) -> Any:
    """OpenVINO has one kernel for three dimensions, and splits four into five steps."""
    tokens = op.LayerNormalization(_as_tokens(op, x), scale, bias, **old.producer().attributes)
    return _as_grid(op, tokens, x)


def _mlp(op: Any, x: Any, up: Any, up_bias: Any, down: Any, down_bias: Any) -> Any:
    hidden = op.Gelu(op.Add(op.MatMul(x, up), up_bias), approximate="none")
    return op.Add(op.MatMul(hidden, down), down_bias)


def _mlp_of_tokens(op: Any, x: Any, **weights: Any) -> Any:
    """Only in three dimensions is the activation fused into the product."""
    return _as_grid(op, _mlp(op, _as_tokens(op, x), **weights), x)


def _token_mixing(op: Any, x: Any, weights: Any, bias: Any) -> Any:
    mixed = op.Add(op.MatMul(op.Transpose(x, perm=[0, 2, 1]), weights), bias)
    return op.Transpose(mixed, perm=[0, 2, 1])


def _mixing_from_the_left(op: Any, x: Any, weights: Any, bias: Any) -> Any:
    """(XᵀW + b)ᵀ = WᵀX + bᵀ, with no transposing at run time."""
    turned, column = weights.const_value.numpy().T, bias.const_value.numpy()[:, None]
    return op.Add(op.MatMul(_constant(op, turned), x), _constant(op, column))


def _has_fixed_weights(context: object, weights: Any, bias: Any, **_: object) -> bool:
    fixed = weights.const_value is not None and bias.const_value is not None
    return fixed and (len(weights.shape), len(bias.shape)) == (2, 1)


_RULES = (
    pattern.RewriteRule(_mlp, _mlp_of_tokens, _is_grid),
    pattern.RewriteRule(_normalisation, _normalisation_of_tokens, _is_grid),
    pattern.RewriteRule(_token_mixing, _mixing_from_the_left, _has_fixed_weights),
)


def rewritten(model: ir.Model) -> onnx.ModelProto:
    for rule in _RULES:
        model = rewrite(model, [rule])
    LiftConstantsToInitializersPass(size_limit=0)(model)
    return ir.to_proto(model)
