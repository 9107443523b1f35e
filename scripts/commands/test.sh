# shellcheck shell=bash
# Builds and runs the tests. Takes meson test's arguments, such as --suite slow.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

build_with_tests
meson test -C "$BUILD_DIR" --no-rebuild --print-errorlogs "$@"
