"""Finds the life of each allocation in a snapshot, and writes them as a trace."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from typing import Any, TextIO, TypeVar

from portmem.snapshot._reading import Snapshot

Record = dict[str, Any]
Kind = TypeVar("Kind")

MAX_TAG_LENGTH = 300
_PACKAGES = re.compile(r".*/(?:site|dist)-packages/")
_FRAMEWORK = re.compile(r"(^|/)torch/")


@dataclass
class Life:
    """Time counts the snapshot's events from 1. What is older than the recording starts at 0."""

    lower: int
    size: int
    tag: str
    upper: int | None = None


def _field(record: object, name: str, kind: type[Kind], default: Kind | None = None) -> Kind:
    value = record.get(name, default) if isinstance(record, dict) else None
    if not isinstance(value, kind) or (isinstance(value, int) and not 0 <= value < 1 << 64):
        raise ValueError(f"it is damaged: a record has no valid `{name}`")
    return value


def _tag(record: Record) -> str:
    """The innermost line of Python outside PyTorch, else the innermost inside it."""
    inside = ""
    for frame in _field(record, "frames", list, []):
        file, name = _field(frame, "filename", str), _field(frame, "name", str, "")
        if file == "tag":  # portmem's own snapshots have a tag for a stack
            return name
        if not (file.endswith((".py", ".ipynb")) or file.startswith("<")):
            continue
        file = _PACKAGES.sub("", file.replace("\\", "/"))
        line = f"{file}:{_field(frame, 'line', int)} ({name})"
        if not _FRAMEWORK.search(file):
            return line
        inside = inside or line
    return inside


def _events(snapshot: Snapshot, device: int) -> list[Record]:
    traces = _field(snapshot, "device_traces", list, [])
    events = traces[device] if device < len(traces) else []
    if not isinstance(events, list):
        raise ValueError(f"it is damaged: the events of device {device} are no list")
    return events


def _live_blocks(snapshot: Snapshot, device: int) -> dict[int, Life]:
    """By address, those in use when the snapshot was taken."""
    lives = {}
    for segment in snapshot["segments"]:
        if _field(segment, "device", int, 0) != device:
            continue
        address = _field(segment, "address", int)
        for block in _field(segment, "blocks", list):
            size = _field(block, "size", int)
            if _field(block, "state", str) != "inactive":
                # PyTorch 1.13 and 2.0 keep a block's stack in its history.
                origin = (_field(block, "history", list, []) or [block])[0]
                requested = _field(
                    block, "requested_size", int, _field(origin, "real_size", int, size)
                )
                lives[address] = Life(0, requested, _tag(origin))
            address += size
    return lives


def devices_in(snapshot: Snapshot) -> list[int]:
    traces = _field(snapshot, "device_traces", list, [])
    traced = {device for device, events in enumerate(traces) if events}
    return sorted(traced | {_field(segment, "device", int, 0) for segment in snapshot["segments"]})


def find_lives(snapshot: Snapshot, device: int) -> list[Life]:
    """In order of birth. A request that failed lives for one step, so that a replay meets it."""
    lives: list[Life] = []
    unfreed: dict[int, Life] = {}
    for time, event in enumerate(_events(snapshot, device), start=1):
        action = _field(event, "action", str)
        if action == "oom":
            lives.append(Life(time, _field(event, "size", int), _tag(event), upper=time + 1))
        elif action == "alloc":
            address = _field(event, "addr", int)
            if address in unfreed:  # the recording was paused over its free
                unfreed[address].upper = time
            unfreed[address] = Life(time, _field(event, "size", int), _tag(event))
            lives.append(unfreed[address])
        elif action in ("free_completed", "free"):
            life = unfreed.pop(_field(event, "addr", int), None)
            if life is None:
                life = Life(0, _field(event, "size", int), "before the recording")
                lives.append(life)
            life.upper = time
    older = [life for at, life in _live_blocks(snapshot, device).items() if at not in unfreed]
    return sorted(older + lives, key=lambda life: life.lower)


def _cell(tag: str) -> str:
    """One line, which no spreadsheet takes for a formula. The replay drops the apostrophe."""
    tag = re.sub(r"[\x00-\x1f]", " ", tag[-MAX_TAG_LENGTH:])
    return "'" + tag if tag.startswith(tuple("=+-@'")) else tag


def write_trace(lives: list[Life], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["id", "lower", "upper", "size", "tag"])
    for number, life in enumerate(lives):
        writer.writerow([number, life.lower, life.upper, life.size, _cell(life.tag)])
