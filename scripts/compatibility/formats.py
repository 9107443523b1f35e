"""A sample of each format that portmem writes and reads back."""

import json
import shutil
from pathlib import Path

import numpy

from .build import Build, Incompatible, run

MATRIX = numpy.array([[1, 2], [3, 4]], numpy.float32)
TRACE_PEAK_BYTES = 3000


def square(build: Build, matrix: Path, result: Path) -> None:
    build.tool("run", "gemm", "--a", matrix, "--b", matrix, "--output", result)


def freeze(build: Build, release: Path) -> None:
    samples, driver = release / "formats", build.folder / "tests/cuda_driver"
    run(build.folder / "tests/releases/formats", "write", PORTMEM_CACHE_DIR=samples)
    # The test driver's card, so that the sample tells nothing of this machine.
    devices = run(
        *(build.folder / "tools/portmem", "devices", "--json"),
        LD_LIBRARY_PATH=driver,
        PORTMEM_EMULATE="t4",
        OCL_ICD_VENDORS=build.scratch,
    )
    (samples / "devices.json").write_text(devices)
    numpy.save(build.scratch / "matrix.npy", MATRIX)
    square(build, build.scratch / "matrix.npy", samples / "square.npy")


def check(build: Build, release: Path) -> None:
    # Reading a cached kernel touches its file.
    samples = shutil.copytree(release / "formats", build.scratch / release.name)
    run(build.folder / "tests/releases/formats", "read", PORTMEM_CACHE_DIR=samples)

    replayed = json.loads(build.tool("replay", samples / "trace.csv", "--json"))
    if replayed["peak_live_bytes"] != TRACE_PEAK_BYTES:
        raise Incompatible(f"trace.csv now has a peak of {replayed['peak_live_bytes']} bytes")

    devices = samples / "devices.json"
    saved = json.loads(devices.read_text())["devices"][0]
    found = json.loads(build.tool("occupancy", "--device", devices, "--threads=32", "--json"))
    if lost := [key for key in saved if key != "id" and found["device_limits"][key] != saved[key]]:
        raise Incompatible(f"devices.json now reads otherwise: {lost}")

    square(build, samples / "square.npy", build.scratch / "fourth.npy")
    if (numpy.load(build.scratch / "fourth.npy") != numpy.linalg.matrix_power(MATRIX, 4)).any():
        raise Incompatible("square.npy now reads otherwise")
