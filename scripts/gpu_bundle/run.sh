#!/bin/sh
# Tests and times portmem on this host's GPU: run RESULTS [--help]
# $PYTHON names the Python that has PyTorch.
bundle=$(cd "$(dirname "$0")" && pwd)
PYTHONPATH=$bundle${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-python3}" -B \
    "$bundle/scripts/gpu_bundle/main.py" "$@"
