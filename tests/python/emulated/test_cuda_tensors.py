"""The path of CUDA tensors, on the test driver.

PyTorch has no device here. So each operator's operands are copied to the driver's memory, and
stand-ins give the stream and the workspace. All of portmem's own code for CUDA tensors runs.
"""

import ctypes
import math
from types import SimpleNamespace

import pytest
import torch
from layers import assert_close, check_against_pytorch, make, pytorchs
from torch._subclasses import FakeTensorMode

import portmem.torch
from portmem import _abi, _context
from portmem._library import call
from portmem.torch import _devices, _kernels

DRIVER = ctypes.CDLL("libcuda.so.1")
NON_BLOCKING = 1
OUT_OF_MEMORY = 2


def driver(name, *arguments):
    """Every number is passed in a whole register."""
    words = [ctypes.c_uint64(value) if isinstance(value, int) else value for value in arguments]
    assert DRIVER[name](*words) == 0, name


def created(name, *arguments):
    handle = ctypes.c_uint64()
    driver(name, ctypes.byref(handle), *arguments)
    return handle.value


def waits_and_allocations():
    names = [b"cuStreamSynchronize", b"cuEventSynchronize", b"cuMemAlloc", b"cuMemCreate"]
    return [DRIVER.cuda_test_calls(name) for name in names]


class Card:
    """Poses as a CUDA tensor, and as PyTorch's allocator and current stream."""

    device = torch.device("cuda:0")

    def __init__(self):
        driver("cuInit", 0)
        driver("cuCtxPushCurrent_v2", created("cuDevicePrimaryCtxRetain", 0))
        self.cuda_stream = created("cuStreamCreate", NON_BLOCKING)
        self.free_bytes = math.inf
        self.workspaces = []

    def new_empty(self, size, dtype):
        if size * dtype.itemsize > self.free_bytes:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        self.workspaces.append(size * dtype.itemsize)
        address = created("cuMemAlloc_v2", self.workspaces[-1])
        return SimpleNamespace(data_ptr=lambda: address)

    def moved(self, views, is_read):
        """Like an empty tensor, an empty view has no address."""
        moved = {name: view._replace(address=0) for name, view in views.items()}
        for name, view in views.items():
            if size := view.span_bytes:
                address = created("cuMemAlloc_v2", size)
                moved[name] = view._replace(address=address)
                if is_read:
                    driver("cuMemcpyHtoDAsync_v2", address, view.address, size, self.cuda_stream)
        return moved

    def run(self, work, beside):
        """The driver runs work only when it is waited for, so work on another stream is missed."""
        inputs, results = self.moved(work.inputs, True), self.moved(work.results, False)
        before, workspaces = waits_and_allocations(), len(self.workspaces)
        _devices.run(work._replace(inputs=inputs, results=results), self)
        before[2] += len(self.workspaces) - workspaces
        assert waits_and_allocations() == before
        for name, view in work.results.items():
            if size := view.span_bytes:
                source = results[name].address
                driver("cuMemcpyDtoHAsync_v2", view.address, source, size, self.cuda_stream)
        driver("cuStreamSynchronize", self.cuda_stream)


@pytest.fixture
def card(monkeypatch):
    card = Card()
    _devices._cuda_context(0)
    monkeypatch.setattr(_kernels, "run", card.run)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: card)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return card


@pytest.mark.parametrize("is_default", [False, True])
def test_forward_and_backward_on_the_current_stream(card, is_default):
    if is_default:
        card.cuda_stream = 0
    layer, x = make(1)
    check_against_pytorch(layer, x)
    check_against_pytorch(layer, x[:0])
    stats = _abi.PoolStats()
    call("pool_get_stats", _devices._cuda_context(0).handle, stats)
    assert stats.allocations == 0


@torch.no_grad()
def test_the_workspace_is_pytorchs_and_shrinks_when_that_runs_out(card):
    layer, x = make(3, in_channels=64, out_channels=32)
    wanted = pytorchs(layer)(x.double())
    assert_close(layer(x), wanted)
    assert len(card.workspaces) == 1
    portmem.torch.configure(workspace=0)
    assert_close(layer(x), wanted)
    portmem.torch.configure()
    card.free_bytes = 0
    assert_close(layer(x), wanted)
    assert len(card.workspaces) == 1


@torch.no_grad()
def test_a_driver_out_of_memory_gets_pytorchs_cache(card, monkeypatch):
    layer, x = make(1)
    DRIVER.cuda_test_fail(b"cuLaunchKernel", 0, 1000, OUT_OF_MEMORY)
    with pytest.raises(torch.cuda.OutOfMemoryError, match="cuLaunchKernel"):
        layer(x)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: DRIVER.cuda_test_fail(b"", 0, 0, 0))
    assert_close(layer(x), pytorchs(layer)(x.double()))


@torch.no_grad()
def test_tf32_reaches_the_plan(card, monkeypatch):
    flags, plan = [], _context.Context.plan

    def note_math(context, work, limits):
        flags.append(limits.math)
        return plan(context, work, limits._replace(math=_abi.MATH_EXACT))

    monkeypatch.setattr(_context.Context, "plan", note_math)
    layer, x = make(1)
    layer(x)
    torch.backends.cudnn.allow_tf32 = True
    layer(x)
    assert flags == [_abi.MATH_EXACT, _abi.MATH_ALLOW_TF32]


def test_cudas_autocast_on_tensors_without_data():
    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode():
            x, weight = torch.empty(2, 3, 7, device="cuda"), torch.empty(3, 2, 3, device="cuda")
            y = portmem.torch.conv_transpose1d(x, weight)
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert (y.dtype, y.device.type, y.shape) == (torch.float16, "cuda", (2, 2, 9))
