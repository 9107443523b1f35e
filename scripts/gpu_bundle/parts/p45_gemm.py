"""Matrix products through the real cuBLASLt, and their speed beside cuBLAS."""

from __future__ import annotations

import json
import sys
from typing import Any

from scripts.gpu_bundle.part import FAILED, PASSED, ROOT, SKIPPED, Host, Part, Row


def compare(rows: list[dict[str, Any]], engine: str, name: str) -> Row:
    ratios = [
        row["cublas"]["seconds"] / row[engine]["seconds"]
        for row in rows
        if "seconds" in row[engine] and "seconds" in row.get("cublas", {})
    ]
    if not ratios:
        return Row(name, SKIPPED, "none was timed on both: it takes a card, and PyTorch in PYTHON")
    return Row(
        name, PASSED, f"{engine} has {min(ratios):.2f} to {max(ratios):.2f} of cuBLAS's speed"
    )


def run_beside_cublas(host: Host, name: str, engine: str, *options: str) -> None:
    path = host.results / f"{name}.json"
    path.unlink(missing_ok=True)
    command = [sys.executable, "-B", str(ROOT / "benchmarks/gemm_beside_cublas.py"), str(path)]
    command += [f"--device={host.device}", *options, *(["--emulated"] if host.is_small else [])]
    outcome = host.run(name, command, {"PORTMEM_TOOL": host.program("portmem")})
    rows = json.loads(path.read_text())["rows"] if path.exists() else []
    good = sum("error" not in figure[engine] for figure in rows)
    verdict = outcome.verdict() if good == len(rows) else FAILED
    detail = f"{good} of {len(rows)} runs gave correct samples"
    host.rows.append(Row(name, verdict, detail, outcome.seconds))
    squares = [row for row in rows if row["is_large_square"]]
    skinny = [row for row in rows if min(row["m"], row["n"]) <= 16]
    host.rows.append(compare(squares, engine, "  large squares"))
    host.rows.append(compare(skinny, engine, "  skinny shapes"))


def run(host: Host) -> None:
    cases = "vendor/random_in_f32" if host.is_small else "*"
    row, output = host.run_tests("cuBLASLt", [host.program("gemm_vendor"), f"--filter={cases}"])
    if "needs a libcublasLt" in output:
        row.verdict, row.detail = SKIPPED, "cuBLAS is not on LD_LIBRARY_PATH"
    run_beside_cublas(host, "products", "simt")


PART = Part(
    run,
    weight=10,
    programs=["tools/portmem", "tests/gemm/gemm_vendor"],
    files=["benchmarks/*.py"],
)
