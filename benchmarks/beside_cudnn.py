"""Transposed convolution on a CUDA device, beside cuDNN through PyTorch, in both layouts.

portmem computes in f32, and cuDNN in f32 and in TF32, unless --mode names one type for both.
PyTorch runs in this process, since starting it for each figure would take longer than all
of the figures.
"""

import argparse
import contextlib
import importlib
import importlib.util
import io
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import (
    HERE,
    PASSES,
    TENSOR_MODES,
    Layer,
    Result,
    geometric_mean,
    layer_arguments,
    mebibytes,
    print_header,
    print_row,
    read_layers,
    run_tool,
    shrink_reference,
)

FORMAT_VERSION = 1
LAYOUTS = ("channels-first", "channels-last")
REPEAT = "--repeat=10"


def run_peer(layer: Layer, device: str, *arguments: str) -> Result:
    peer = importlib.import_module("torch_peer")
    if device != "cpu":
        peer.torch.cuda.set_device(device)
    sys.argv[1:] = [json.dumps(layer), f"--device={device}", *arguments]
    try:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            peer.main()
    finally:
        peer.torch.cuda.empty_cache()
    return dict(json.loads(output.getvalue()))


def attempt(run: Callable[[], Result]) -> Result:
    """A layer that one side cannot run, as for want of memory, does not end the benchmark."""
    try:
        return run()
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        return {"error": str(error)}


def run_passes(command: list[str], backward: bool) -> Result:
    """The forward pass's figures, but the time of all passes and the largest workspace."""
    results = [run_tool(*command, *options) for options in (PASSES if backward else PASSES[:1])]
    return {
        **results[0],
        "seconds": sum(result["seconds"] for result in results),
        "workspace_bytes": max(result["workspace_bytes"] for result in results),
    }


def peer_modes(options: argparse.Namespace) -> list[str]:
    return [options.mode] if options.mode else ["f32", "tf32"]


def measure(layer: Layer, layout: str, options: argparse.Namespace) -> Result:
    common = [f"--layout={layout}", REPEAT]
    ours = [
        "bench",
        "conv-transpose",
        *layer_arguments(layer),
        f"--device={options.device}",
        *common,
    ]
    ours += [TENSOR_MODES[options.mode]] if options.mode else []
    theirs = [options.peer_device or options.device, *common]
    theirs += ["--backward"] if options.backward else []
    sides = {"portmem": attempt(lambda: run_passes(ours, options.backward))}
    if importlib.util.find_spec("torch"):
        for mode in peer_modes(options):
            sides[mode] = attempt(partial(run_peer, layer, *theirs, f"--mode={mode}"))
    if sides["portmem"].get("device_name", "").endswith("(emulated)"):
        for result in sides.values():
            result.update(seconds=None, gflops=None)
    return {"layer": layer["name"], "layout": layout, **sides}


def print_figures(row: Result, modes: list[str]) -> None:
    results = [row.get(side, {}) for side in ("portmem", *modes)]
    times = [f"{r['seconds'] * 1e3:,.3f}" if r.get("seconds") else "-" for r in results]
    peaks = [mebibytes(r["workspace_bytes"]) if "workspace_bytes" in r else "-" for r in results]
    print_row(row["layer"], row["layout"], *times, *peaks)


def summarise(rows: list[Result], layout: str, side: str) -> Result:
    """How portmem compares with one side of cuDNN, over the layers that both have run."""
    pairs = {
        row["layer"]: (row["portmem"], row[side])
        for row in rows
        if row["layout"] == layout
        and "seconds" in row["portmem"]
        and "seconds" in row.get(side, {})
    }
    ratios = {name: b["seconds"] / a["seconds"] for name, (a, b) in pairs.items() if a["seconds"]}
    return {
        "layout": layout,
        "math": side,
        "layers": len(pairs),
        "reference_speed_up": ratios.get("reference"),
        "mean_speed_up": geometric_mean(ratios.values()) if ratios else None,
        "most_workspace_bytes": [
            max((pair[i].get("workspace_bytes", 0) for pair in pairs.values()), default=0)
            for i in range(2)
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, help="a JSON file, written again after each layer")
    parser.add_argument("--layers", type=Path, default=HERE / "layers.csv")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--peer-device", help="PyTorch's; by default the same")
    parser.add_argument("--backward", action="store_true", help="with gradients; channels-first")
    parser.add_argument("--mode", choices=TENSOR_MODES)
    parser.add_argument("--layout", choices=LAYOUTS, help="by default both")
    options = parser.parse_args()
    layouts = [options.layout] if options.layout else LAYOUTS[: 1 if options.backward else 2]
    layers, modes = read_layers(options.layers), peer_modes(options)
    names = ["portmem", *(f"cuDNN {mode}" for mode in modes)]
    titles = [f"{name}, {unit}" for unit in ("ms", "MiB beyond tensors") for name in names]
    print_header("Layer", "Layout", *titles)
    rows = []
    for layer in map(shrink_reference, layers) if options.backward else layers:
        for layout in layouts:
            rows.append(measure(layer, layout, options))
            print_figures(rows[-1], modes)
        summaries = [summarise(rows, layout, mode) for layout in layouts for mode in modes]
        figures = {"version": FORMAT_VERSION, "summaries": summaries, "rows": rows}
        unfinished = options.figures.with_suffix(".unfinished")
        unfinished.write_text(json.dumps(figures, indent=1) + "\n")
        unfinished.replace(options.figures)


if __name__ == "__main__":
    main()
