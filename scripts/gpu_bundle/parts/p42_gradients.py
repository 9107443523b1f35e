"""Forward plus backward beside cuDNN. The log has the table of layers."""

from scripts.gpu_bundle.part import Host, Part
from scripts.gpu_bundle.parts import p40_benchmark


def run(host: Host) -> None:
    p40_benchmark.run_beside_cudnn(host, "gradients", "--backward")


PART = Part(run, weight=8, programs=p40_benchmark.PART.programs, files=p40_benchmark.PART.files)
