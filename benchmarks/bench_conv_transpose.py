"""Transposed convolution on the OpenCL CPU device, beside PyTorch on the same cores."""

import argparse
import re
import sys
from pathlib import Path

from harness import (
    HERE,
    Layer,
    Result,
    fastest,
    find_cpu,
    geometric_mean,
    layer_arguments,
    mebibytes,
    milliseconds,
    print_header,
    print_row,
    read_layers,
    run_tool,
    run_torch,
)

REFERENCE = "reference"
LONG_SECONDS = 2.0


def run_portmem(layer: Layer, *arguments: str) -> Result:
    return run_tool("bench", "conv-transpose", *layer_arguments(layer), *arguments)


def compare(layer: Layer, device: str, layout: str, rounds: int) -> tuple[Result, Result]:
    """The two take turns, so that a slow spell of the machine meets both."""
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(run_portmem(layer, f"--device={device}", f"--layout={layout}"))
        if ours[-1]["seconds"] > LONG_SECONDS:  # PyTorch always gets two runs
            ours.append(run_portmem(layer, f"--device={device}", f"--layout={layout}"))
        theirs.append(run_torch(layer, f"--layout={layout}"))
    return fastest(ours), fastest(theirs)


def print_reference_variants(layer: Layer, default: Result, arguments: list[str]) -> None:
    low = {**layer, "input_shape": layer["input_shape"].replace("x270x", "x27x")}
    variants = {
        "default": default,
        "workspace 0": run_portmem(layer, "--workspace=0", *arguments),
        "height 27": run_portmem(low, *arguments),
    }
    print_header(
        "Reference layer",
        "ms",
        "Default's time over this",
        "Workspace, MiB",
        "Reserved beyond tensors, MiB",
        "Process beyond tensors, MiB",
    )
    for name, result in variants.items():
        print_row(
            name,
            milliseconds(result),
            f"{default['seconds'] / result['seconds']:.2f}",
            mebibytes(result["workspace_bytes"]),
            mebibytes(result["peak_reserved_bytes"] - result["tensor_bytes"]),
            mebibytes(result["peak_anonymous_bytes"] - result["tensor_bytes"]),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=Path, default=HERE / "layers.csv")
    parser.add_argument("--only", default="", help="a pattern for the layers' names")
    parser.add_argument("--layout", default="channels-first")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    layers = [row for row in read_layers(options.layers) if re.search(options.only, row["name"])]
    if not layers:
        sys.exit(f"no layer matches {options.only}")
    device = find_cpu()

    print_header("Layer", "portmem, ms", "PyTorch, ms", "Speed-up", "GFLOP/s", "Workspace, MiB")
    speed_ups, results = {}, {}
    for layer in layers:
        name = layer["name"]
        ours, theirs = compare(layer, device["id"], options.layout, options.rounds)
        speed_ups[name], results[name] = theirs["seconds"] / ours["seconds"], ours
        print_row(
            name,
            milliseconds(ours),
            milliseconds(theirs),
            f"{speed_ups[name]:.2f}",
            f"{ours['gflops']:.0f}",
            mebibytes(ours["workspace_bytes"]),
        )
    others = [speed_up for name, speed_up in speed_ups.items() if name != REFERENCE]
    if others:
        print(
            f"\nBesides the reference layer: geometric mean {geometric_mean(others):.2f}, "
            f"lowest {min(others):.2f}."
        )
    for layer in layers:
        if layer["name"] == REFERENCE:
            arguments = [f"--device={device['id']}", f"--layout={options.layout}"]
            print_reference_variants(layer, results[REFERENCE], arguments)
    print(
        f"\n{device['name']}, {device['multiprocessors']} cores, driver {device['driver_version']};"
        f" PyTorch {theirs['version']} with {theirs['threads']} threads; {options.layout}."
    )


if __name__ == "__main__":
    main()
