"""Tests and times portmem on this host's GPU. It goes on after a failure, and ends with a table."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from pathlib import Path

from scripts.gpu_bundle.part import FAILED, PASSED, SKIPPED, Host, Part, Row, load_parts

FORMAT_VERSION = 1
DEFAULT_SECONDS = 460
DETAIL_WIDTH = 110


def read_arguments(parts: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("results", type=Path, help="the folder for the logs and the figures")
    parser.add_argument("--device", default="cuda:0", help="default cuda:0")
    parser.add_argument("--seconds", type=float, default=DEFAULT_SECONDS, help="for all parts")
    parser.add_argument("--only", action="append", choices=parts, help="a part to run")
    parser.add_argument("--small", action="store_true", help="tiny sizes, for the test driver")
    return parser.parse_args()


def run_parts(host: Host, parts: dict[str, Part], seconds: float) -> None:
    end = time.monotonic() + seconds
    weight_left = sum(part.weight for part in parts.values())
    for name, part in parts.items():
        print(f"running {name}", file=sys.stderr, flush=True)
        now = time.monotonic()
        host.deadline = now + (end - now) * part.weight / weight_left
        weight_left -= part.weight
        try:
            part.run(host)
        except Exception as error:
            traceback.print_exc()
            host.rows.append(Row(name, FAILED, repr(error)))
        save(host)


def table(rows: list[Row]) -> str:
    width = max(len(row.name) for row in rows)
    return "".join(
        f"{row.name:<{width}}  {row.verdict:<11} {row.seconds:4.0f} s  "
        f"{row.detail[:DETAIL_WIDTH]}\n"
        for row in rows
    )


def save(host: Host) -> None:
    """After each part, so that a host that is taken away leaves what was learnt."""
    summary = {"version": FORMAT_VERSION, "rows": [asdict(row) for row in host.rows]}
    (host.results / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    (host.results / "summary.txt").write_text(table(host.rows))


def main() -> int:
    parts = load_parts()
    given = read_arguments(list(parts))
    try:
        given.results.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"run: cannot make the folder for the results: {error}")
    host = Host(given.results.resolve(), given.small, given.device)
    with tempfile.TemporaryDirectory(prefix="portmem-bundle-") as cache:
        host.environment = {
            **os.environ,
            "PORTMEM_DEVICE": given.device,
            "PORTMEM_CACHE_DIR": os.environ.get("PORTMEM_CACHE_DIR") or cache,
        }
        chosen = {name: part for name, part in parts.items() if name in (given.only or parts)}
        run_parts(host, chosen, given.seconds)
    print(table(host.rows), end="")
    return 0 if all(row.verdict in (PASSED, SKIPPED) for row in host.rows) else 1


if __name__ == "__main__":
    sys.exit(main())
