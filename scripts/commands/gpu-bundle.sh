# shellcheck shell=bash
# Writes DIR, whose `run RESULTS` tests and times portmem on a GPU host with no network.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

if (($# != 1)); then
    say "usage: ./dev gpu-bundle DIR"
    exit 2
fi

build_with_tests
PYTHONPATH=$ROOT python3 -B -m scripts.gpu_bundle.pack "$BUILD_DIR" "$1"
