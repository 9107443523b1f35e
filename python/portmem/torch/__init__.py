"""PyTorch's transposed convolutions, on portmem's kernels: `portmem.torch.convert(model)`."""

from portmem.torch._devices import configure
from portmem.torch._functions import conv_transpose1d, conv_transpose2d, conv_transpose3d
from portmem.torch._modules import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, convert

__all__ = [
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "configure",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "convert",
]
