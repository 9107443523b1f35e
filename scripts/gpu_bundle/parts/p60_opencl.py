"""The conformance table on NVIDIA's OpenCL, if the host has it. The small mode takes any OpenCL."""

from __future__ import annotations

from scripts.gpu_bundle.part import SKIPPED, Host, Part, Row

NAME = "conformance, OpenCL"

# A container often has the driver's library, but not the file that registers it.
WAYS_TO_FIND: list[dict[str, str]] = [{}, {"OCL_ICD_VENDORS": "libnvidia-opencl.so.1"}]


def run(host: Host) -> None:
    for variables in WAYS_TO_FIND:
        for device in host.list_devices("OpenCL devices", variables)["devices"]:
            if device["backend"] == "opencl" and (device["capability_major"] or host.is_small):
                host.run_conformance(NAME, "small", {**variables, "PORTMEM_DEVICE": device["id"]})
                return
    host.rows.append(Row(NAME, SKIPPED, "the host has no NVIDIA OpenCL driver"))


PART = Part(run, weight=2, programs=["tools/portmem", "tests/conformance/conformance"])
