"""`tune` never records a candidate that is fast because it is wrong."""

import json
import os

import pytest

# The product of test_report.py, whose kernels are then compiled once.
PRODUCT = ["gemm", "--m=8", "--n=8", "--k=8", "--workspace=1MiB"]
ENV = {"PORTMEM_CACHE_DIR": "cache", "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable"}


@pytest.mark.parametrize("rank", [0, 1], ids=["the planner's choice", "one after a right one"])
def test_a_wrong_candidate_is_reported_and_loses(tool, rank):
    tile = tool.json("report", *PRODUCT, env=ENV)["candidates"][rank]["tile"]
    tool.path = os.environ["PORTMEM_SPOILED_TOOL"]
    env = {**ENV, "SPOILED_TILE": tile}
    done = tool("tune", *PRODUCT, "--engine=cpu", "--repeat=1", "--json", env=env)
    tuned = json.loads(done.stdout)
    assert done.returncode == 1 and f"please report tile {tile}" in tuned["error"]
    assert [c["tile"] for c in tuned["candidates"] if c["fault"]] == [tile]
    later = tool.json("bench", *PRODUCT, "--engine=cpu", "--repeat=1", env=env)
    assert later["tile"] == tuned["tile"] != tile
