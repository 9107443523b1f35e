# shellcheck shell=bash
# Runs the formatters, linters and type checkers. With FILE..., clang-tidy reads only those.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"
cd "$ROOT" || exit

need_packages git jq shellcheck clang-tidy
# Pinned, since each release formats and warns a little differently.
need_python_packages clang-format==14.0.6 ruff==0.14.0 mypy==1.18.2
build_with_tests

sources() { git ls-files --cached --others --exclude-standard -- "$@" ':!tests/releases/*/*'; }

say clang-format
sources '*.c' '*.h' '*.cpp' '*.cl' '*.cu' | xargs clang-format --dry-run --Werror
say includes
sources '*.c' '*.h' '*.cpp' '*.cl' '*.cu' | xargs python3 scripts/check_includes.py
say shellcheck
sources '*.sh' dev .ci/run | xargs shellcheck
say ruff
ruff check --quiet .
ruff format --quiet --diff .
say mypy
sources '*.py' ':!tests' | xargs mypy --no-error-summary
say clang-tidy
# It reads a file once for each command that compiles it, and the tests build the library twice.
mkdir -p "$BUILD_DIR/lint"
jq '[INDEX(reverse[]; .file)[]]' "$BUILD_DIR/compile_commands.json" \
    >"$BUILD_DIR/lint/compile_commands.json"
# The static analyser is nine tenths of the time. Only named files get its whole budget of paths.
budget=()
(($#)) || budget=(--extra-arg-before={-Xclang,-analyzer-config,-Xclang,max-nodes=40000})
if (($#)); then printf '%s\n' "$@"; else sources '*.c'; fi | while read -r file; do
    if grep -qF "/$file\"" "$BUILD_DIR/compile_commands.json"; then
        echo "$file"
    else
        say "clang-tidy skips $file, which this build leaves out"
    fi
done | xargs -r -n 4 -P "$(nproc)" clang-tidy -p "$BUILD_DIR/lint" --quiet \
    --extra-arg=-fno-caret-diagnostics "${budget[@]}"
cute_flags=$BUILD_DIR/tests/tensor/cute_flags.txt
if (($# == 0)) && [[ -f $cute_flags ]]; then
    xargs -a "$cute_flags" -d '\n' clang-tidy --quiet tests/tensor/cute_layouts.cpp -- \
        -fno-caret-diagnostics
fi
