"""The PyTorch layers on CUDA tensors. In the small mode the tensors are on the CPU."""

import re
import sys

from scripts.gpu_bundle.part import ROOT, SKIPPED, Host, Part, Row

NAME = "PyTorch layers"
TESTS = "tests/python/on_gpu.py"
PROBE = """import numpy, sys, torch
assert torch.__version__ >= "2.4", "PyTorch is older than 2.4"
assert sys.argv[1] == "cpu" or torch.cuda.is_available(), "PyTorch has no CUDA device"
"""


def run(host: Host) -> None:
    device = "cpu" if host.is_small else host.device
    probe = host.run("PyTorch probe", [sys.executable, "-c", PROBE, device])
    if probe.status != 0:
        verdict = SKIPPED if probe.status else probe.verdict()
        host.rows.append(Row(NAME, verdict, probe.last_line(), probe.seconds))
        return
    variables = {
        "PYTHONPATH": f"{ROOT / 'python'}:{host.environment['PYTHONPATH']}",
        "PORTMEM_LIBRARY": str(ROOT / "lib/libportmem.so.0"),
        "PORTMEM_TEST_TENSORS": device,
    }
    # The library needs this one of the bundle's, and the others could upset PyTorch.
    if (loader := ROOT / "lib/libOpenCL.so.1").exists():
        variables["PORTMEM_TEST_PRELOAD"] = str(loader)
    outcome = host.run(NAME, [sys.executable, "-B", str(ROOT / TESTS)], variables)
    ran = re.search(r"^Ran (\d+ tests).*\s+(OK|FAILED)(.*)", outcome.output, re.MULTILINE)
    detail = f"{ran[1]} on {device}{ran[3]}" if ran else outcome.last_line()
    host.rows.append(Row(NAME, outcome.verdict(), detail, probe.seconds + outcome.seconds))


PART = Part(
    run,
    weight=4,
    programs=["tools/portmem"],
    files=["python/portmem/**/*.py", "tests/python/layers.py", TESTS],
)
