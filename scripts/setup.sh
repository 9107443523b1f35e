# shellcheck shell=bash
# Installs and builds for ./dev. Apt's packages go to the system, and all else to .dev/.
# These functions write to standard error alone, so a command's standard output stays its own.
set -euo pipefail

DEV_DIR=${PORTMEM_DEV_DIR:-$ROOT/.dev}
BUILD_DIR=$ROOT/.dev/build

say() { echo "dev: $*" >&2; }

die() {
    say "$@"
    exit 1
}

# How to tell, on any system, that what a Debian package brings is there.
is_present() {
    case $1 in
    gcc) command -v cc ;;
    groff-base) command -v groff ;;
    bubblewrap) command -v bwrap ;;
    abigail-tools) command -v abidiff ;;
    ninja-build) command -v ninja ;;
    openmpi-bin) command -v mpirun ;;
    libopenmpi-dev) command -v mpicc ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    gcc-mingw-w64-x86-64-posix) command -v x86_64-w64-mingw32-gcc-posix ;;
    wine64) command -v wineserver ;;
    ocl-icd-opencl-dev) pkg-config --exists OpenCL ;;
    pocl-opencl-icd) grep -rs pocl /etc/OpenCL/vendors ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libprotobuf-c-dev) pkg-config --exists libprotobuf-c ;;
    protobuf-c-compiler) command -v protoc-gen-c ;;
    libcriterion-dev) pkg-config --exists criterion ;;
    libdw-dev) pkg-config --exists libdw ;;
    libclblast-dev) pkg-config --exists clblast ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    lib*) [[ $(dpkg-query -W -f '${db:Status-Status}' "$1") == installed ]] ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

# need_packages DEBIAN_NAME...
need_packages() {
    local package missing=() as_root=()
    for package; do
        is_present "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null ||
        die "please install your system's equivalents of these Debian packages: ${missing[*]}"
    say "installing with apt: ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# need_python_packages REQUIREMENT...: into the virtual environment .dev/venv, put first on PATH.
need_python_packages() {
    local venv=$DEV_DIR/venv requirement missing=()
    if [[ ! -f $venv/installed ]]; then
        need_packages python3 python3-venv
        python3 -m venv --clear "$venv" >&2
        touch "$venv/installed"
    fi
    for requirement; do
        grep -qxF "$requirement" "$venv/installed" || missing+=("$requirement")
    done
    if ((${#missing[@]})); then
        say "installing with pip, into $venv: ${missing[*]}"
        "$venv/bin/python" -m pip install --quiet "${missing[@]}" >&2
        printf '%s\n' "${missing[@]}" >>"$venv/installed"
    fi
    [[ $PATH == "$venv/bin:"* ]] || export PATH=$venv/bin:$PATH
}

# need_conda_packages NAME PACKAGE...: from conda-forge, into .dev/NAME.
need_conda_packages() {
    local prefix=$DEV_DIR/$1
    shift
    [[ ! -f $prefix/installed ]] || return 0
    command -v micromamba >/dev/null || die "please install micromamba, which fetches $*"
    say "installing with micromamba, into $prefix: $*"
    rm -rf "$prefix"
    micromamba create --quiet -y -p "$prefix" -c conda-forge "$@" >&2
    touch "$prefix/installed"
}

# Sets TORCH_PYTHON to a Python with PyTorch and NumPy. conda-forge's CPU build is much the smaller.
# It is pinned: 2.16 has no TorchScript, without which the pinned MONAI cannot be imported.
need_torch() {
    local prefix=$DEV_DIR/torch version=2.14
    TORCH_PYTHON=$prefix/bin/python
    [[ ! -f $prefix/installed ]] || return 0
    say "installing PyTorch, into $prefix"
    rm -rf "$prefix"
    if command -v micromamba >/dev/null; then
        micromamba create --quiet -y -p "$prefix" -c conda-forge "pytorch-cpu=$version" numpy >&2
    else
        need_packages python3 python3-venv
        python3 -m venv "$prefix" >&2
        "$TORCH_PYTHON" -m pip install --quiet "torch==$version.*" numpy >&2
    fi
    touch "$prefix/installed"
}

# need_torch_packages NAME PIP_ARGUMENT...: into that Python. NAME tells the sets apart.
need_torch_packages() {
    local stamp=$DEV_DIR/torch/$1
    shift
    need_torch
    [[ $(cat "$stamp" 2>/dev/null) != "$*" ]] || return 0
    say "installing with pip, into $DEV_DIR/torch: $*"
    PIP_ROOT_USER_ACTION=ignore "$TORCH_PYTHON" -m pip install --quiet "$@" >&2
    echo "$*" >"$stamp"
}

# What the Python package's tests need.
need_torch_test_tools() {
    need_torch_packages test-tools pytest monai==1.6.2 onnx onnxscript huggingface_hub safetensors
}

# The benchmarks' peers. With its dependencies, OpenVINO would bring a telemetry package.
need_peer_runtimes() {
    need_torch_packages peer-onnxruntime onnxruntime
    need_torch_packages peer-openvino --no-deps openvino
}

need_build_tools() {
    need_packages gcc meson ninja-build pkg-config python3 ocl-icd-opencl-dev pocl-opencl-icd \
        libjansson-dev libprotobuf-c-dev protobuf-c-compiler
    # Ubuntu 22.04 has an older Meson than the project needs.
    printf '1.0.1\n%s\n' "$(meson --version)" | sort --check=quiet --version-sort ||
        need_python_packages meson
}

# build DIR [MESON_OPTION...]: configures when the options or the packages have changed; compiles
# all, or $BUILD_TARGET. A new package keeps what was compiled, the tests' kernels included.
build() {
    local dir=$1 options packages again=()
    shift
    options="$* $(meson --version)"
    packages=$(pkg-config --list-all 2>/dev/null | cksum)
    if [[ -f $dir/build.ninja && $(cat "$dir/dev-options" 2>/dev/null) == "$options" ]]; then
        again=(--reconfigure)
    else
        rm -rf "$dir"
        mkdir -p "$dir"
    fi
    if [[ $(cat "$dir/dev-packages" 2>/dev/null) != "$packages" ]]; then
        meson setup "${again[@]}" "$dir" "$ROOT" "$@" >"$dir/setup.log" 2>&1 ||
            die "configuring failed:"$'\n'"$(tail -n 20 "$dir/setup.log")"
        sed -n '/^portmem [0-9]/,/User defined/{/User defined/!p}' "$dir/setup.log" >&2
        echo "$options" >"$dir/dev-options"
        echo "$packages" >"$dir/dev-packages"
    fi
    ninja -C "$dir" "${BUILD_TARGET:-all}" >"$dir/build.log" 2>&1 ||
        die "building failed:"$'\n'"$(cat "$dir/build.log")"
}

# The library, the tool and the examples, with no test dependency, in $PRODUCT_DIR.
build_product() {
    PRODUCT_DIR=$ROOT/.dev/product
    need_build_tools
    build "$PRODUCT_DIR" -Dtools=enabled -Dtests=disabled
}

# run_demo TOOL [OPTION...]
run_demo() {
    echo "ConvTranspose3d(128, 64, kernel_size=5, stride=2, padding=2, output_padding=1)"
    echo "on a 1x128x8x27x480 input: the reference layer, at a tenth of its height."
    echo
    "$1" bench conv-transpose --input-shape 1x128x8x27x480 --out-channels 64 \
        --kernel-size 5 --stride 2 --padding 2 --output-padding 1 --repeat 1 "${@:2}"
}

has_cuda_toolkit() {
    command -v nvcc >/dev/null ||
        [[ -d ${CUDA_HOME:-} || -d ${CUDA_PATH:-} || -d /usr/local/cuda || -d /opt/cuda ]]
}

need_test_tools() {
    need_build_tools
    need_packages libclblast-dev libcriterion-dev g++ groff-base abigail-tools libblas-test
    need_python_packages numpy pytest onnx
    # Cards before capability 7.5 take NVRTC 12.
    ! has_cuda_toolkit || need_python_packages nvidia-cuda-nvrtc-cu12==12.9.86
    # The CUDA test driver executes nvdisasm's listing of a kernel, and reads its lines with libdw.
    ! has_cuda_toolkit || need_packages libdw-dev
    ! has_cuda_toolkit || need_python_packages nvidia-cuda-nvdisasm==13.2.51
    # The tensor engine's layouts are compared with CuTe's, which takes only this package's headers.
    ! has_cuda_toolkit || PIP_NO_DEPS=1 need_python_packages nvidia-cutlass==4.2.0.0
    need_packages oclgrind libonnx-testdata
    need_packages libopenmpi-dev openmpi-bin
}

# Everything, with warnings as errors, in $BUILD_DIR.
build_with_tests() {
    need_test_tools
    build "$BUILD_DIR" -Dtools=enabled -Dtests=enabled -Dwerror=true
}

# run_tests DIR [MESON_TEST_ARGUMENT...]: Meson counts programs, so this adds up the cases inside
# them, and names those that were skipped.
run_tests() {
    local dir=$1 status=0
    shift
    rm -f "$dir"/meson-logs/testlog*.json
    meson test -C "$dir" --no-rebuild --print-errorlogs "$@" || status=$?
    python3 "$ROOT/scripts/count_tests.py" "$dir"/meson-logs/testlog*.json || status=$?
    return "$status"
}
