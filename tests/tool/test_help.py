"""Every command has help with an example, and the manual page says the same."""

import re
import subprocess


def command_names(tool):
    names = re.findall(r"^  ([a-z][a-z -]*?)(?: [A-Z]+)?  ", tool("--help").stdout.decode(), re.M)
    assert {"devices", "replay", "bench gemm"} <= set(names)
    return names


def test_each_command_has_an_example_of_its_own_options(tool):
    for name in command_names(tool):
        options, example = tool(*name.split(), "--help").stdout.decode().split("Example:\n")
        assert example.startswith(f"  portmem {name}")
        for option in re.findall(r" (--[a-z-]+)", example):
            assert f"\n  {option} " in options


def test_the_manual_page_is_valid_and_has_all_the_help(tool):
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n"]
    page = subprocess.run(groff, input=tool("--manual").stdout, capture_output=True, check=True)
    assert page.stderr == b""
    words = " ".join(page.stdout.decode().split())
    for name in command_names(tool):
        _, body = tool(*name.split(), "--help").stdout.decode().split("\n", 1)
        assert " ".join(body.split()) in words
