"""The README's C program is the example that the build makes, and it works."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_readme_shows_the_example():
    shown = re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert shown[1] in (ROOT / "examples/upsample.c").read_text()


def test_the_example_upsamples():
    if "PORTMEM_UPSAMPLE_EXAMPLE" not in os.environ:
        pytest.skip("the examples are turned off")
    output = subprocess.check_output([os.environ["PORTMEM_UPSAMPLE_EXAMPLE"]], text=True)
    assert "last row: 7 7 8 8" in output
