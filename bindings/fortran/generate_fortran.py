#!/usr/bin/env python3
"""Writes the Fortran module as one source file. The build runs it.

    generate_fortran.py shardgrad.f90     writes it
    generate_fortran.py --check           fails if a public function would be left out

Types, constants and most procedures come from the public headers. The files in src/ hold what is
written by hand. Each has declarations, a line `contains`, and procedures. There, the lines between
`!repeat TABLE` and `!end repeat` appear once for each row of TABLES[TABLE], with its $names filled.
"""

import argparse
import re
import sys
from pathlib import Path
from string import Template

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "scripts"))

from fortran_wrappers import Api, Unsupported, Wrapper, c_interface, c_type, open_wrappers  # noqa: E402
from headers import Enum, every, read_headers  # noqa: E402

ELEMENTS = [
    dict(kind="f32", type="real(c_float)", dtype="SHG_F32"),
    dict(kind="f64", type="real(c_double)", dtype="SHG_F64"),
    dict(kind="c64", type="complex(c_float)", dtype="SHG_C64"),
    dict(kind="c128", type="complex(c_double)", dtype="SHG_C128"),
    dict(kind="i64", type="integer(c_int64_t)", dtype="SHG_I64"),
]
NUMBERS = [*ELEMENTS[:2], dict(kind="integer", type="integer")]
BINARY = {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow_tensor"}
COMPARISONS = {"==": "equal", "/=": "not_equal", "<": "less", "<=": "less_equal"}
COMPARISONS |= {">": "greater", ">=": "greater_equal"}
LOGIC = {".and.": "logical_and", ".or.": "logical_or", ".neqv.": "logical_xor"}
# For a tensor x and a number n, where an op takes the number itself.
WITH_NUMBER = {
    "x + n": "shg_add_scalar(x, n)",
    "n + x": "shg_add_scalar(x, n)",
    "x - n": "shg_add_scalar(x, -n)",
    "x * n": "shg_mul_scalar(x, n)",
    "n * x": "shg_mul_scalar(x, n)",
    "x ** n": "shg_pow(x, n)",
}


def rank_row(rank: int) -> dict[str, str]:
    axes = range(1, rank + 1)
    # The first element, and then the next one along each axis, if there is one.
    corners = [
        [f"min(2, size(array, {d}))" if d == moved else "1" for d in axes] for moved in [0, *axes]
    ]
    return dict(
        rank=str(rank),
        colons=", ".join(":" * rank),
        corners=", ".join(f"c_loc(array({', '.join(corner)}))" for corner in corners),
        bounds=", ".join(f"view%lower({d}):view%upper({d})" for d in axes),
    )


def number_operator_rows(
    operators: dict[str, str], numbers: list[dict[str, str]]
) -> list[dict[str, str]]:
    return [
        number
        | dict(
            symbol=symbol,
            op=op,
            left=WITH_NUMBER.get(f"n {symbol} x", f"shg_{op}(shg_scalar_like(x, n), x)"),
            right=WITH_NUMBER.get(f"x {symbol} n", f"shg_{op}(x, shg_scalar_like(x, n))"),
        )
        for symbol, op in operators.items()
        for number in numbers
    ]


TABLES = {
    "elements": ELEMENTS,
    "reals": ELEMENTS[:2],
    "ranks": [rank_row(rank) for rank in range(1, 8)],
    "operators": [dict(symbol=s, op=op) for s, op in (BINARY | COMPARISONS | LOGIC).items()],
    "number_operators": number_operator_rows(BINARY | COMPARISONS, NUMBERS),
    "complex_operators": number_operator_rows(BINARY, ELEMENTS[2:4]),
}
INNERMOST_REPEAT = re.compile(
    r"^!repeat (\w+)\n((?:(?!!repeat ).*\n)*?)!end repeat\n", re.MULTILINE
)


def repeated(found: re.Match[str]) -> str:
    return "".join(Template(found[2]).safe_substitute(row) for row in TABLES[found[1]])


def hand_written() -> tuple[str, str]:
    """The declarations and the procedures."""
    declarations, procedures = "", ""
    for path in sorted((HERE / "src").glob("*.f90.in")):
        text = path.read_text(encoding="utf-8")
        while "!repeat " in text:
            text, count = INNERMOST_REPEAT.subn(repeated, text)
            if count == 0:
                raise ValueError(f"{path}: a !repeat has no end")
        first, second = text.split("\ncontains\n")
        declarations, procedures = f"{declarations}\n{first}", f"{procedures}{second}"
    return declarations, procedures


def constants(api: Api, enums: list[Enum]) -> list[str]:
    """Fortran ignores case, so a constant that is named like a function gains its type's name."""
    lines = []
    for enum in enums:
        for name, value in enum.values:
            if name.lower() in api.functions:
                name = f"{enum.name.upper()}_{name.removeprefix('SHG_')}"
            lines.append(f"integer, parameter, public :: {name} = {value}")
    return lines


def types(api: Api) -> list[str]:
    lines = []
    for name in api.opaque:
        lines += [f"type, public :: {name}", "    type(c_ptr) :: ptr = c_null_ptr"]
        lines += ["    type(c_ptr), private :: ctx = c_null_ptr", "end type"]
    returned = {function.result.base for function in api.functions.values()}
    # Only these two are parts of other structs.
    for struct in sorted(
        api.structs.values(), key=lambda s: s.name not in ("shg_dims", "shg_tensor")
    ):
        access = "" if struct.is_options and struct.name not in returned else ", public"
        lines.append(f"type, bind(c){access} :: {struct.name}")
        for field in struct.fields:
            declared, zero = c_type(api, field.type)
            extent = f"({field.length})" if field.length else ""
            lines.append(f"    {declared} :: {field.name}{extent} = {zero}")
        lines.append("end type")
    return lines


def folded(line: str) -> str:
    """Within Fortran's 132 columns."""
    if len(line) <= 120 or line.lstrip().startswith("!"):
        return line
    cut = line.rindex(", ", 0, 118) + 1
    indent = line[: len(line) - len(line.lstrip())]
    return f"{line[:cut]} &\n{folded(indent + ' ' + line[cut:])}"


def module() -> tuple[str, list[str]]:
    """Its text, and why each function that it lacks was left out."""
    headers = read_headers()
    api = Api.of(headers)
    declarations, procedures = hand_written()
    by_hand = set(
        re.findall(r"(?:function|subroutine|interface) (shg_\w+)", declarations + procedures)
    )
    abstract = [line for callback in api.callbacks.values() for line in c_interface(api, callback)]
    by_hand.add("shg_open_fortran")  # it is the generic shg_open
    interfaces, public, wrappers, missing = [], [], open_wrappers(api), []
    for function in api.functions.values():
        try:
            interfaces += c_interface(api, function)
            if function.name not in by_hand:
                wrappers += ["", *Wrapper(api, function).lines()]
                public.append(f"public :: {function.name}")
        except Unsupported as reason:
            missing.append(f"{function.name}: {reason}")
    generated = [
        *constants(api, every(Enum, headers)),
        *types(api),
        *["abstract interface", *(f"    {line}" for line in abstract), "end interface"],
        *(f"public :: {name}" for name in api.callbacks),
        *["interface", *(f"    {line}" for line in interfaces), "end interface"],
        *public,
    ]
    lines = [
        "! Written by shardgrad's bindings/fortran/generate_fortran.py. Do not edit it.",
        "module shardgrad",
        "    use, intrinsic :: iso_c_binding",
        "    use, intrinsic :: iso_fortran_env, only: error_unit, output_unit",
        "    use mpi_f08, only: MPI_Comm",
        "    implicit none",
        "    private",
        *(f"    {line}" for line in generated),
        *declarations.splitlines(),
        "contains",
        *procedures.splitlines(),
        *(f"    {line}".rstrip() for line in wrappers),
        "end module",
    ]
    return "".join(f"{folded(line)}\n" for line in lines), missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    text, missing = module()
    if options.out:
        options.out.write_text(text, encoding="utf-8")
    for reason in missing:
        print(f"The Fortran module lacks {reason}. Write it in {HERE / 'src'}", file=sys.stderr)
    sys.exit(1 if missing and options.check else 0)


if __name__ == "__main__":
    main()
