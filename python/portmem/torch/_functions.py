"""The transposed convolutions of torch.nn.functional."""

from collections.abc import Iterable
from typing import Optional, Protocol

import torch
from torch import Tensor

from portmem._layer import Axes
from portmem.torch import _operators  # noqa: F401 (it registers torch.ops.portmem)


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Optional[Tensor],
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    groups: int,
    dilation: list[int],
) -> Tensor:
    is_batched = x.dim() == rank + 2
    if not is_batched and x.dim() != rank + 1:
        raise ValueError(f"x has {x.dim()} axes, but needs {rank + 2}, or {rank + 1} unbatched")
    batch = x if is_batched else x.unsqueeze(0)
    y: Tensor = torch.ops.portmem.conv_transpose(
        batch, weight, bias, stride, padding, output_padding, groups, dilation
    )
    return y if is_batched else y.squeeze(0)


class ConvTranspose(Protocol):
    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Optional[Tensor] = None,
        stride: Axes = 1,
        padding: Axes = 0,
        output_padding: Axes = 0,
        groups: int = 1,
        dilation: Axes = 1,
    ) -> Tensor: ...


def _listed(axes: Axes) -> list[int]:
    return list(axes) if isinstance(axes, Iterable) else [axes]


def _of_rank(rank: int) -> ConvTranspose:
    def function(
        input: Tensor,
        weight: Tensor,
        bias: Optional[Tensor] = None,
        stride: Axes = 1,
        padding: Axes = 0,
        output_padding: Axes = 0,
        groups: int = 1,
        dilation: Axes = 1,
    ) -> Tensor:
        steps = _listed(stride), _listed(padding), _listed(output_padding)
        return convolve(rank, input, weight, bias, *steps, groups, _listed(dilation))

    function.__name__ = function.__qualname__ = f"conv_transpose{rank}d"
    function.__doc__ = f"torch.nn.functional.{function.__name__}, on portmem's kernels."
    return function


conv_transpose1d = _of_rank(1)
conv_transpose2d = _of_rank(2)
conv_transpose3d = _of_rank(3)
