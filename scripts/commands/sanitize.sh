# shellcheck shell=bash
# Runs the tests under ASan and UBSan. Takes meson test's arguments.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

dir=$ROOT/.dev/sanitize
build_with_tests
export PORTMEM_TEST_DRIVER=$BUILD_DIR/tests/cuda_driver
build "$dir" -Dtools=enabled -Dtests=enabled -Dwerror=true -Db_sanitize=address,undefined \
    -Doptimization=1 -Dc_args=-fno-sanitize-recover=all

# Kernels are the same in both builds, and compiling them is most of the tests' time.
for cache in tests/cache tests/cuda_driver/kernels; do
    mkdir -p "$BUILD_DIR/$cache"
    [[ -e $dir/$cache || ! -d $(dirname "$dir/$cache") ]] || ln -s "$BUILD_DIR/$cache" "$dir/$cache"
done

export LSAN_OPTIONS=suppressions=$ROOT/tests/driver_leaks.supp:print_suppressions=0
export UBSAN_OPTIONS=print_stacktrace=1
run_tests "$dir" "$@"
