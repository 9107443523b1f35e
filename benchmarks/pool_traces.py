"""Allocation traces for the pool: generators, files, and a model of PyTorch's allocator."""

import bisect
import csv
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

MIB = 1 << 20

Block = tuple[int, int, int]  # lower, upper, size


def read_trace(path: Path) -> list[Block]:
    with path.open(newline="") as table:
        return [(int(r["lower"]), int(r["upper"]), int(r["size"])) for r in csv.DictReader(table)]


def write_trace(path: Path, blocks: Iterable[Block]) -> Path:
    rows = (f"{i},{lower},{upper},{size}\n" for i, (lower, upper, size) in enumerate(blocks))
    path.write_text("id,lower,upper,size\n" + "".join(rows))
    return path


def random_lifetimes(count: int, mean_lifetime: int, seed: int, least: int = 4096) -> list[Block]:
    """Sizes are spread evenly over sixteen powers of two."""
    rng = random.Random(seed)
    return [
        (i, i + 1 + int(rng.expovariate(1 / mean_lifetime)), int(least * 2 ** rng.uniform(0, 16)))
        for i in range(count)
    ]


def batches(batch_sizes: Iterable[int], sample_bytes: Sequence[int]) -> list[Block]:
    """A forward and a backward pass for each batch size."""
    period = 2 * len(sample_bytes)
    return [
        (step * period + layer, (step + 1) * period - 1 - layer, batch * size)
        for step, batch in enumerate(batch_sizes)
        for layer, size in enumerate(sample_bytes)
    ]


def generated_traces() -> dict[str, list[Block]]:
    rng = random.Random(1)
    layers = [4096 * (1 + layer * layer % 7) for layer in range(24)]
    return {
        "rising batch sizes": batches(range(1, 1001), layers),
        "random batch sizes": batches((rng.randint(1, 1000) for _ in range(1000)), layers),
        "random lifetimes": random_lifetimes(4000, 300, seed=1),
    }


def scaled(blocks: Sequence[Block], seed: int) -> list[Block]:
    """The same lifetimes, with each distinct size scaled by its own factor."""
    factors = {size: random.Random(size + seed).uniform(0.7, 1.4) for _, _, size in blocks}
    return [(lower, upper, int(size * factors[size]) + 1) for lower, upper, size in blocks]


def repeated(blocks: Sequence[Block], rounds: int) -> list[Block]:
    period = max(upper for _, upper, _ in blocks) + 1
    return [(a + i * period, b + i * period, size) for i in range(rounds) for a, b, size in blocks]


class TorchPool:
    """One of the two pools of PyTorch's default allocator: best fit, in segments that stay."""

    def __init__(self, least_remainder: int) -> None:
        self.least_remainder = least_remainder
        self.by_size: list[tuple[int, int]] = []
        self.size_at: dict[int, int] = {}
        self.start_of: dict[int, int] = {}
        self.next_address = 0
        self.reserved = 0

    def add(self, address: int, size: int) -> None:
        bisect.insort(self.by_size, (size, address))
        self.size_at[address] = size
        self.start_of[address + size] = address

    def remove(self, address: int) -> int:
        size = self.size_at.pop(address)
        del self.start_of[address + size]
        del self.by_size[bisect.bisect_left(self.by_size, (size, address))]
        return size

    def allocate(self, size: int) -> tuple[int, int]:
        if not self.by_size or self.by_size[-1][0] < size:
            rounded = -(-size // (2 * MIB)) * 2 * MIB
            segment = 20 * MIB if MIB < size < 10 * MIB else rounded
            self.add(self.next_address, segment)
            self.next_address += segment + MIB  # segments never merge
            self.reserved += segment
        address = self.by_size[bisect.bisect_left(self.by_size, (size, 0))][1]
        whole = self.remove(address)
        if whole - size < self.least_remainder:
            return address, whole
        self.add(address + size, whole - size)
        return address, size

    def free(self, address: int, size: int) -> None:
        if address + size in self.size_at:
            size += self.remove(address + size)
        if address in self.start_of:
            address = self.start_of[address]
            size += self.remove(address)
        self.add(address, size)


def torch_reserved_bytes(blocks: Sequence[Block]) -> int:
    small, large = TorchPool(512), TorchPool(MIB + 1)
    frees = [(upper, False, i) for i, (_, upper, _) in enumerate(blocks)]
    allocations = [(lower, True, i) for i, (lower, _, _) in enumerate(blocks)]
    placed = {}
    for _, is_allocation, i in sorted(frees + allocations):
        size = max(-(-blocks[i][2] // 512), 1) * 512
        pool = small if size <= MIB else large
        if is_allocation:
            placed[i] = pool.allocate(size)
        else:
            pool.free(*placed.pop(i))
    return small.reserved + large.reserved
