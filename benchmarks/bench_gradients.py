"""Forward plus backward on the OpenCL CPU device, beside PyTorch on the same cores."""

import argparse
import re
import sys
from pathlib import Path

from harness import (
    HERE,
    PASSES,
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
    shrink_reference,
)


def compare(layer: Layer, device: str, layout: str, rounds: int) -> tuple[list[Result], Result]:
    """The two take turns, so that a slow spell of the machine meets both."""
    command = ["bench", "conv-transpose", *layer_arguments(layer)]
    command += [f"--device={device}", f"--layout={layout}"]
    ours: list[list[Result]] = [[] for _ in PASSES]
    theirs = []
    for _ in range(rounds):
        for results, arguments in zip(ours, PASSES, strict=True):
            results.append(run_tool(*command, *arguments))
        theirs.append(run_torch(layer, f"--layout={layout}", "--backward"))
    return [fastest(results) for results in ours], fastest(theirs)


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

    print_header(
        "Layer",
        "Forward, ms",
        "Input, ms",
        "Weights and bias, ms",
        "PyTorch in all, ms",
        "Speed-up",
        "Workspace, MiB",
    )
    speed_ups = []
    for layer in map(shrink_reference, layers):
        ours, theirs = compare(layer, device["id"], options.layout, options.rounds)
        speed_ups.append(theirs["seconds"] / sum(result["seconds"] for result in ours))
        print_row(
            layer["name"],
            *map(milliseconds, [*ours, theirs]),
            f"{speed_ups[-1]:.2f}",
            mebibytes(max(result["workspace_bytes"] for result in ours)),
        )
    print(f"\nGeometric mean {geometric_mean(speed_ups):.2f}, lowest {min(speed_ups):.2f}.")
    print(
        f"\n{device['name']}, {device['multiprocessors']} cores, driver {device['driver_version']};"
        f" PyTorch {theirs['version']} with {theirs['threads']} threads; {options.layout}."
    )


if __name__ == "__main__":
    main()
