"""Check that includes follow docs/architecture.md: check_includes.py FILE..., from the root."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Besides its own files and the public headers, which every part may use.
MAY_INCLUDE = {
    "base": (),
    "kernels": ("base/",),
    "planner": ("kernels/", "base/"),
    "backends": ("kernels/", "base/"),
    "api": ("planner/", "backends/backend.h", "backends/vendor.h", "kernels/", "base/"),
    "tools": (),
    "examples": (),
    "python": (),
    "benchmarks": ("tests/support/random.h",),
}
LIBRARY = ("base", "kernels", "planner", "backends", "api")
# Each vendor's headers, and the one folder of the library that may see them.
VENDOR_FOLDERS = {r"CL/.*|clblast.*": "backends/opencl/", r"cu\w+\.h|nvrtc\.h": "backends/cuda/"}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')
BACKEND_TEST = re.compile(r"\s*#\s*(el)?if.*(HAVE_CUDA|HAVE_OPENCL)")


def objection(path: str, is_quoted: bool, name: str) -> str | None:
    part = path.split("/")[0]
    if path.startswith("api/include/"):
        is_plain = re.fullmatch(r"portmem/\w+\.h|std\w+\.h", name)
        return None if is_plain else "a public header includes only its kind, and standard C"
    if ".." in name:
        return "name it from the root"
    if is_quoted or name.split("/")[0] in MAY_INCLUDE:
        is_allowed = name.startswith((f"{part}/", *MAY_INCLUDE[part]))
        is_beside = (Path(path).parent / name).exists()
        return None if is_allowed or is_beside else f"{part}/ may not depend on it"
    for pattern, folder in VENDOR_FOLDERS.items():
        if part in LIBRARY and re.fullmatch(pattern, name) and not path.startswith(folder):
            return f"it belongs in {folder}"
    return None


def problems(path: str) -> Iterator[str]:
    part = path.split("/")[0]
    if part == "tests":
        return
    if part not in MAY_INCLUDE:
        yield f"{path}: {part}/ has no place in the architecture yet"
        return
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        include = INCLUDE.match(line)
        if include and (reason := objection(path, include[1] == '"', include[2])):
            yield f"{path}:{number}: includes {include[2]}, but {reason}"
        if part != "backends" and BACKEND_TEST.match(line):
            yield f"{path}:{number}: only backends/ may test for a backend"


if __name__ == "__main__":
    sys.exit("\n".join(problem for path in sys.argv[1:] for problem in problems(path)) or 0)
