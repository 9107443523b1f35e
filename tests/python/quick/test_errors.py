"""Refusals, and the answers that come as dictionaries."""

import numpy as np
import pytest

import portmem

X, WEIGHT = np.ones((2, 3, 7), np.float32), np.ones((3, 2, 3), np.float32)
REFERENCE = dict(input_shape=(1, 128, 8, 270, 480), out_channels=64, kernel_size=5, stride=2)
REFERENCE.update(padding=2, output_padding=1)


@pytest.mark.parametrize(
    "changes, words",
    [
        (dict(stride=0), "stride is 0"),
        (dict(dilation=[0]), "dilation is 0"),
        (dict(groups=0), "groups is 0"),
        (dict(groups=2), "groups"),
        (dict(stride=2**64 + 1), "below 2"),
        (dict(stride=2**40), "stride"),
        (dict(stride=1.5), "whole number"),
        (dict(stride="2"), "whole number"),
        (dict(stride=(1, 1)), "one for each of 1 axes"),
        (dict(padding=-1), "padding is -1"),
        (dict(padding=5), "output"),
        (dict(output_padding=1), "output_padding"),
        (dict(x=X[0, 0]), "needs 3 axes"),
        (dict(x=X[:, :2]), "for 3 input channels, but x has 2"),
        (dict(x=X[:, :, :0]), "input_size"),
        (dict(x=X.astype(int)), "x is int64"),
        (dict(x=None), "x is None"),
        (dict(weight=WEIGHT[0]), "weight has shape"),
        (dict(weight=WEIGHT.astype(float)), "weight is float64, but x is float32"),
        (dict(bias=X[0, 0]), "for 2 output channels"),
        (dict(workspace=-1), "workspace is -1"),
        (dict(workspace="plenty"), "workspace: .*plenty"),
        (dict(budget=0), "budget is 0"),
        (dict(math="loose"), "exact, tf32"),
        (dict(device="gpu"), "write cuda, opencl"),
        (dict(device=0), "device is 0"),
        (dict(out=[]), "not a NumPy array"),
        (dict(out=np.empty((2, 2, 9))), "the result is float32"),
        (dict(out=np.empty((2, 2, 9), np.float32, "F")), "contiguous"),
        (dict(out=np.frombuffer(bytes(144), np.float32).reshape(2, 2, 9)), "writable"),
        (dict(out=X.reshape(-1)[:36].reshape(2, 2, 9)), "overlaps"),
    ],
)
def test_a_bad_layer_is_a_value_error(changes, words):
    with pytest.raises(ValueError, match=words):
        portmem.conv_transpose1d(**{"x": X, "weight": WEIGHT, **changes})


@pytest.mark.parametrize(
    "a, b, words",
    [
        (X, X, "inner sizes"),
        (X, X[0, 0, 0], "one axis"),
        (X, X.T[:3].repeat(4, 1)[:, :7], "broadcast"),
    ],
)
def test_a_bad_product_is_a_value_error(a, b, words):
    with pytest.raises(ValueError, match=words):
        portmem.matmul(a, b)


def test_a_missing_device_is_a_runtime_error():
    with pytest.raises(RuntimeError, match="there is no device opencl:63"):
        portmem.matmul(X[0], X[0].T, device="opencl:63")


def test_a_missing_library_is_named(run_python):
    program = """
        import portmem
        try:
            portmem.memory_stats()
        except RuntimeError as error:
            print(error)
    """
    assert "cannot load libportmem (/absent.so" in run_python(program, PORTMEM_LIBRARY="/absent.so")


def test_the_report_tells_what_fits():
    report = portmem.report("conv-transpose", device="gtx1080ti", **REFERENCE)
    assert report["fits"] and report["column_buffer_bytes"] == 33_177_600_000
    assert not portmem.report("conv_transpose", device="gtx570", **REFERENCE)["fits"]
    options = dict(m=64, n=32, k=16, transpose_a=True, transpose_b=False, workspace=0)
    assert portmem.report("gemm", device="gtx570", **options)["workspace_bytes"] == 0
    with pytest.raises(ValueError, match="--colour"):
        portmem.report("gemm", colour=1)


def test_the_statistics_name_a_listed_device():
    stats = portmem.memory_stats()
    assert stats["device"] in [device["id"] for device in portmem.devices()]
    assert portmem.memory_stats(stats["device"]) == stats
    assert (stats["kind"], stats["live_bytes"]) == ("slabs", 0)
