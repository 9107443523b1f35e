"""The pool's tests on slabs and on mapped memory, and its speed beside other allocators."""

from __future__ import annotations

import json
import sys

from scripts.gpu_bundle.part import PASSED, ROOT, SKIPPED, Host, Outcome, Part, Row

TORCH_PEER = "benchmarks/pool_torch.py"


def add_figures(host: Host, outcome: Outcome) -> None:
    line = next(line for line in outcome.output.splitlines() if line.startswith("{"))
    for name, nanoseconds in json.loads(line).items():
        if nanoseconds is None:
            host.rows.append(Row(f"  {name}", SKIPPED, "this host does not have it"))
        else:
            detail = "it ran; nothing is timed here" if host.is_small else f"{nanoseconds:,} ns"
            host.rows.append(Row(f"  {name}", PASSED, detail))


def run(host: Host) -> None:
    for kind in ("slabs", "mapped"):
        command = [host.program("pool_on_device"), "--jobs=4"]
        host.run_tests(f"pool, {kind}", command, {"PORTMEM_POOL": kind})
    timed = host.run("pool speed", [host.program("pool_cuda"), "20" if host.is_small else "2000"])
    detail = timed.last_line() if timed.status else "a warm allocation and free of 4 to 68 KiB"
    host.rows.append(Row("pool speed", timed.verdict(), detail, timed.seconds))
    if timed.status == 0:
        add_figures(host, timed)
    command = [sys.executable, "-B", str(ROOT / TORCH_PEER), host.device]
    peer = host.run("pool speed, PyTorch", command)
    if peer.status == 0:
        add_figures(host, peer)
    else:
        host.rows.append(Row("  PyTorch", SKIPPED, peer.last_line()))


PART = Part(
    run,
    weight=3,
    programs=["tests/pool/pool_on_device", "benchmarks/pool_cuda"],
    files=[TORCH_PEER],
)
