"""PyTorch's layers with another forward pass, and the conversion of a model to them."""

import warnings
from typing import Optional, TypeVar

from torch import Tensor, fx, nn
from torch.nn.utils import parametrize

from portmem.torch._functions import convolve

fx.wrap("convolve")

Model = TypeVar("Model", bound=nn.Module)


class _OnPortmem(nn.modules.conv._ConvTransposeNd):
    def forward(self, input: Tensor, output_size: Optional[list[int]] = None) -> Tensor:
        if self.padding_mode != "zeros":
            raise ValueError("a transposed convolution has only the padding mode `zeros`")
        assert isinstance(self.padding, tuple)
        stride, padding, dilation = list(self.stride), list(self.padding), list(self.dilation)
        rank = len(self.kernel_size)
        extra = self._output_padding(
            input, output_size, stride, padding, list(self.kernel_size), rank, dilation
        )
        return convolve(
            rank, input, self.weight, self.bias, stride, padding, extra, self.groups, dilation
        )

    def _get_name(self) -> str:
        return "portmem." + type(self).__name__


class ConvTranspose1d(_OnPortmem, nn.ConvTranspose1d):
    """torch.nn.ConvTranspose1d, on portmem's kernels."""


class ConvTranspose2d(_OnPortmem, nn.ConvTranspose2d):
    """torch.nn.ConvTranspose2d, on portmem's kernels."""


class ConvTranspose3d(_OnPortmem, nn.ConvTranspose3d):
    """torch.nn.ConvTranspose3d, on portmem's kernels."""


_REPLACEMENTS: dict[type, type[nn.Module]] = {
    nn.ConvTranspose1d: ConvTranspose1d,
    nn.ConvTranspose2d: ConvTranspose2d,
    nn.ConvTranspose3d: ConvTranspose3d,
}

# A saved model then names its classes as they are imported.
for _public in _REPLACEMENTS.values():
    _public.__module__ = "portmem.torch"


def convert(model: Model) -> Model:
    """Moves the model's transposed convolutions onto portmem, in place, and returns the model.

    Each layer stays the same object, so its parameters, hooks and parametrizations stay too, and
    so does an optimizer. Subclasses are left as they are, with a warning.
    """
    for name, layer in model.named_modules():
        replacement = _REPLACEMENTS.get(parametrize.type_before_parametrizations(layer))
        if replacement and parametrize.is_parametrized(layer):
            # PyTorch made this class for the layer, but shares it with the layer's copies.
            made = type(layer)
            layer.__class__ = type(made.__name__, (replacement,), dict(vars(made)))
        elif replacement:
            layer.__class__ = replacement
        elif isinstance(layer, tuple(_REPLACEMENTS)) and not isinstance(layer, _OnPortmem):
            warnings.warn(
                f"{name or 'the model'} stays on PyTorch's kernels, since {type(layer).__name__} "
                "is a subclass: derive it from portmem.torch's, or if it is lazy, run it first",
                stacklevel=2,
            )
    return model
