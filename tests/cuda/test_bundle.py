"""The GPU bundle, in its small mode on the test driver."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TORCH_PYTHON = os.environ.get("TORCH_PYTHON")
sys.path.insert(0, str(ROOT / "benchmarks"))
sys.path.insert(0, str(ROOT))

# compute-sanitizer needs a card. This takes its options, runs the program, and ends as it does.
SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift 2; done
"$@" && echo "========= ERROR SUMMARY: ${PLANTED_ERRORS:-0} errors"
"""


def pack(folder):
    command = [sys.executable, "-Bm", "scripts.gpu_bundle.pack", os.environ["BUILD_DIR"], folder]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    packed = pack(folder / "packed")
    assert packed.returncode == 0, packed.stderr
    (folder / "compute-sanitizer").write_text(SANITIZER)
    (folder / "compute-sanitizer").chmod(0o755)
    return (folder / "packed").rename(folder / "moved here")


def run(bundle, results, *options, **variables):
    environment = {
        **os.environ,
        "LD_LIBRARY_PATH": os.environ["DRIVER_DIR"],
        "PATH": f"{bundle.parent}:{os.environ['PATH']}",
        "PYTHON": TORCH_PYTHON or sys.executable,
        **variables,
    }
    done = subprocess.run(
        [bundle / "run", results, "--small", *options],
        env=environment,
        capture_output=True,
        text=True,
    )
    rows = json.loads((results / "summary.json").read_text())["rows"]
    assert done.stdout == (results / "summary.txt").read_text()
    assert len(done.stdout.splitlines()) == len(rows)
    return done.returncode, {row["name"].strip(): row for row in rows}


@pytest.fixture(scope="module")
def whole_run(bundle):
    return run(bundle, bundle.parent / "results", "--seconds=3000")


def test_it_brings_its_libraries_but_not_the_driver(bundle):
    names = {path.name.split(".")[0] for path in (bundle / "lib").iterdir()}
    assert names >= {"libportmem", "libcriterion", "libjansson"}
    assert not names & {"libcuda", "libnvrtc", "libc"}
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 50 << 20


def test_every_part_passes(whole_run):
    status, rows = whole_run
    assert status == 0, rows
    wanted = ["device", "streams and graphs", "conformance, CUDA", "benchmark", "racecheck"]
    wanted += ["pool, slabs", "pool, mapped", "cuMemAlloc", "page move"]
    wanted += ["tuning", "cuBLASLt", "products", "streaming", "gradients"]
    wanted += [
        "tensor lanes",
        "tensor forms",
        "conformance, tensor",
        "layers-bf16",
        "products-tf32",
    ]
    wanted += ["conformance, OpenCL"] if os.environ["HAS_OPENCL"] == "1" else []
    assert [rows[name]["verdict"] for name in wanted] == ["passed"] * len(wanted)


@pytest.mark.skipif(not TORCH_PYTHON, reason="TORCH_PYTHON names no Python with PyTorch")
def test_the_peer_runs_and_no_emulated_time_is_kept(bundle, whole_run):
    assert whole_run[1]["cuDNN tf32, channels-last"]["detail"].startswith("2 layers ran")
    figures = json.loads((bundle.parent / "results/benchmark.json").read_text())
    assert [row["portmem"]["seconds"] for row in figures["rows"]] == [None] * 4


@pytest.mark.skipif(not TORCH_PYTHON, reason="TORCH_PYTHON names no Python with PyTorch")
def test_the_pytorch_layers_run_from_the_bundle(whole_run):
    row = whole_run[1]["PyTorch layers"]
    assert (row["verdict"], row["detail"]) == ("passed", "12 tests on cpu (skipped=6)")


def test_emulated_tuning_makes_no_defaults(bundle, whole_run):
    assert whole_run[1]["tuning"]["detail"].startswith("2 of 2 problems")
    assert not (bundle.parent / "results/tuning_defaults.txt").exists()
    records = list((bundle.parent / "results/tuning-cache/tuning").iterdir())
    assert [path.read_text().splitlines()[0] for path in records] == ["portmem tuning 1"] * 2


def test_a_cards_figures_become_speed_ups():
    from beside_cudnn import summarise

    from scripts.gpu_bundle.parts.p40_benchmark import compare

    ours = {"seconds": 1, "workspace_bytes": 2 << 20}
    peers = {
        "reference": {"seconds": 2, "workspace_bytes": 64 << 20},
        "other": {"seconds": 8, "workspace_bytes": 0},
        "too large": {"error": "out of memory"},
    }
    rows = [{"layer": name, "layout": "x", "portmem": ours, "f32": peers[name]} for name in peers]
    assert compare(summarise(rows, "x", "f32")).detail == (
        "speed-up 4.00 over 2 layers, reference 2.00; workspace up to 2 MiB against 64"
    )


def test_it_goes_on_after_a_failure(bundle, tmp_path):
    parts = ["--only=device", "--only=conformance", "--only=benchmark"]
    status, rows = run(bundle, tmp_path, *parts, PORTMEM_EMULATE_FAIL="cuLaunchKernel:701")
    assert status == 1
    verdicts = [rows[name]["verdict"] for name in ("device", "conformance, CUDA", "benchmark")]
    assert verdicts == ["passed", "FAILED", "FAILED"]


def test_a_sanitizers_finding_fails(bundle, tmp_path):
    status, rows = run(bundle, tmp_path, "--only=sanitizer", PLANTED_ERRORS="2")
    assert (status, rows["memcheck"]["verdict"]) == (1, "FAILED")
    assert rows["memcheck"]["detail"].endswith("2 errors")


def test_a_part_is_stopped_at_its_deadline(bundle, tmp_path):
    status, rows = run(bundle, tmp_path, "--only=conformance", "--seconds=0")
    assert (status, rows["conformance, CUDA"]["verdict"]) == (1, "OUT OF TIME")


def test_another_folder_is_not_written_over(tmp_path):
    (tmp_path / "lib").write_text("mine")
    assert "neither an empty folder nor a bundle" in pack(tmp_path).stderr
    assert (tmp_path / "lib").read_text() == "mine"
