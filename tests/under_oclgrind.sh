#!/usr/bin/env bash
# under_oclgrind.sh OCLGRIND_OPTION... COMMAND...: fails if the command does, or if Oclgrind
# reports anything. Oclgrind itself exits with 0, and each of its processes would restart a log file.
set -euo pipefail

if ! command -v oclgrind >/dev/null; then
    echo "[SKIP] needs Oclgrind"
    exit 77
fi
log=$(mktemp)
trap 'rm -f "$log"' EXIT
oclgrind --check-api --data-races --max-errors 5 "$@" 2>&1 | tee "$log"
if grep -qE 'Kernel: |Oclgrind|OCLGRIND' "$log"; then
    echo "Oclgrind reported errors" >&2
    exit 1
fi
