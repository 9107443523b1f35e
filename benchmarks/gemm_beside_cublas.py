"""Matrix products on a GPU: an engine and `vendor`, beside cuBLAS under PyTorch."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gemm_peer import time_cublas
from gemm_products import (
    is_large_square,
    list_products,
    make_product,
    name_of,
    run_portmem,
)
from harness import TENSOR_MODES, Result, print_header, print_row


def attempt(run: Callable[[], Result]) -> Result:
    try:
        return run()
    except (RuntimeError, OSError, ImportError, AssertionError) as error:
        return {"error": str(error).splitlines()[-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, help="the JSON file to write, after each product")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--emulated", action="store_true", help="one tiny product, and no times")
    parser.add_argument(
        "--mode", choices=TENSOR_MODES, help="for the tensor engine, not simt in f32"
    )
    options = parser.parse_args()
    own, dtype = ("tensor", options.mode) if options.mode else ("simt", "f32")
    products = [make_product((31, 29, 17, 1), dtype)] if options.emulated else list_products(dtype)
    rows = []
    print_header("m x n x k", f"{own}, ms", "vendor, ms", "PyTorch, ms")
    for product in products:
        device = f"--device={options.device}"
        results = {
            engine: attempt(partial(run_portmem, product, device, f"--engine={engine}"))
            for engine in (own, "vendor")
        }
        if options.emulated:
            results = {
                name: {k: r[k] for k in ("error", "tile") if k in r} for name, r in results.items()
            }
        else:
            on_device = {**product, "device": options.device}
            results["cublas"] = attempt(partial(time_cublas, on_device))
            cells = [r.get("error") or f"{r['seconds'] * 1e3:.3f}" for r in results.values()]
            print_row(name_of(product), *cells)
        rows.append({**product, "is_large_square": is_large_square(product), **results})
        options.figures.write_text(json.dumps({"version": 1, "rows": rows}, indent=2) + "\n")


if __name__ == "__main__":
    main()
