"""Times one transposed convolution in PyTorch, as `portmem bench` does, and prints JSON."""

import argparse
import json
import time

import torch
from harness import TORCH_TYPES

MOST_RUNS = 200
SECONDS = 2.0


def axes(text: str) -> tuple[int, ...]:
    return tuple(int(size) for size in text.split("x"))


def to_channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layer", type=json.loads, help="a row of layers.csv, as JSON")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--layout", default="channels-first")
    parser.add_argument("--mode", choices=TORCH_TYPES, default="f32")
    parser.add_argument("--backward", action="store_true", help="with all its gradients")
    parser.add_argument("--repeat", type=int)
    options = parser.parse_args()
    layer, on_gpu = options.layer, options.device != "cpu"
    torch.backends.cudnn.allow_tf32 = options.mode == "tf32"
    torch.backends.cudnn.benchmark = True

    def random(*shape: int) -> torch.Tensor:
        dtype = getattr(torch, TORCH_TYPES[options.mode])
        return torch.empty(shape, device=options.device, dtype=dtype).uniform_(-1, 1)

    shape, groups = axes(layer["input_shape"]), int(layer["groups"])
    out_channels = int(layer["out_channels"])
    x = random(*shape)
    weight = random(shape[1], out_channels // groups, *axes(layer["kernel_size"]))
    bias = random(out_channels) if layer["bias"] == "1" else None
    if options.layout == "channels-last":
        x, weight = to_channels_last(x), to_channels_last(weight)
    convolve = getattr(torch.nn.functional, f"conv_transpose{len(shape) - 2}d")
    geometry = [axes(layer[key]) for key in ("stride", "padding", "output_padding")]
    operands = [tensor for tensor in (x, weight, bias) if tensor is not None]
    for tensor in operands:
        tensor.requires_grad_(options.backward)

    def run() -> tuple[float, int]:
        """The seconds, and the bytes of the results."""
        started = time.perf_counter()
        output = convolve(x, weight, bias, *geometry, groups)
        results = [output]
        if options.backward:  # the output stands in for its gradient, which saves memory
            results += torch.autograd.grad(output, operands, output.detach())
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - started, sum(result.nbytes for result in results)

    warm_up, output_bytes = run()
    result = {"version": torch.__version__, "threads": torch.get_num_threads()}
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
        warm_up, _ = run()  # the first run also searched cuDNN's algorithms
        held = torch.cuda.memory_allocated() + output_bytes
        result["workspace_bytes"] = torch.cuda.max_memory_allocated() - held
    repeat = options.repeat or max(2, min(MOST_RUNS, int(SECONDS / warm_up)))
    result["seconds"] = min(run()[0] for _ in range(repeat))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
