#!/usr/bin/env python3
"""Write a kernel, with its includes inlined, as a C string: embed.py ROOT KERNEL OUTPUT DEPFILE.

The string is named pm_source_<the kernel file's stem>. Includes are relative to ROOT.
"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')
GUARD = re.compile(r"#ifndef PM_\w+_H$")
BYTES_PER_LINE = 24


def inline(root: Path, path: Path, seen: dict[Path, bool], is_certain: bool = True) -> str:
    """The file's text, with #line marks so that a compiler's messages name the real files.

    A header is left out once it has stood outside any #if. `seen` says which ones have.
    """
    seen[path] = is_certain
    name = path.relative_to(root)
    lines = [f'#line 1 "{name}"']
    conditions: list[bool] = []
    for number, line in enumerate(path.read_text(encoding="ascii").splitlines(), start=1):
        if line.startswith("#if"):
            conditions.append(not GUARD.match(line))
        elif line.startswith("#endif"):
            conditions.pop()
        include = INCLUDE.match(line)
        if not include:
            lines.append(line)
        elif seen.get(root / include[1]):
            lines.append("")
        else:
            text = inline(root, root / include[1], seen, is_certain and not any(conditions))
            lines += [text, f'#line {number + 1} "{name}"']
    return "\n".join(lines)


def main() -> None:
    root, kernel, output, depfile = (Path(argument) for argument in sys.argv[1:])
    seen: dict[Path, bool] = {}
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
