# shellcheck shell=bash
# Builds and runs the tests. Takes meson test's arguments, such as --suite slow.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

build_with_tests
need_torch_test_tools
export TORCH_PYTHON
run_tests "$BUILD_DIR" "$@"
