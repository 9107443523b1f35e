"""Check today's build against each release in tests/releases."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from . import formats, interface
from .build import ROOT, Build, Incompatible

RELEASES = ROOT / "tests/releases"


def freeze(build: Build) -> None:
    release = RELEASES / build.tool("--version").split()[1]
    shutil.rmtree(release, ignore_errors=True)
    interface.freeze(build, release)
    formats.freeze(build, release)
    print(f"recorded {release.relative_to(ROOT)}")


def check(build: Build) -> None:
    interface.check_exports(build)
    releases = sorted(path for path in RELEASES.iterdir() if path.is_dir())
    if not releases:
        raise Incompatible("no release is recorded")
    for release in releases:
        interface.check(build, release)
        formats.check(build, release)
        print(f"the programs and files of {release.name} still work")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev abi", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--freeze", action="store_true", help="first record this version anew")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build = Build(options.build, Path(scratch))
        try:
            if options.freeze:
                freeze(build)
            check(build)
        except Incompatible as failure:
            print(f"not compatible: {failure}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
