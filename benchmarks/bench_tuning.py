"""The untuned plan against the tuned one over a table of layers, and the time of planning."""

import argparse
import os
import tempfile
from pathlib import Path

from harness import (
    HERE,
    geometric_mean,
    layer_arguments,
    milliseconds,
    print_header,
    print_row,
    read_layers,
    run_tool,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=Path, default=HERE / "layers.csv", help="the table")
    parser.add_argument("--only", action="append", help="a layer's name")
    given = parser.parse_args()
    layers = [
        row for row in read_layers(given.layers) if not given.only or row["name"] in given.only
    ]
    if not layers:
        parser.error(f"{given.layers} has no such layer")

    print("\nEach candidate's best run, in one process. The ratio is tuned over untuned time.")
    print_header("Layer", "Untuned, ms", "Tuned, ms", "Ratio", "Planning, us", "Tuned tile")
    ratios, planning = [], []
    with tempfile.TemporaryDirectory() as records:
        # The user's own records stay as they are.
        os.environ["PORTMEM_CACHE_DIR"] = records
        for layer in layers:
            tuned = run_tool("tune", "conv-transpose", *layer_arguments(layer))
            ratios.append(tuned["seconds"] / tuned["untuned_seconds"])
            planning.append(tuned["planning_seconds"] * 1e6)
            print_row(
                layer["name"],
                milliseconds({"seconds": tuned["untuned_seconds"]}),
                milliseconds(tuned),
                f"{ratios[-1]:.2f}",
                f"{planning[-1]:,.0f}",
                "the same" if tuned["tile"] == tuned["untuned_tile"] else tuned["tile"],
            )
    print(
        f"\nGeometric mean {geometric_mean(ratios):.3f}; planning at most {max(planning):,.0f} us."
    )


if __name__ == "__main__":
    main()
