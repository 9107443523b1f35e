# shellcheck shell=bash
# Builds and runs the tests. Takes meson test's arguments, such as --suite slow.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

build_with_tests
if [[ $* == *slow* ]] && has_cuda_toolkit; then
    # The GPU bundle's test runs its benchmark beside PyTorch.
    need_torch
    export TORCH_PYTHON
fi
run_tests "$BUILD_DIR" "$@"
