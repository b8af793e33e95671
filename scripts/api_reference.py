#!/usr/bin/env python3
"""Prints docs/api.md from the public headers: scripts/api_reference.py > docs/api.md"""

import re
import textwrap

from headers import Function, Header, read_headers

INTRODUCTION = """\
# API reference

`scripts/api_reference.py` writes this page from the headers in `include/shardgrad`.
`#include <shardgrad/shardgrad.h>` gives all of them. Each function is of one of three kinds:

| Kind | Who calls it | If it fails |
|---|---|---|
| Local | Any rank, at any time | The other ranks learn of it at their next agreed call, or sooner |
| Collective | Every rank, in the same order | The same, so do not branch on what it returns |
| Collective, agreed | Likewise | It fails on every rank, so you may branch on its status |
"""
KINDS = {"local": "Local", "collective": "Collective", "agreed": "Collective, agreed"}


def prose(comment: str) -> str:
    """Indented lines are examples, and stay as they are. Markdown must not read the rest."""
    escape = re.compile(r"(`[^`]*`)|([*<|\[])")
    return "\n".join(
        line if line.startswith("    ") else escape.sub(lambda m: m[1] or "\\" + m[2], line)
        for line in comment.splitlines()
    )


def code(text: str) -> str:
    """Lines that continued a declaration keep their place under its opening bracket."""
    marker = "SHG_API "
    if text.startswith(marker):
        text = textwrap.dedent(text.replace(marker, " " * len(marker), 1)).lstrip()
    return f"```c\n{text}\n```"


def section(header: Header) -> list[str]:
    blocks = [f"## {header.name}", prose(header.introduction)]
    for each in header.declarations:
        if each.name:
            blocks.append(f"### {each.name}")
        if isinstance(each, Function):
            blocks += [code(each.text), f"*{KINDS[each.kind]}.* {prose(each.comment)}".strip()]
        else:
            blocks += [prose(each.comment), each.text and code(each.text)]
    return [block for block in blocks if block]


def main() -> None:
    headers = read_headers()
    print(INTRODUCTION, "| Header | Topic |", "|---|---|", sep="\n")
    for header in headers:
        topic = re.split(r"\.(?:\s|$)", prose(header.introduction))[0].replace("\n", " ")
        print(f"| [{header.name}](#{header.name.replace('.', '')}) | {topic} |")
    for header in headers:
        print("", "\n\n".join(section(header)), sep="\n")


if __name__ == "__main__":
    main()
