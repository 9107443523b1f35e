"""Names the card, and keeps its limits."""

from scripts.gpu_bundle.part import FAILED, PASSED, Host, Part, Row


def run(host: Host) -> None:
    listing = host.list_devices("devices")
    for device in listing["devices"]:
        if device["id"] == host.device:
            host.rows.append(Row("device", PASSED, f"{device['name']}, {device['driver_version']}"))
            return
    reason = listing.get("unavailable", {}).get("cuda") or listing.get("error")
    host.rows.append(Row("device", FAILED, reason or f"there is no {host.device}"))


PART = Part(run, weight=1, programs=["tools/portmem"])
