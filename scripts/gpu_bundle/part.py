"""What a part of the bundle is, and what it can use. The host may have Python 3.9.

A part is a file in parts/ that defines PART. Parts run in the order of their names.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# The project's root, or the bundle's, which has the same layout.
ROOT = Path(__file__).resolve().parents[2]
PASSED, FAILED, SKIPPED, OUT_OF_TIME = "passed", "FAILED", "skipped", "OUT OF TIME"
# Compiling takes most of a test's time, and each test's process takes some of the card's memory.
MAX_JOBS = 12
SMALL_CASES = "conv_large/*"


@dataclass
class Row:
    """A line of the final table."""

    name: str
    verdict: str
    detail: str
    seconds: float = 0


@dataclass
class Outcome:
    status: int | None  # None if the time ran out
    output: str
    seconds: float

    def verdict(self) -> str:
        return OUT_OF_TIME if self.status is None else FAILED if self.status else PASSED

    def last_line(self) -> str:
        return (self.output.strip().splitlines() or ["no output"])[-1]


@dataclass
class Host:
    """The machine under test, and the results so far."""

    results: Path
    is_small: bool
    device: str
    deadline: float = 0  # of the running part, by time.monotonic()
    environment: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def program(self, name: str) -> str:
        return str(ROOT / "bin" / name)

    def seconds_left(self) -> float:
        return max(0, self.deadline - time.monotonic())

    def run(
        self, name: str, command: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> Outcome:
        """Runs a command until the part's deadline, with all that it prints in a log."""
        log = self.results / (re.sub(r"\W+", "-", name) + ".log")
        started = time.monotonic()
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                env={**self.environment, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(self.seconds_left())
        finally:
            if status is None:
                os.killpg(process.pid, signal.SIGKILL)
        return Outcome(status, log.read_text(errors="replace"), time.monotonic() - started)

    def run_tests(
        self, name: str, command: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> tuple[Row, str]:
        """Adds a row for a Criterion program, which fails if it passes no test."""
        outcome = self.run(name, command, variables)
        counts = re.search(r"Tested: (\d+) \| Passing: (\d+)", outcome.output)
        row = Row(name, outcome.verdict(), outcome.last_line(), outcome.seconds)
        if counts:
            row.detail = f"{counts[2]} of {counts[1]} tests"
        if row.verdict == PASSED and not (counts and int(counts[2]) > 0):
            row.verdict = FAILED
        self.rows.append(row)
        return row, outcome.output

    def run_conformance(
        self,
        name: str,
        scale: str,
        variables: Mapping[str, str] | None = None,
        cases: str = "*",
        jobs: int = MAX_JOBS,
        under: Sequence[str] = (),
    ) -> tuple[Row, str]:
        if self.is_small:
            scale, cases = "small", SMALL_CASES
        jobs = min(jobs, len(os.sched_getaffinity(0)))
        options = ["--verbose", f"--jobs={jobs}", f"--filter={cases}"]
        settings = {"PORTMEM_TEST_SCALE": scale, **(variables or {})}
        if (ROOT / "test_data").is_dir():
            settings["PORTMEM_TEST_DATA"] = str(ROOT / "test_data")
        return self.run_tests(name, [*under, self.program("conformance"), *options], settings)

    def list_devices(self, name: str, variables: Mapping[str, str] | None = None) -> dict[str, Any]:
        """What `portmem devices --json` says, or an `error`."""
        outcome = self.run(name, [self.program("portmem"), "devices", "--json"], variables)
        start = outcome.output.find("{\n")
        if start < 0:
            return {"devices": [], "error": outcome.last_line()}
        listing: dict[str, Any] = json.JSONDecoder().raw_decode(outcome.output, start)[0]
        return listing


@dataclass
class Part:
    run: Callable[[Host], None]
    weight: float  # its share of the time that is left, against the parts that follow
    programs: Sequence[str] = ()  # paths in the build folder; the part finds them by their names
    files: Sequence[str] = ()  # patterns below the project's root; they keep their places
    test_data: Sequence[str] = ()  # folders of $PORTMEM_TEST_DATA, taken along if it is set


def load_parts() -> dict[str, Part]:
    names = sorted(path.stem for path in (Path(__file__).parent / "parts").glob("*.py"))
    return {
        name.split("_", 1)[1]: importlib.import_module(f"scripts.gpu_bundle.parts.{name}").PART
        for name in names
    }
