"""PyTorch's warm CUDA allocation and free, in nanoseconds, as JSON. It includes Python's calls."""

import json
import random
import sys
import time

import torch

LIVE_BLOCKS = 10
PAIRS = 20000


def main() -> None:
    if not torch.cuda.is_available():
        print(json.dumps({"PyTorch, from Python": None}))
        return
    torch.cuda.set_device(int(sys.argv[1].partition(":")[2] or 0))
    stream = torch.cuda.current_stream().cuda_stream
    take = torch._C._cuda_cudaCachingAllocator_raw_alloc
    give = torch._C._cuda_cudaCachingAllocator_raw_delete
    rng = random.Random(1)
    held = [take(4096, stream) for _ in range(LIVE_BLOCKS)]
    work = [(rng.randrange(LIVE_BLOCKS), 4096 + rng.randrange(65536)) for _ in range(PAIRS)]
    times = []
    for _ in range(7):
        start = time.perf_counter_ns()
        for slot, size in work:
            give(held[slot])
            held[slot] = take(size, stream)
        times.append((time.perf_counter_ns() - start) / PAIRS)
    print(json.dumps({"PyTorch, from Python": round(min(times))}))


if __name__ == "__main__":
    main()
