#!/usr/bin/env python3
"""Prints docs/api.md from the public headers: scripts/api_reference.py > docs/api.md"""

import re
import textwrap
from pathlib import Path

HEADERS = Path(__file__).resolve().parent.parent / "include" / "shardgrad"
INTRODUCTION = """\
# API reference

`scripts/api_reference.py` writes this page from the headers in `include/shardgrad`.
`#include <shardgrad/shardgrad.h>` gives all of them.
"""
PLUMBING = re.compile(
    r"^(#include .*|#ifndef SHARDGRAD_\w+|#define SHARDGRAD_\w+|SHG_(BEGIN|END)_DECLS)\n"
    r"|^#define SHG_API .*\n|^#ifdef __cplusplus\n#define SHG_BEGIN_DECLS(.*\n)*?#endif\n"
    r"|^#endif\n\Z",
    re.MULTILINE,
)
COMMENT = re.compile(r"^/\*(.*?)\*/\n", re.MULTILINE | re.DOTALL)


def prose(comment: str) -> str:
    """Indented lines are examples, and stay as they are. Markdown must not read the rest."""
    lines = [re.sub(r"^ \* ?", "", line) for line in comment.strip().splitlines()]
    escape = re.compile(r"(`[^`]*`)|([*<|\[])")
    return "\n".join(
        line if line.startswith("    ") else escape.sub(lambda m: m[1] or "\\" + m[2], line)
        for line in lines
    ).strip("\n")


def code(text: str) -> str:
    """Lines that continued a declaration keep their place under its opening bracket."""
    marker = "SHG_API "

    def unmarked(declaration: re.Match[str]) -> str:
        return textwrap.dedent(" " * len(marker) + declaration[1]).lstrip()

    return f"```c\n{re.sub(rf'{marker}([^;]*;)', unmarked, text.strip())}\n```"


def section(header: Path) -> list[str]:
    """Each comment as prose, and each run of declarations as code."""
    pieces = COMMENT.split(PLUMBING.sub("", header.read_text()))
    blocks = []
    for comment, declarations in zip(pieces[1::2], pieces[2::2]):
        blocks.append(prose(comment))
        if declarations.strip():
            blocks.append(code(declarations))
    return blocks


def main() -> None:
    paths = [path for path in sorted(HEADERS.glob("*.h")) if path.name != "shardgrad.h"]
    sections = {path: section(path) for path in paths}
    print(INTRODUCTION, "| Header | Topic |", "|---|---|", sep="\n")
    for path, blocks in sections.items():
        topic = re.split(r"\.(?:\s|$)", blocks[0])[0].replace("\n", " ")
        print(f"| [{path.name}](#{path.stem}h) | {topic} |")
    for path, blocks in sections.items():
        print(f"\n## {path.name}", *blocks, sep="\n\n")


if __name__ == "__main__":
    main()
