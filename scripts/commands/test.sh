# shellcheck shell=bash
# Builds and runs the tests. Takes meson test's arguments, such as --suite slow.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

build_with_tests
if [[ $* == *slow* ]]; then
    # It reads the pool's snapshots, and is the peer in the GPU bundle's test.
    need_torch
    export TORCH_PYTHON
fi
run_tests "$BUILD_DIR" "$@"
