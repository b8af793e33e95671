"""Reads the public headers, for the API reference and for the bindings.

A comment at the margin describes the declarations that follow it, up to the next blank line or
comment. Its first word says how ranks take part in a function:

    Local.     A rank may call it alone. It never communicates.
    Agreed.    Every rank calls it, and it fails on all of them or on none.
    (neither)  Every rank calls it. A failure may start on one rank, and reach the others later.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

FOLDER = Path(__file__).resolve().parent.parent / "include" / "shardgrad"

Kind = Literal["local", "collective", "agreed"]


@dataclass(frozen=True)
class Type:
    base: str  # such as "int64_t", "shg_tensor" or "void"
    const: bool  # of the base
    pointers: int

    def __str__(self) -> str:
        return f"{'const ' * self.const}{self.base} {'*' * self.pointers}".strip()


@dataclass(frozen=True)
class Variable:
    """A function's parameter, or a struct's field."""

    name: str
    type: Type
    length: str | None = None  # of an array: a number, or a constant's name
    comment: str = ""


@dataclass(frozen=True)
class Declaration:
    """Of itself, this is text that declares no type or function, such as a macro."""

    name: str
    text: str  # as in the header
    comment: str  # without its markers, "Local." or "Agreed."


@dataclass(frozen=True)
class Function(Declaration):
    result: Type
    parameters: tuple[Variable, ...]
    variadic: bool
    kind: Kind


@dataclass(frozen=True)
class Callback(Declaration):
    result: Type
    parameters: tuple[Variable, ...]
    is_pointer: bool  # whether the name is that of a pointer to the function


@dataclass(frozen=True)
class Struct(Declaration):
    fields: tuple[Variable, ...]

    @property
    def is_options(self) -> bool:
        """Whether it starts with its own size, and takes zero as each field's default."""
        return self.fields[0].name == "size" and self.fields[0].type.base == "uint64_t"


@dataclass(frozen=True)
class Opaque(Declaration):
    """A struct that programs know only by pointer."""


@dataclass(frozen=True)
class Enum(Declaration):
    """Its name is "" if it only defines constants."""

    values: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Header:
    name: str
    introduction: str
    declarations: tuple[Declaration, ...]


COMMENT = r"/\*(?:[^*]|\*(?!/))*\*/"
PLUMBING = re.compile(
    r"^(#include .*|#ifndef SHARDGRAD_\w+|#define SHARDGRAD_\w+|SHG_(BEGIN|END)_DECLS)\n"
    r"|^#define SHG_API .*\n|^#ifdef __cplusplus\n#define SHG_BEGIN_DECLS(.*\n)*?#endif\n"
    r"|^#endif\n\Z",
    re.MULTILINE,
)
PIECE = re.compile(
    rf"(?P<blank>\n)|(?P<comment>{COMMENT})\n"
    r"|(?P<macro>#if(?:.*\n)*?#endif\n|(?:#define(?:.*\\\n)*.*\n)+)"
    rf"|(?P<code>(?:[^;{{]|\{{(?:{COMMENT}|[^}}])*?\}})+;(?: *{COMMENT})?)\n"
)
FIELD = re.compile(rf"\s*({COMMENT})?\s*([^;/]+);(?: *({COMMENT}))?")


def comment_text(comment: str) -> str:
    """Lines that are indented beyond the others stay so."""
    lines = comment[2:-2].strip().splitlines()
    return "\n".join(re.sub(r"^ *\*( |$)", "", line) for line in lines).strip("\n")


def bare(text: str) -> str:
    """On one line, without comments and attributes."""
    return " ".join(re.sub(rf"{COMMENT}|__attribute__\(\(.*?\)\)\)", " ", text).split())


def variables(text: str, comment: str = "") -> list[Variable]:
    """Reads, for example, `const int64_t *low, high[3]`."""
    start = re.match(r"(const )?(?:struct )?((?:unsigned )?\w+) ?", text)
    if not start:
        raise ValueError(f"cannot read the declaration `{text}`")
    found = []
    for declarator in text[start.end() :].replace("*const", "*").split(","):
        parts = re.fullmatch(r" ?([* ]*)(\w+)(?:\[(\w+)\])?", declarator)
        if not parts:
            raise ValueError(f"cannot read the declaration `{text}`")
        declared = Type(start[2], bool(start[1]), parts[1].count("*"))
        found.append(Variable(parts[2], declared, parts[3], comment))
    return found


def parameters(text: str) -> tuple[Variable, ...]:
    listed = (piece.strip() for piece in text.split(","))
    return tuple(variables(piece)[0] for piece in listed if piece not in ("void", "..."))


def fields(text: str) -> tuple[Variable, ...]:
    found = []
    for above, declared, beside in FIELD.findall(text[text.index("{") + 1 : text.rindex("}")]):
        comments = " ".join(comment_text(comment) for comment in (above, beside) if comment)
        found += variables(bare(declared), " ".join(comments.split()))
    return tuple(found)


def enum_values(text: str) -> tuple[tuple[str, int], ...]:
    values, value = [], -1
    for name, given in re.findall(r"(\w+)(?: = ([^,]+))?", text):
        value = int(given, 0) if given else value + 1
        values.append((name, value))
    return tuple(values)


def declaration(text: str, comment: str, kind: Kind) -> Declaration:
    code = bare(text)
    if found := re.fullmatch(r"SHG_API ([^(]+)\((.*)\);", code):
        (head,) = variables(found[1])
        variadic = found[2].endswith("...")
        return Function(head.name, text, comment, head.type, parameters(found[2]), variadic, kind)
    if found := re.fullmatch(r"(?:typedef )?enum \{(.*)\} ?(\w*);", code):
        return Enum(found[2], text, comment, enum_values(found[1]))
    if found := re.fullmatch(r"typedef struct (?:\w+ )?\{.*\} (\w+);", code):
        return Struct(found[1], text, comment, fields(text))
    if found := re.fullmatch(r"typedef struct \w+ (\w+);", code):
        return Opaque(found[1], text, comment)
    if found := re.fullmatch(r"typedef ([^(]+?)(\(\*)?(\w+)\)?\((.*)\);", code):
        (head,) = variables(found[1] + found[3])
        return Callback(head.name, text, comment, head.type, parameters(found[4]), bool(found[2]))
    raise ValueError(f"cannot read the declaration `{code}`")


def split_kind(comment: str) -> tuple[Kind, str]:
    first, rest = re.split(r"\s|$", comment, maxsplit=1)
    kinds: dict[str, Kind] = {"Local.": "local", "Agreed.": "agreed"}
    return (kinds[first], rest) if first in kinds else ("collective", comment)


def read_header(path: Path) -> Header:
    text = PLUMBING.sub("", path.read_text(encoding="utf-8"))
    introduction, comment, declarations = "", "", []
    position = 0
    while position < len(text):
        piece = PIECE.match(text, position)
        if not piece:
            raise ValueError(f"{path}: cannot read `{text[position:].splitlines()[0]}`")
        kind, words = split_kind(comment)
        if piece["macro"]:
            declarations.append(Declaration("", piece["macro"].strip(), words))
        elif piece["code"]:
            declarations.append(declaration(piece["code"], words, kind))
        elif piece["comment"] and position == 0:
            introduction = comment_text(piece["comment"])
        elif piece["comment"] and text[piece.end() :].startswith("\n"):
            declarations.append(Declaration("", "", comment_text(piece["comment"])))
        else:
            comment = comment_text(piece["comment"]) if piece["comment"] else ""
        position = piece.end()
    return Header(path.name, introduction, tuple(declarations))


def read_headers(folder: Path = FOLDER) -> list[Header]:
    """In the order of their names."""
    return [read_header(path) for path in sorted(folder.glob("*.h")) if path.name != "shardgrad.h"]


D = TypeVar("D", bound=Declaration)


def every(wanted: type[D], headers: list[Header]) -> list[D]:
    """For example, every(Function, read_headers())."""
    return [each for header in headers for each in header.declarations if isinstance(each, wanted)]
