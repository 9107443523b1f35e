# shellcheck shell=bash
# Fuzzes each parser for SECONDS (default 10), or the named ones: ./dev fuzz [SECONDS [TARGET...]].
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

seconds=${1:-10}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "usage: ./dev fuzz [SECONDS [TARGET...]]"
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(ls "$ROOT/tests/fuzz/seeds")

dir=$ROOT/.dev/fuzz
need_test_tools
need_packages clang libclang-rt-dev
CC=clang BUILD_TARGET=tests/fuzz/fuzz build "$dir" -Dtools=enabled -Dtests=enabled -Dwerror=true \
    -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
    -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'

# What a target has learnt stays in corpus/, for its next run.
fuzz() {
    local target=$1 log=$dir/$1.log
    mkdir -p "$dir/corpus/$target"
    if FUZZ_TARGET=$target "$dir/tests/fuzz/fuzz" -max_total_time="$seconds" -max_len=16384 \
        -timeout=30 -close_fd_mask=3 -artifact_prefix="$dir/$target-" \
        "$dir/corpus/$target" "$ROOT/tests/fuzz/seeds/$target" >"$log" 2>&1; then
        say "$target: $(tail -n 1 "$log")"
    else
        tail -n 60 "$log" >&2
        say "to repeat it: FUZZ_TARGET=$target $dir/tests/fuzz/fuzz FILE"
        return 1
    fi
}

export -f fuzz say
export dir seconds
printf '%s\n' "${targets[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$@"' fuzz
