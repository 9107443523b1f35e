"""Writes the GPU bundle from a build with tests: python3 -m scripts.gpu_bundle.pack BUILD DIR."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from scripts.gpu_bundle.part import ROOT, load_parts

MAX_BYTES = 50 << 20
MARK = ".portmem-bundle"

# The host's driver needs the host's own C and C++ runtimes.
HOST_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|resolv|anl|util|gcc_s|stdc\+\+|cuda)\.so\.")

# Only portmem's programs see the bundle's libraries, which could upset PyTorch.
LAUNCHER = """#!/bin/sh
bundle=$(dirname "$0")/..
export LD_LIBRARY_PATH="$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$bundle/libexec/$(basename "$0")" "$@"
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def place(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_script(path: Path, text: str) -> None:
    place(path).write_text(text)
    path.chmod(0o755)


def add_program(program: Path, bundle: Path) -> None:
    shutil.copy(program, place(bundle / "libexec" / program.name))
    write_script(bundle / "bin" / program.name, LAUNCHER)
    for name, path in re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", program)):
        if not HOST_LIBRARY.match(name) and "/" not in name:
            shutil.copy(path, place(bundle / "lib" / name))


def add_test_data(folder: str, bundle: Path) -> None:
    if not os.environ.get("PORTMEM_TEST_DATA"):
        print(f"PORTMEM_TEST_DATA is not set, so the tests that read {folder}/ will be skipped")
        return
    data = Path(os.environ["PORTMEM_TEST_DATA"])
    for source in (data / folder).rglob("*"):
        if source.is_file():
            shutil.copyfile(source, place(bundle / "test_data" / source.relative_to(data)))


def oldest_glibc(bundle: Path) -> str:
    headers = output_of("objdump", "-p", *bundle.glob("lib*/*"))
    return f"2.{max(int(minor) for minor in re.findall(r'GLIBC_2.([0-9]+)', headers))}"


def clear(bundle: Path) -> None:
    """Replaces only an earlier bundle's own files, so results that were put in it stay."""
    is_taken = any(bundle.iterdir()) if bundle.is_dir() else bundle.exists()
    if is_taken and not (bundle / MARK).exists():
        sys.exit(f"gpu-bundle: {bundle} exists, and is neither an empty folder nor a bundle")
    for folder in ("bin", "lib", "libexec", "python", "scripts", "test_data"):
        shutil.rmtree(bundle / folder, ignore_errors=True)
    place(bundle / MARK).write_text("1\n")


def main() -> None:
    build, bundle = (Path(argument) for argument in sys.argv[1:])
    parts = load_parts().values()
    programs = {build / program for part in parts for program in part.programs}
    for program in sorted(programs):
        if not program.exists():
            sys.exit(f"gpu-bundle: {program} was not built: it takes the CUDA toolkit and g++")
    clear(bundle)
    for program in programs:
        add_program(program, bundle)
    for pattern in ["scripts/gpu_bundle/**/*.py", *(name for part in parts for name in part.files)]:
        for source in ROOT.glob(pattern):
            shutil.copy(source, place(bundle / source.relative_to(ROOT)))
    for folder in {name for part in parts for name in part.test_data}:
        add_test_data(folder, bundle)
    write_script(bundle / "run", (ROOT / "scripts/gpu_bundle/run.sh").read_text())

    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    print(
        f"{bundle}: {size / 2**20:.1f} MiB, for a host with glibc {oldest_glibc(bundle)} or later"
    )
    if size >= MAX_BYTES:
        sys.exit(f"gpu-bundle: that is over the limit of {MAX_BYTES >> 20} MiB")


if __name__ == "__main__":
    main()
