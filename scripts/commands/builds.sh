# shellcheck shell=bash
# Builds and installs in the other ways that users do: one backend, static, the newest Meson.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

need_build_tools
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export POCL_CACHE_DIR=$BUILD_DIR/tests/cache/pocl PORTMEM_CACHE_DIR=$scratch/cache

# install_as NAME [MESON_OPTION...]: into $prefix.
install_as() {
    prefix=$scratch/$1
    say "building: $*"
    build "$scratch/build-$1" --prefix "$prefix" --libdir lib --buildtype plain -Dwerror=true "${@:2}"
    meson install -C "$scratch/build-$1" --quiet
}

# run_example [PKG_CONFIG_OPTION...]: against the installation in $prefix.
run_example() {
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "$@" portmem)
    cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$ROOT/examples/upsample.c" -o "$prefix/example" \
        "${flags[@]}"
    LD_LIBRARY_PATH=$prefix/lib "$prefix/example" | grep -F 'last row: 7 7 8 8' >/dev/null ||
        die "the example gave a wrong result"
}

# The only packages that pkg-config can then find are the named ones.
hide_packages_but() {
    local package folder
    folder=$(mktemp -d -p "$scratch")
    for package; do
        cp "$(env -u PKG_CONFIG_LIBDIR pkg-config --variable=pcfiledir "$package")/$package.pc" "$folder"
    done
    export PKG_CONFIG_LIBDIR=$folder CMAKE=false
}

(
    hide_packages_but OpenCL jansson
    install_as opencl -Dbackends=opencl -Dtoolkit="$scratch/none"
    grep -q 'libcriterion-dev' "$scratch/build-opencl/setup.log" ||
        die "the summary does not say what the tests need"
    "$prefix/bin/portmem" devices >/dev/null
    run_example
)

if meson setup "$scratch/no-toolkit" "$ROOT" -Dbackends=cuda -Dtoolkit="$scratch/none" \
    >"$scratch/log" 2>&1 || ! grep -qF "none of $scratch/none" "$scratch/log"; then
    die "without a toolkit, -Dbackends=cuda must stop and say where it looked"
fi

if has_cuda_toolkit; then
    (
        hide_packages_but jansson
        install_as cuda -Dbackends=cuda
        ! readelf -d "$prefix/lib/libportmem.so" | grep -E 'NEEDED.*(OpenCL|cuda|nvrtc)' ||
            die "a CUDA build must start without OpenCL, a driver or NVRTC"
        "$prefix/bin/portmem" --version >/dev/null
    )
else
    say "skipped the build with CUDA alone: there is no toolkit"
fi

need_packages python3-venv
python3 -m venv "$scratch/newest"
"$scratch/newest/bin/python" -m pip install --quiet meson
PATH=$scratch/newest/bin:$PATH
install_as static --default-library static
run_example --static
say "every build works; the last used Meson $(meson --version)"
