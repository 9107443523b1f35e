#!/usr/bin/env python3
"""Write a kernel, with its includes inlined, as a C string: embed.py ROOT KERNEL OUTPUT DEPFILE.

The string is named pm_source_<the kernel file's stem>. Includes are relative to ROOT.
"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')
BYTES_PER_LINE = 24


def inline(root: Path, path: Path, seen: list[Path]) -> str:
    """The file's text, with #line marks so that a compiler's messages name the real files."""
    seen.append(path)
    name = path.relative_to(root)
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate(path.read_text(encoding="ascii").splitlines(), start=1):
        include = INCLUDE.match(line)
        if not include:
            lines.append(line)
        elif root / include[1] in seen:
            lines.append("")
        else:
            lines += [inline(root, root / include[1], seen), f'#line {number + 1} "{name}"']
    return "\n".join(lines)


def main() -> None:
    root, kernel, output, depfile = (Path(argument) for argument in sys.argv[1:])
    seen: list[Path] = []
    text = (inline(root.resolve(), kernel.resolve(), seen) + "\n\0").encode("ascii")
    rows = (
        ",".join(map(str, text[start : start + BYTES_PER_LINE]))
        for start in range(0, len(text), BYTES_PER_LINE)
    )
    body = ",\n".join(rows)
    output.write_text(f"const char pm_source_{kernel.stem}[] = {{\n{body}\n}};\n")
    sources = " ".join(str(path).replace(" ", "\\ ") for path in seen)
    depfile.write_text(f"{output}: {sources}\n")


if __name__ == "__main__":
    main()
