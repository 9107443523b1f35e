"""With no --device, the tool passes over a GPU that cannot be used, and says why."""

import json
import os
import subprocess
from pathlib import Path

import pytest

LAYER = ["--input-shape=1x2x3x4", "--out-channels=2", "--kernel-size=2", "--stride=2", "--repeat=1"]
HAS_OPENCL = os.environ["HAS_OPENCL"] == "1"


def bench(variables, *options):
    done = subprocess.run(
        [os.environ["PORTMEM_TOOL"], "bench", "conv-transpose", *LAYER, "--json", *options],
        env={**os.environ, "PORTMEM_DEVICE": "", **variables},
        capture_output=True,
        text=True,
    )
    return done.returncode, json.loads(done.stdout), done.stderr


def no_driver(folder):
    # The loader stops at this file, so a driver that the machine does have stays out of reach.
    (folder / "libcuda.so.1").write_text("not a library")
    return {"LD_LIBRARY_PATH": str(folder)}


def stub_driver(folder):
    stub = next(Path(os.environ["TOOLKIT"]).glob("lib*/stubs/libcuda.so"), None)
    if not stub:
        return {"PORTMEM_EMULATE_FAIL": "cuInit:34"}
    (folder / "libcuda.so.1").symlink_to(stub)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize(
    ("spoil", "reason", "advice"),
    [
        (no_driver, "no NVIDIA driver found", "install its driver"),
        (stub_driver, "is the CUDA toolkit's stub", "LD_LIBRARY_PATH"),
        (lambda _: {"PORTMEM_NVRTC": "/absent"}, "PORTMEM_NVRTC cannot be used", "unset it"),
        (lambda _: {"PORTMEM_EMULATE": "gtx570"}, "2.0 is too old for NVRTC", "through OpenCL"),
    ],
    ids=["no driver", "stub driver", "no NVRTC", "old card"],
)
def test_an_unusable_gpu(tmp_path, spoil, reason, advice):
    variables = spoil(tmp_path)
    status, result, _ = bench(variables, "--device", "cuda")
    assert status == 1
    assert reason in result["error"] and advice in result["error"]

    status, result, messages = bench(variables)
    assert reason in messages
    if HAS_OPENCL:
        assert status == 0 and result["device"].startswith("opencl:")
        assert f"using {result['device']}" in messages
    else:
        assert status == 1


def test_a_usable_gpu_is_taken_first():
    status, result, messages = bench({})
    assert (status, result["device"], result["engine"]) == (0, "cuda:0", "simt")
    assert result["device_name"].endswith("(emulated)")
    assert result["emulated"] is True
    assert "passed over" not in messages


def test_a_launch_error_names_the_kernel_and_the_remedy():
    status, result, _ = bench({"PORTMEM_EMULATE_FAIL": "cuLaunchKernel:701"})
    assert status == 1
    assert "launching simt_" in result["error"] and "choose another" in result["error"]
