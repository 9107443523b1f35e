"""Registers torch.ops.portmem, with autograd, autocast and shapes for torch.compile.

The three operators are the derivatives of one form, sum(dy * conv_transpose(x, weight)), so the
gradients of each are the other two, to any order. Each ends with PyTorch's arguments for geometry.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Optional

import torch
from torch import Tensor

from portmem.torch import _kernels

Gradients = tuple[Optional[Tensor], ...]

_GEOMETRY = "int[] stride, int[] padding, int[] output_padding, int groups, int[] dilation"
_NONE_FOR_GEOMETRY = (None,) * 5

# Unlike torch.library.custom_op, this does not import the compiler at an operator's first call.
_library = torch.library.Library("portmem", "DEF")
ops = torch.ops.portmem


def _save(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.geometry = inputs[-len(_NONE_FOR_GEOMETRY) :]


def _for_x(ctx: Any, dy: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    dx: Tensor = ops.conv_transpose_input_gradient(dy, weight, x.shape[2:], *ctx.geometry)
    return dx


def _for_parameters(
    ctx: Any, dy: Tensor, x: Tensor, weight: Tensor, wanted: list[bool]
) -> Gradients:
    if not any(wanted):
        return None, None
    both = ops.conv_transpose_parameter_gradients(dy, x, weight.shape, wanted, *ctx.geometry)
    return tuple(gradient if is_wanted else None for gradient, is_wanted in zip(both, wanted))


def _conv_transpose_backward(ctx: Any, dy: Tensor) -> Gradients:
    x, weight = ctx.saved_tensors
    needs = ctx.needs_input_grad
    dx = _for_x(ctx, dy, weight, x) if needs[0] else None
    return dx, *_for_parameters(ctx, dy, x, weight, list(needs[1:3])), *_NONE_FOR_GEOMETRY


def _input_gradient_backward(ctx: Any, x: Tensor) -> Gradients:
    dy, weight = ctx.saved_tensors
    needs = ctx.needs_input_grad
    y = ops.conv_transpose(x, weight, None, *ctx.geometry) if needs[0] else None
    return y, *_for_parameters(ctx, dy, x, weight, [needs[1], False]), *_NONE_FOR_GEOMETRY


def _parameter_gradients_backward(ctx: Any, weight: Tensor, bias: Tensor) -> Gradients:
    dy, x = ctx.saved_tensors
    needs, has_weight, has_bias = ctx.needs_input_grad, weight.dim() > 1, bias.numel() > 0
    y = None
    if needs[0] and has_weight:
        y = ops.conv_transpose(x, weight, bias if has_bias else None, *ctx.geometry)
    elif needs[0] and has_bias:
        y = bias.view([-1] + [1] * (dy.dim() - 2)).expand_as(dy)
    dx = _for_x(ctx, dy, weight, x) if needs[1] and has_weight else None
    return y, dx, None, None, *_NONE_FOR_GEOMETRY


def _autocast(device_type: str, *arguments: Any) -> Any:
    """As for PyTorch's convolutions: all floating tensors but f64 take the lower type."""
    dtype = torch.get_autocast_dtype(device_type)

    def cast(value: object) -> object:
        if isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64:
            return value.to(dtype)
        return value

    with torch.autocast(device_type, enabled=False):
        return ops.conv_transpose(*map(cast, arguments))


def _register(
    name: str,
    operands: str,
    results: str,
    compute: Callable[..., Any],
    allocate: Callable[..., Any],
    backward: Callable[..., Any],
) -> None:
    # The results' strides follow the operands', so a compiler must keep those.
    tags = (torch.Tag.needs_fixed_stride_order, torch.Tag.pt2_compliant_tag)
    _library.define(f"{name}({operands}, {_GEOMETRY}) -> {results}", tags=tags)
    for key in ("CPU", "CUDA"):
        _library.impl(name, compute, key)
    torch.library.register_fake(f"portmem::{name}", allocate, lib=_library)
    torch.library.register_autograd(f"portmem::{name}", backward, setup_context=_save, lib=_library)


_register(
    "conv_transpose",
    "Tensor x, Tensor weight, Tensor? bias",
    "Tensor",
    _kernels.conv_transpose,
    _kernels.new_output,
    _conv_transpose_backward,
)
_register(
    "conv_transpose_input_gradient",
    "Tensor dy, Tensor weight, SymInt[] input_size",
    "Tensor",
    _kernels.input_gradient,
    _kernels.new_input_gradient,
    _input_gradient_backward,
)
_register(
    "conv_transpose_parameter_gradients",
    "Tensor dy, Tensor x, SymInt[] weight_shape, bool[2] wanted",
    "(Tensor, Tensor)",
    _kernels.parameter_gradients,
    _kernels.new_parameter_gradients,
    _parameter_gradients_backward,
)
_library.impl("conv_transpose", functools.partial(_autocast, "cpu"), "AutocastCPU")
_library.impl("conv_transpose", functools.partial(_autocast, "cuda"), "AutocastCUDA")
