# shellcheck shell=bash
# Checks that programs and files of each release still work. With --freeze, records this release.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

build_with_tests
export POCL_CACHE_DIR=$BUILD_DIR/tests/cache/pocl
PYTHONPATH=$ROOT python3 -B -m scripts.compatibility.main "$BUILD_DIR" "$@"
