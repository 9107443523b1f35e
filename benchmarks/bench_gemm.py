"""Matrix products on the OpenCL CPU device, beside OpenBLAS and CLBlast on the same cores."""

import argparse
import os
import re

from gemm_products import (
    Product,
    is_large_square,
    list_products,
    make_product,
    name_of,
    run_peer,
    run_portmem,
)
from harness import Result, fastest, find_cpu, geometric_mean, print_header, print_row

TINY_RUNS = 2000


def measure(product: Product, device: str, peers: list[str], rounds: int) -> dict[str, Result]:
    """All take turns, so that a slow spell of the machine meets each."""
    results: dict[str, list[Result]] = {name: [] for name in ["portmem", "no workspace", *peers]}
    for _ in range(rounds):
        ours = run_portmem(product, device, f"--workspace={1 << 62}")
        results["portmem"].append(ours)
        has_workspace = ours["workspace_bytes"] > 0
        results["no workspace"].append(
            run_portmem(product, device, "--workspace=0") if has_workspace else ours
        )
        for peer in peers:
            results[peer].append(run_peer(peer, product))
    return {name: fastest(runs) for name, runs in results.items()}


def print_table(products: list[Product], device: str, peers: list[str], rounds: int) -> None:
    titles = ["GFLOP/s", "Workspace, bytes", "GFLOP/s with none", *(f"Over {p}" for p in peers)]
    print_header(f"m x n x k, {products[0]['dtype']}", *titles)
    speed_ups: dict[str, list[float]] = {peer: [] for peer in peers}
    for product in products:
        results = measure(product, device, peers, rounds)
        ours = results["portmem"]
        for peer in peers:
            speed_ups[peer].append(results[peer]["seconds"] / ours["seconds"])
        print_row(
            name_of(product),
            f"{ours['gflops']:.0f}",
            f"{ours['workspace_bytes']:,}",
            f"{results['no workspace']['gflops']:.0f}",
            *(f"{speed_ups[peer][-1]:.2f}" for peer in peers),
        )
    print()
    for peer, ratios in speed_ups.items():
        squares = [ratios[i] for i, product in enumerate(products) if is_large_square(product)]
        print(
            f"Over {peer} {results[peer].get('version', 'with its best parameters')}: "
            f"geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}"
            + (f", lowest square from 1024 {min(squares):.2f}." if squares else ".")
        )


def print_tiny_product(device: str) -> None:
    ours = run_portmem(make_product((1, 10, 1000, 1)), device, f"--repeat={TINY_RUNS}")
    empty = run_peer("empty", {"repeat": TINY_RUNS})
    print(
        f"\n1x10x1000: {ours['seconds'] * 1e6:.1f} us with {ours['workspace_bytes']} bytes of "
        f"workspace; an empty kernel {empty['seconds'] * 1e6:.1f} us."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the products' names")
    parser.add_argument("--dtype", action="append", choices=["f32", "f64"])
    parser.add_argument("--peer", action="append", choices=["openblas", "clblast"])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    # OpenBLAS is to find its best kernels, and to use every core.
    for name in [name for name in os.environ if name.startswith(("OPENBLAS_", "OMP_NUM"))]:
        del os.environ[name]
    cpu = find_cpu()
    device = f"--device={cpu['id']}"
    for dtype in options.dtype or ["f32", "f64"]:
        products = [p for p in list_products(dtype) if re.search(options.only, name_of(p))]
        if not products:
            parser.error(f"no product matches {options.only}")
        # CLBlast's best parameters are known for f32 alone.
        peers = [
            p for p in options.peer or ["openblas", "clblast"] if (p, dtype) != ("clblast", "f64")
        ]
        print_table(products, device, peers, options.rounds)
    print_tiny_product(device)
    print(f"\n{cpu['name']}, {cpu['multiprocessors']} cores, driver {cpu['driver_version']}.")


if __name__ == "__main__":
    main()
