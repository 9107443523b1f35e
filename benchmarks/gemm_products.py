"""The matrix products that are timed, and how to time one."""

import json
import sys
from typing import Any

from harness import HERE, TENSOR_MODES, WARM_MEMORY, Result, run_json, run_tool

Product = dict[str, Any]

# m, n, k and batch.
SHAPES = [(side, side, side, 1) for side in (256, 512, 1024, 2048, 4096)] + [
    (1000, 999, 1001, 1),
    (1, 4096, 4096, 1),
    (16, 4096, 4096, 1),
    (4096, 16, 4096, 1),
    (64, 64, 262144, 1),
    (128, 128, 128, 64),
]


def make_product(shape: tuple[int, ...], dtype: str = "f32", transpose_b: bool = False) -> Product:
    return {
        "m": shape[0],
        "n": shape[1],
        "k": shape[2],
        "batch": shape[3],
        "dtype": dtype,
        "transpose_b": transpose_b,
    }


def list_products(dtype: str) -> list[Product]:
    return [make_product(shape, dtype, turned) for shape in SHAPES for turned in (False, True)]


def name_of(product: Product) -> str:
    batch = f"{product['batch']} of " if product["batch"] > 1 else ""
    turned = ", B transposed" if product["transpose_b"] else ""
    return f"{batch}{product['m']}x{product['n']}x{product['k']}{turned}"


def is_large_square(product: Product) -> bool:
    return bool(product["m"] == product["n"] == product["k"] >= 1024)


def run_portmem(product: Product, *arguments: str) -> Result:
    options = [f"--{key}={product[key]}" for key in ("m", "n", "k", "batch")]
    options.append(TENSOR_MODES.get(product["dtype"], f"--dtype={product['dtype']}"))
    options += ["--transpose-b"] if product["transpose_b"] else []
    return run_tool("bench", "gemm", *options, *arguments)


def run_peer(peer: str, product: Product, python: str = sys.executable) -> Result:
    return run_json([python, str(HERE / "gemm_peer.py"), peer, json.dumps(product)], WARM_MEMORY)
