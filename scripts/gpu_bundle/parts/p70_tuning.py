"""Tunes the table's layers and a few products, and gathers the records as built-in defaults."""

from __future__ import annotations

import importlib
import json
import sys

from scripts.gpu_bundle.part import FAILED, OUT_OF_TIME, PASSED, ROOT, Host, Part, Row
from scripts.gpu_bundle.parts.p40_benchmark import SMALL_LAYERS

NAME = "tuning"
DOES_NOT_FIT = 3
PRODUCTS = [(4096, 4096, 4096), (1024, 1024, 1024), (256, 256, 256), (64, 64, 262144)]

sys.path.insert(0, str(ROOT / "benchmarks"))
harness = importlib.import_module("harness")


def list_problems(is_small: bool) -> dict[str, list[str]]:
    layers = harness.read_layers(ROOT / (SMALL_LAYERS if is_small else "benchmarks/layers.csv"))
    problems = {row["name"]: ["conv-transpose", *harness.layer_arguments(row)] for row in layers}
    for m, n, k in [] if is_small else PRODUCTS:
        problems[f"gemm {m}x{n}x{k}"] = ["gemm", f"--m={m}", f"--n={n}", f"--k={k}"]
    return problems


def run(host: Host) -> None:
    # Apart from the other parts' cache, so that they measure what a new user gets.
    cache = host.results / "tuning-cache"
    problems = list_problems(host.is_small)
    options = ["--json", "--repeat=1" if host.is_small else "--repeat=5"]
    row = Row(NAME, PASSED, "")
    figures, faults = {}, []
    for name, arguments in problems.items():
        command = [host.program("portmem"), "tune", *arguments, *options]
        outcome = host.run(f"{NAME} {name}", command, {"PORTMEM_CACHE_DIR": str(cache)})
        row.seconds += outcome.seconds
        if outcome.status is None:
            break
        if outcome.status == 0:
            start = outcome.output.index("{\n")
            figures[name] = json.JSONDecoder().raw_decode(outcome.output, start)[0]
        elif outcome.status != DOES_NOT_FIT:
            faults.append(name)
    row.verdict = FAILED if faults else PASSED if figures else OUT_OF_TIME
    row.detail = f"{len(figures)} of {len(problems)} problems"
    if faults:
        row.detail += f"; failed: {', '.join(faults)}"
    host.rows.append(row)
    # An emulated time is no ground for a default.
    if host.is_small or not figures:
        return
    ratios = [found["seconds"] / found["untuned_seconds"] for found in figures.values()]
    row.detail += f"; untuned reaches {harness.geometric_mean(ratios):.2f} of tuned"
    (host.results / "tuning.json").write_text(json.dumps(figures, indent=2) + "\n")
    records = [path.read_text() for path in sorted(cache.glob("tuning/*.txt"))]
    (host.results / "tuning_defaults.txt").write_text("".join(f"\n{text}" for text in records))


PART = Part(
    run,
    weight=6,
    programs=["tools/portmem"],
    files=["benchmarks/harness.py", "benchmarks/layers.csv", SMALL_LAYERS],
)
