"""bf16, TF32 and f16, beside cuDNN and cuBLAS in the same types."""

import time

from scripts.gpu_bundle.part import SKIPPED, Host, Part, Row
from scripts.gpu_bundle.parts import p40_benchmark
from scripts.gpu_bundle.parts.p32_tensor import has_tensor_engine
from scripts.gpu_bundle.parts.p45_gemm import run_beside_cublas


def layers(host: Host, name: str, *options: str) -> None:
    p40_benchmark.run_beside_cudnn(host, name, *options)


def products(host: Host, name: str, *options: str) -> None:
    run_beside_cublas(host, name, "tensor", *options)


# The most wanted first.
BENCHMARKS = [
    ("layers-bf16", layers, ["--mode=bf16", "--layout=channels-first"]),
    ("layers-tf32", layers, ["--mode=tf32", "--layout=channels-first"]),
    ("products-bf16", products, ["--mode=bf16"]),
    ("products-tf32", products, ["--mode=tf32"]),
    ("gradients-bf16", layers, ["--mode=bf16", "--backward"]),
    ("layers-bf16-last", layers, ["--mode=bf16", "--layout=channels-last"]),
    ("layers-f16", layers, ["--mode=f16", "--layout=channels-first"]),
    ("products-f16", products, ["--mode=f16"]),
]
SMALL_BENCHMARKS = ("layers-bf16", "products-tf32")


def run(host: Host) -> None:
    if not has_tensor_engine(host, "tensor speed"):
        return
    longest = 0.0
    for name, benchmark, options in BENCHMARKS:
        if host.is_small and name not in SMALL_BENCHMARKS:
            continue
        if host.seconds_left() < longest:
            host.rows.append(Row(name, SKIPPED, "no time was left: try --only tensor_speed"))
            continue
        started = time.monotonic()
        benchmark(host, name, *options)
        longest = max(longest, time.monotonic() - started)


PART = Part(run, weight=20, programs=["tools/portmem"], files=p40_benchmark.PART.files)
