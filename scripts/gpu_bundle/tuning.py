"""Tunes the table's layers and a few GEMMs, and gathers the records as built-in defaults."""

from __future__ import annotations

import tempfile
from pathlib import Path

from gemm_products import make_product, name_of
from harness import geometric_mean, layer_arguments

from .host import Host, unfinished
from .results import PASSED, Row
from .speed import compile_ahead, layer_request, layers_of, run_tool

GEMMS = [(4096, 4096, 4096), (1024, 1024, 1024), (256, 256, 256), (64, 64, 262144)]


def tune(host: Host, row: Row) -> None:
    requests, arguments = {}, {}
    for name, layer in layers_of(host).items():
        # A record serves one size of element.
        for dtype in ("f32", "bf16"):
            case = f"{name}, {dtype}"
            requests[case] = {**layer_request(layer, dtype), "all_candidates": True}
            arguments[case] = ["conv-transpose", *layer_arguments(layer), f"--dtype={dtype}"]
    for m, n, k in [] if host.is_small else GEMMS:
        gemm = make_product((m, n, k, 1))
        requests[name_of(gemm)] = {"gemm": gemm, "all_candidates": True}
        arguments[name_of(gemm)] = ["gemm", f"--m={m}", f"--n={n}", f"--k={k}"]
    compile_ahead(host, row, requests)

    # The kernels are shared, but not the records: other rows measure what a new user gets.
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "kernels").symlink_to(Path(host.environment["PORTMEM_CACHE_DIR"], "kernels"))
        repeat = "--repeat=1" if host.is_small else "--repeat=5"
        for name in unfinished(row):
            command = ["tune", *arguments[name], repeat]
            row.cases[name] = run_tool(host, row, command, {"PORTMEM_CACHE_DIR": cache})
        records = [path.read_text() for path in sorted(Path(cache).glob("tuning/*.txt"))]

    # An emulated time is no ground for a default.
    if host.is_small or not row.cases_with(PASSED):
        return
    with (host.results.scratch / "tuning_defaults.txt").open("a") as defaults:
        defaults.writelines(f"\n{record}" for record in records)
    ratios = [case["seconds"] / case["untuned_seconds"] for case in row.cases_with(PASSED).values()]
    row.detail = f"{row.counts()}; untuned reaches {geometric_mean(ratios):.2f} of tuned"
