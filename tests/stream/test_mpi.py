"""The MPI example, with all its ranks on this machine."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

X = np.random.default_rng(1).uniform(-1, 1, (2, 3, 4, 11, 20)).astype(np.float32)
W = np.random.default_rng(2).uniform(-1, 1, (3, 1, 5, 5, 5)).astype(np.float32)
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
# Open MPI then needs neither ssh nor a network. It leaks by design.
ALONE = {
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_btl": "^tcp,openib,ofi",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "LSAN_OPTIONS": "detect_leaks=0",
}


def run(ranks, *geometry, before="", **variables):
    program = ["sh", "-c", f'{before}exec "$0" "$@"', os.environ["PORTMEM_MPI_EXAMPLE"]]
    return subprocess.run(
        [*MPIRUN, "-n", str(ranks), *program, "x.npy", "w.npy", "y.npy", *map(str, geometry)],
        env={**os.environ, **ALONE, **variables},
        capture_output=True,
        text=True,
    )


def expected(x, w, stride, padding, output_padding):
    inputs, taps = np.array(x.shape[2:]), np.array(w.shape[2:])
    full = np.zeros((len(x), w.shape[1], *((inputs - 1) * stride + taps + output_padding)))
    for tap in np.ndindex(*taps):
        reached = [slice(k, k + inputs[i] * stride, stride) for i, k in enumerate(tap)]
        full[(..., *reached)] += np.einsum("nc...,co->no...", x, w[(..., *tap)], dtype=np.float64)
    return full[(..., *(slice(padding, n - padding) for n in full.shape[2:]))]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("w.npy", W)


def test_two_and_three_ranks_agree_with_one():
    results = []
    for ranks in (1, 2, 3):
        done = run(ranks, 2, 2, 1, PORTMEM_BUDGET="48KiB")
        assert done.returncode == 0, done.stderr
        rows = X.shape[3] + 2 * (ranks - 1)
        assert int(re.search(r"read (\d+)", done.stdout)[1]) == X.nbytes // X.shape[3] * rows
        results.append(np.load("y.npy"))
        os.remove("y.npy")
    np.testing.assert_allclose(results[0], expected(X, W, 2, 2, 1), atol=1e-5)
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], atol=1e-5)


def test_more_ranks_than_slabs():
    x, w = X[:, :, 0, :2], W[:, :, 0, :2]
    np.save("x.npy", x)
    np.save("w.npy", w)
    done = run(3, 2, 0, 0, PORTMEM_DEVICE="")
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load("y.npy"), expected(x, w, 2, 0, 0), atol=1e-5)


@pytest.mark.parametrize("fault", ["budget", "truncated", "float32", "y.npy"])
def test_a_failure_leaves_the_old_output(fault):
    Path("y.npy").write_text("old")
    if fault == "truncated":
        os.truncate("x.npy", X.nbytes)
    if fault == "float32":
        np.save("x.npy", X.astype(np.float64))
    if fault == "y.npy":
        np.save("x.npy", np.zeros((1, 3, 4, 600, 600), np.float32))
    # The limit, in blocks of 512 bytes, stands in for a disk that one rank finds full.
    done = run(2, 2, 2, 1, before="ulimit -f 80000; ", PORTMEM_BUDGET="300" * (fault == "budget"))
    assert done.returncode != 0 and re.search(f"mpi_slabs: .*{fault}", done.stderr), done.stderr
    assert Path("y.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["w.npy", "x.npy", "y.npy"]
