"""Windows and streaming on the card. The benchmark's log has the speed against resident tensors."""

import os
import sys

from scripts.gpu_bundle.part import MAX_JOBS, PASSED, ROOT, SKIPPED, Host, Part, Row

NAME = "streaming speed"


def run(host: Host) -> None:
    cases = "stream_failures/*" if host.is_small else "*"
    jobs = min(MAX_JOBS, len(os.sched_getaffinity(0)))
    host.run_tests("streaming", [host.program("streaming"), f"--jobs={jobs}", f"--filter={cases}"])
    if host.is_small:
        host.rows.append(Row(NAME, SKIPPED, "it takes a card"))
        return
    script = str(ROOT / "benchmarks/bench_streaming.py")
    command = [sys.executable, "-B", script, f"--device={host.device}"]
    outcome = host.run(NAME, command, {"PORTMEM_TOOL": host.program("portmem")})
    row = Row(NAME, outcome.verdict(), outcome.last_line(), outcome.seconds)
    if row.verdict == PASSED:
        table = [line.split("|") for line in outcome.output.splitlines() if "--budget" in line]
        row.detail = "; ".join(f"{cells[1].strip()}: {cells[2].strip()} s" for cells in table)
    host.rows.append(row)


PART = Part(
    run,
    weight=6,
    programs=["tools/portmem", "tests/stream/streaming"],
    files=["benchmarks/*.py", "benchmarks/*.csv"],
)
