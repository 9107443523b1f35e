"""./dev abi sees each kind of break. Each case spoils the record of a release that is today's."""

import os
import re
from pathlib import Path

import pytest

from scripts.compatibility import interface
from scripts.compatibility.build import Build, Incompatible


@pytest.fixture
def build(tmp_path):
    return Build(Path(os.environ["BUILD_DIR"]), tmp_path)


@pytest.fixture
def release(build):
    interface.freeze(build, build.scratch / "release")
    return build.scratch / "release"


def edit(path, old, new):
    text, count = re.subn(old, new, path.read_text())
    assert count > 0
    path.write_text(text)


@pytest.mark.parametrize(
    ("header", "today", "then"),
    [
        ("core.h", "PORTMEM_ERROR_FILE = 12", "PORTMEM_ERROR_FILE = 99"),
        ("core.h", "PORTMEM_ERROR_FILE =", "PORTMEM_ERROR_GONE ="),
        ("core.h", "SIZE_TEXT_BYTES 24", "SIZE_TEXT_BYTES 16"),
        ("core.h", "size_t struct_size\\)", "int struct_size)"),
        ("buffer.h", "    uint64_t offset_bytes;\n", ""),
        ("gemm.h", "int64_t m;\n    int64_t n;", "int64_t n;\n    int64_t m;"),
        ("plan.h", "double occupancy;", "int64_t occupancy;"),
        ("plan.h", "int portmem_progress_callback", "void portmem_progress_callback"),
    ],
)
def test_a_changed_header_is_seen(build, release, header, today, then):
    edit(release / "include/portmem" / header, today, then)
    with pytest.raises(Incompatible):
        interface.compare_headers(build, release)


def test_a_struct_may_grow_at_its_end(build, release):
    edit(release / "include/portmem/occupancy.h", "    int64_t waves;.*\n", "")
    description = release / "libportmem.abi"
    edit(description, "<data-member .*\n.*name='waves'.*\n.*</data-member>", "")
    edit(description, r"(name='portmem_occupancy_info' size-in-bits=)'\d+'", r"\1'320'")
    interface.check(build, release)


def test_a_lost_function_is_seen(build, release):
    edit(release / "libportmem.abi", "portmem_version", "portmem_gone")
    with pytest.raises(Incompatible, match="portmem_gone"):
        interface.check(build, release)
