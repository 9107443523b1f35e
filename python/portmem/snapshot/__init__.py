"""PyTorch's memory snapshots: to a trace for `portmem replay`, and from JSON to pickle."""
