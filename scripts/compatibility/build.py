"""Today's build, which the releases are held against."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
INCLUDE = ROOT / "api/include"


class Incompatible(Exception):
    pass


def run(*command: str | Path, **variables: str | Path) -> str:
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    if done.returncode != 0:
        raise Incompatible(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Build:
    folder: Path
    scratch: Path

    @property
    def library(self) -> Path:
        return self.folder / "libportmem.so"

    def tool(self, *arguments: str | Path) -> str:
        return run(self.folder / "tools/portmem", *arguments, PORTMEM_CACHE_DIR=self.scratch)

    def output_of(self, source: Path, include: Path) -> str:
        """What a program prints, compiled against those headers and run on today's library."""
        program = self.scratch / "program"
        run("cc", "-std=c11", "-Werror", "-I", include, source, self.library, "-lm", "-o", program)
        return run(program, LD_LIBRARY_PATH=self.folder, PORTMEM_CACHE_DIR=self.scratch)
