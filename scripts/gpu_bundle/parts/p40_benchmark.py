"""Transposed convolution beside cuDNN. The log has the table of layers."""

from __future__ import annotations

import json
import sys
from typing import Any

from scripts.gpu_bundle.part import FAILED, PASSED, ROOT, SKIPPED, Host, Part, Row

SMALL_LAYERS = "scripts/gpu_bundle/small_layers.csv"


def compare(summary: dict[str, Any]) -> Row:
    name = f"  cuDNN {summary['math']}, {summary['layout']}"
    if summary["layers"] == 0:
        return Row(name, SKIPPED, "no layer ran on both: see the log, and set PYTHON to PyTorch's")
    if summary["mean_speed_up"] is None:
        return Row(name, PASSED, f"{summary['layers']} layers ran; emulated, so nothing is timed")
    reference = summary["reference_speed_up"]
    ours, theirs = (count / 2**20 for count in summary["most_workspace_bytes"])
    return Row(
        name,
        PASSED,
        f"speed-up {summary['mean_speed_up']:.2f} over {summary['layers']} layers"
        + (f", reference {reference:.2f}" if reference else "")
        + f"; workspace up to {ours:,.0f} MiB against {theirs:,.0f}",
    )


def run_beside_cudnn(host: Host, name: str, *options: str) -> None:
    path = host.results / f"{name}.json"
    path.unlink(missing_ok=True)
    command = [sys.executable, "-B", str(ROOT / "benchmarks/beside_cudnn.py"), str(path)]
    command += [f"--device={host.device}", *options]
    if host.is_small:
        command += [f"--layers={ROOT / SMALL_LAYERS}", "--peer-device=cpu"]
    outcome = host.run(name, command, {"PORTMEM_TOOL": host.program("portmem")})
    row = Row(name, outcome.verdict(), outcome.last_line(), outcome.seconds)
    host.rows.append(row)
    if not path.exists():
        return
    figures = json.loads(path.read_text())
    good = sum("error" not in figure["portmem"] for figure in figures["rows"])
    row.detail = f"{good} of {len(figures['rows'])} runs gave correct samples"
    if good < len(figures["rows"]):
        row.verdict = FAILED
    host.rows += map(compare, figures["summaries"])


def run(host: Host) -> None:
    run_beside_cudnn(host, "benchmark")


PART = Part(
    run,
    weight=12,
    programs=["tools/portmem"],
    files=["benchmarks/*.py", "benchmarks/*.csv", SMALL_LAYERS],
)
