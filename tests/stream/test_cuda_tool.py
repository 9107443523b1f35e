"""The tool on an emulated card that is smaller than the tensors."""

import json
import os
import subprocess

import numpy as np
import pytest

LAYER = ["--out-channels=1", "--kernel-size=1", "--workspace=0", "--repeat=1"]


def portmem(*arguments, **variables):
    done = subprocess.run(
        [os.environ["PORTMEM_TOOL"], *arguments, "--device=cuda", "--json"],
        env={**os.environ, **variables},
        capture_output=True,
    )
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("budget", [[], ["--budget=1GiB"]], ids=["default", "too generous"])
def test_a_layer_larger_than_the_card(budget):
    layer = ["bench", "conv-transpose", "--input-shape=1x40x30000x1", *LAYER, *budget]
    status, result = portmem(*layer, PORTMEM_EMULATE_MEMORY="4MiB")
    assert status == 0, result
    assert result["streamed"] and result["peak_reserved_bytes"] <= 4 << 20 < result["tensor_bytes"]


def test_the_workspace_gives_way_to_whole_pages():
    layer = ["conv-transpose", "--input-shape=1x512x4x4", "--out-channels=256", "--kernel-size=3"]
    _, found = portmem("report", *layer, "--stride=2", "--budget=11.9MiB", PORTMEM_POOL="mapped")
    assert found["fits"] and found["total_bytes"] <= 10 << 20


def test_a_device_error_leaves_the_old_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.ones((1, 2, 600, 1), np.float32))
    np.save("w.npy", np.ones((2, 1, 1, 1), np.float32))
    (tmp_path / "y.npy").write_text("old")
    run = ["run", "conv-transpose", "--input=x.npy", "--weight=w.npy", "--output=y.npy"]
    status, result = portmem(*run, "--budget=4KiB", PORTMEM_EMULATE_FAIL="cuEventSynchronize:719")
    assert status == 1 and "cuEventSynchronize" in result["error"]
    assert (tmp_path / "y.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["w.npy", "x.npy", "y.npy"]
