"""Converts PyTorch's memory snapshots. It needs neither PyTorch nor a GPU."""

from __future__ import annotations

import argparse
import io
import os
import pickle
import sys
from pathlib import Path

from portmem.snapshot._reading import MAX_FILE_BYTES, Snapshot, read_snapshot
from portmem.snapshot._trace import devices_in, find_lives, write_trace

PROGRAM = "portmem-snapshot"
PICKLE_PROTOCOL = 4  # the only one that PyTorch's viewer in the browser reads
EXAMPLES = f"""A snapshot is a pickle or JSON of at most {MAX_FILE_BYTES >> 30} GiB.
It is read as data only.

Examples:
  {PROGRAM} trace snapshot.pickle --output trace.csv && portmem replay trace.csv
  {PROGRAM} pickle snapshot.json --output snapshot.pickle"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        PROGRAM,
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    forms = parser.add_subparsers(dest="form", required=True)
    trace = forms.add_parser("trace", help="write a trace for `portmem replay`, tagged by line")
    trace.add_argument("--device", type=int, help="the GPU's number, if the snapshot has several")
    for form in (trace, forms.add_parser("pickle", help="write a pickle, for PyTorch's viewers")):
        form.add_argument("snapshot", type=Path)
        form.add_argument("-o", "--output", type=Path, required=True)
    return parser


def _as_trace(snapshot: Snapshot, device: int | None) -> bytes:
    devices = devices_in(snapshot)
    if not devices:
        raise ValueError("it holds no memory and no events")
    if device is None and len(devices) == 1:
        device = devices[0]
    if device is None or device not in devices:
        raise ValueError(f"choose one of its devices with --device: {', '.join(map(str, devices))}")
    lives = find_lives(snapshot, device)
    if not any(life.lower for life in lives):
        print(
            f"{PROGRAM}: no allocation was recorded, so the trace has only the blocks in use. Call "
            "torch.cuda.memory._record_memory_history() before the work",
            file=sys.stderr,
        )
    text = io.StringIO()
    write_trace(lives, text)
    return text.getvalue().encode(errors="replace")


def _write(path: Path, data: bytes) -> None:
    """A failure leaves an earlier file as it was."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    path = path.resolve()
    unfinished = path.with_name(f".{PROGRAM}.{os.getpid()}")
    try:
        unfinished.write_bytes(data)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _fail(status: int, path: Path, error: Exception) -> int:
    print(f"{PROGRAM}: {path}: {getattr(error, 'strerror', None) or error}", file=sys.stderr)
    return status


def main(arguments: list[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    try:
        if given.output.exists() and given.output.samefile(given.snapshot):
            raise ValueError("the output would replace it")
        snapshot = read_snapshot(given.snapshot)
        if given.form == "trace":
            data = _as_trace(snapshot, given.device)
        else:
            data = pickle.dumps(snapshot, PICKLE_PROTOCOL)
    except (OSError, ValueError, RecursionError) as error:
        return _fail(2, given.snapshot, error)
    try:
        _write(given.output, data)
    except OSError as error:
        return _fail(1, given.output, error)
    return 0
