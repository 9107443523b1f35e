"""The conformance table's small cases under each tool of compute-sanitizer."""

from __future__ import annotations

import os
import re
import shutil

from scripts.gpu_bundle.part import FAILED, PASSED, SKIPPED, Host, Part, Row

# With no errors, racecheck counts hazards.
SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")
TOOLS = ["memcheck", "racecheck", "synccheck"]


def find_sanitizer() -> str | None:
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(f"{toolkit}/bin" for toolkit in toolkits if toolkit)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def run(host: Host) -> None:
    sanitizer = find_sanitizer()
    if not sanitizer:
        host.rows.append(Row("compute-sanitizer", SKIPPED, "it is not on PATH or in the toolkit"))
        return
    for tool in TOOLS:
        # Each test is a process. Some tests are refused by the driver on purpose.
        options = [
            "--target-processes",
            "all",
            "--report-api-errors",
            "no",
            "--error-exitcode",
            "1",
        ]
        row, output = host.run_conformance(
            tool, "small", under=[sanitizer, "--tool", tool, *options]
        )
        counts = [int(count) for count in SUMMARY.findall(output)]
        row.detail += f", {sum(counts)} errors" if counts else ", but the sanitizer gave no summary"
        if row.verdict == PASSED and (any(counts) or not counts):
            row.verdict = FAILED


PART = Part(run, weight=5, programs=["tests/conformance/conformance"])
