"""The tensor engine on the card. The log of `tensor lanes` has each primitive's lane mapping."""

import os

from scripts.gpu_bundle.part import MAX_JOBS, SKIPPED, Host, Part, Row

MIN_CAPABILITY = 8


def has_tensor_engine(host: Host, name: str) -> bool:
    """If not, adds a row that says so."""
    devices = host.list_devices("devices")["devices"]
    if any(
        d["id"] == host.device and (d["capability_major"] or 0) >= MIN_CAPABILITY for d in devices
    ):
        return True
    host.rows.append(Row(name, SKIPPED, f"it takes capability {MIN_CAPABILITY}.0"))
    return False


def run(host: Host) -> None:
    if not has_tensor_engine(host, "tensor engine"):
        return
    host.run_tests("tensor lanes", [host.program("tensor_lanes"), "--jobs=1"])
    cases = "forms/a_thin*" if host.is_small else "*"
    jobs = min(MAX_JOBS, len(os.sched_getaffinity(0)))
    command = [host.program("tensor_forms"), "--verbose", f"--jobs={jobs}", f"--filter={cases}"]
    host.run_tests("tensor forms", command)
    engine = {"PORTMEM_TEST_ENGINE": "tensor", "PORTMEM_TEST_MATH": "tf32"}
    host.run_conformance("conformance, tensor", "normal", engine, cases="!(*f64*)")


PART = Part(
    run,
    weight=6,
    programs=[
        "tools/portmem",
        "tests/conformance/conformance",
        "tests/tensor/tensor_forms",
        "tests/tensor/tensor_lanes",
    ],
)
