"""PyTorch's own viewer reads the pool's snapshots. The argument is the portmem command."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from torch.cuda import _memory_viz as viewer

MIB = 1 << 20
ROWS = [(0, "", 64 * MIB, "weights"), (0, 2, 1000, "<b>small</b>"), (1, 3, 8 * MIB, "scratch")]
ROWS += [(3, "", 32 * MIB, "kept"), (4, "", 500 * MIB, "too large")]

with tempfile.TemporaryDirectory() as folder:
    trace, path = Path(folder) / "trace.csv", Path(folder) / "snapshot.json"
    trace.write_text("lower,upper,size,tag\n" + "".join("{},{},{},{}\n".format(*r) for r in ROWS))
    for kind in ("slabs", "mapped"):
        options = [f"--pool={kind}", "--budget=256MiB", f"--snapshot={path}"]
        assert subprocess.run([sys.argv[1], "replay", trace, *options]).returncode == 3
        snapshot = json.loads(path.read_text())
        assert "total_allocated: 96.0MiB" in viewer.segsum(snapshot)
        steps = viewer.trace(snapshot)
        assert "raise OutOfMemoryError # 500.0MiB" in steps and steps.count("\ndel ") == 2
        stacks = viewer.memory(snapshot, format_flamegraph=lambda lines: lines)
        assert f"weights {64 * MIB}" in stacks
        assert "<html>" in viewer.trace_plot(snapshot)
        assert "<html>" in viewer.segment_plot(snapshot)
