"""An input beyond its limit is refused before it is read."""

import os
import subprocess

import pytest

PASTED = [
    ["occupancy", "--threads=32", "--device"],
    ["occupancy", "--threads=32", "--device=h100", "--ptxas-log"],
]


@pytest.mark.parametrize(
    ("command", "limit", "words"),
    [(["replay"], 4 << 30, "over 4.00 GiB"), *((c, 64 << 20, "over 64.00 MiB") for c in PASTED)],
)
def test_a_huge_file(tool, command, limit, words):
    (tool.folder / "huge").touch()
    os.truncate("huge", limit + 1)
    assert words in tool.refusal(*command, "huge")


def test_a_pipe_that_never_ends(tool):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert "over 64.00 MiB" in tool.refusal(*PASTED[0], "/dev/stdin", stdin=endless.stdout)
