# shellcheck shell=bash
# Runs the conformance table on three OpenCL drivers, or on those named: pocl, pocl-7, intel.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

use_driver() {
    case $1 in
    pocl) OCL_ICD_VENDORS=$(grep -l pocl /etc/OpenCL/vendors/*.icd | head -n 1) ;;
    pocl-7)
        need_conda_packages pocl7 pocl-cpu=7
        OCL_ICD_VENDORS=$DEV_DIR/pocl7/etc/OpenCL/vendors
        ;;
    intel)
        need_conda_packages intel-opencl intel-opencl-rt
        OCL_ICD_VENDORS=$DEV_DIR/intel-opencl/etc/OpenCL/vendors
        export LD_LIBRARY_PATH=$DEV_DIR/intel-opencl/lib
        ;;
    *) die "the drivers are: pocl, pocl-7, intel" ;;
    esac
    export OCL_ICD_VENDORS
}

(($#)) || set -- pocl pocl-7 intel
build_with_tests
failed=()
for driver; do
    # Tested with ||, a subshell would go on after a failed installation, on the wrong driver.
    set +e
    (
        set -e
        use_driver "$driver"
        "$BUILD_DIR/tools/portmem" devices 2>/dev/null | grep -A 2 '^opencl:'
        run_tests "$BUILD_DIR" conformance
    )
    status=$?
    set -e
    ((status == 0)) || failed+=("$driver")
done
((${#failed[@]} == 0)) || die "the table failed on: ${failed[*]}"
say "the table passed on: $*"
