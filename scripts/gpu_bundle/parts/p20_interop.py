"""A program's own CUDA context, streams, pointers and graphs."""

from scripts.gpu_bundle.part import Host, Part


def run(host: Host) -> None:
    host.run_tests("streams and graphs", [host.program("cuda_interop"), "--jobs=4"])


PART = Part(run, weight=1, programs=["tests/cuda/cuda_interop"])
