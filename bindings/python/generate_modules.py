#!/usr/bin/env python3
"""Writes the two modules of the Python package that follow from the public headers.

_abi.py declares every type and function to ctypes. capi.py wraps each function whose parameters
and result have a Python form. With --check, it names the functions that the package leaves out.
"""

import argparse
import keyword
import os.path
import re
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "scripts"))

from headers import (  # noqa: E402
    Callback,
    Enum,
    Function,
    Header,
    Opaque,
    Struct,
    Type,
    Variable,
    every,
    read_headers,
)

# The functions that Python has no use for, and why.
UNUSED = {
    "shg_step_begin shg_step_end shg_scope_begin shg_scope_end shg_pass_out": (
        "Python frees each tensor itself, and every call is agreed"
    ),
    "shg_open shg_open_fortran": "bridge.c calls them, since MPI's types differ between libraries",
    "shg_ctx_of shg_params_ctx": "each object knows its context",
    "shg_model_predict_block shg_model_train_block": "from_numpy() makes a tensor of a block",
    "shg_print": "repr() and NumPy print tensors",
    "shg_custom": "it is shg_custom_many() with one output",
}
# These would free what Python owns, hide an error or write through a bare pointer, so only the
# package's own code calls them.
PRIVATE = re.compile(r"shg_(keep|release|clear_error|to_block|close|\w+_(free|close))")

SCALARS = {
    "bool": "c_bool",
    "char": "c_char",
    "double": "c_double",
    "float": "c_float",
    "int": "c_int",
    "int32_t": "c_int32",
    "int64_t": "c_int64",
    "size_t": "c_size_t",
    "uint32_t": "c_uint32",
    "uint64_t": "c_uint64",
}
INTEGERS = {"int": "int32", "int32_t": "int32", "int64_t": "int64", "uint64_t": "uint64"}
TEXT = Type("char", True, 1)
TENSOR = Type("shg_tensor", False, 0)
OPTIONAL_TENSORS = re.compile(r"(\w+_)?bias|weight|mass")
NOTICE = "generate_modules.py writes this file from the headers."


class NoPythonForm(Exception):
    """The package must call this function by hand."""


@dataclass(frozen=True)
class Form:
    """A C type as Python sees it: an annotation, and code that converts the value `{}`."""

    hint: str
    code: str


def python_name(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)


def short(name: str) -> str:
    return name.removeprefix("shg_")


def class_name(name: str) -> str:
    return short(name).title().replace("_", "")


def choices(enum: Enum) -> dict[str, int]:
    """SHG_EDGE_PERIODIC is "periodic"."""
    prefix = os.path.commonprefix([name for name, _ in enum.values]).rfind("_") + 1
    return {name[prefix:].lower(): value for name, value in enum.values}


def is_count(variable: Variable) -> bool:
    return variable.type == Type("int", False, 0) and variable.name.endswith("count")


class Api:
    """What the headers declare, and the Python for it."""

    def __init__(self, headers: list[Header]) -> None:
        self.functions = {each.name: each for each in every(Function, headers)}
        self.structs = {each.name: each for each in every(Struct, headers)}
        self.callbacks = {each.name: each for each in every(Callback, headers)}
        self.opaques = [each.name for each in every(Opaque, headers)]
        self.constants = dict(pair for each in every(Enum, headers) for pair in each.values)
        self.enums = {each.name: each for each in every(Enum, headers) if each.name}
        self.converters: dict[str, str] = {}  # the source of each that a wrapper has needed

    def ctype(self, c: Type) -> str:
        if c.base in self.callbacks or (c.pointers and c.base not in SCALARS | self.structs):
            return "_c.c_void_p"
        if c == TEXT:
            return "_c.c_char_p"
        if c.pointers:
            return f"_c.POINTER({self.ctype(Type(c.base, c.const, c.pointers - 1))})"
        if c.base in SCALARS:
            return f"_c.{SCALARS[c.base]}"
        if c.base in self.structs:
            return c.base
        if c.base in self.enums or c.base == "void":
            return "None" if c.base == "void" else "_c.c_int"
        raise NoPythonForm(c)

    def declare_struct(self, name: str, done: set[str]) -> list[str]:
        """After the structs that it holds."""
        if name in done or name not in self.structs:
            return []
        done.add(name)
        lines, fields = [], []
        for field in self.structs[name].fields:
            lines += self.declare_struct(field.type.base, done)
            count = f" * {field.length}" if field.length else ""
            fields.append(f"({python_name(field.name)!r}, {self.ctype(field.type)}{count})")
        return [*lines, f"class {name}(_c.Structure):\n    _fields_ = [{', '.join(fields)}]"]

    def signature(self, function: Function | Callback) -> str:
        return ", ".join(map(self.ctype, [function.result, *(p.type for p in function.parameters)]))

    def abi(self, version: str) -> str:
        lines = [f'"""The library as ctypes sees it. {NOTICE}"""', "import ctypes as _c"]
        lines += ["from ._library import declare", f"VERSION = {version!r}"]
        lines += [f"{name} = {value}" for name, value in self.constants.items()]
        lines += [f"{name} = {choices(enum)}" for name, enum in self.enums.items()]
        done: set[str] = set()
        for name in self.structs:
            lines += self.declare_struct(name, done)
        for name, callback in self.callbacks.items():
            lines.append(f"{name} = _c.CFUNCTYPE({self.signature(callback)})")
        for name, function in self.functions.items():
            if not is_unused(name):
                lines.append(f"{name} = declare({name!r}, {self.signature(function)})")
        return "\n".join(lines) + "\n"

    def enum_hint(self, name: str) -> str:
        return f"Literal{list(choices(self.enums[name]))}"

    def to_c(self, c: Type) -> Form:
        fixed = {
            ("bool", 0): Form("bool", "bool({})"),
            ("double", 0): Form("float", "float({})"),
            ("shg_dims", 0): Form("_v.Dims", "_v.dims({})"),
            ("shg_dtype", 0): Form("DTypeLike", "as_dtype({}).code"),
            ("shg_tensor", 0): Form("Tensor", "ctx.handle({})"),
            ("shg_ctx", 1): Form("Context", "{}.pointer"),
            ("shg_layout", 1): Form("Split", "ctx.layout({})"),
        }
        if (c.base, c.pointers) in fixed:
            return fixed[c.base, c.pointers]
        if c == TEXT:
            return Form("_v.Text", "_v.text({})")
        if c.base in INTEGERS and not c.pointers:
            return Form("int", f"_v.{INTEGERS[c.base]}({{}})")
        if c.base in self.enums and not c.pointers:
            return Form(self.enum_hint(c.base), f"_v.choice(abi.{c.base}, {{}})")
        if c.base in self.opaques and c.pointers == 1:
            name = class_name(c.base)
            return Form(f"{name} | None", f"ctx.address({{}}, {name})")
        if c.base in self.structs and (not c.pointers or self.is_options(c)):
            call = f"{self.writer(c.base)}(ctx, **{{}})"
            return Form("Mapping[str, Any]", f"_c.pointer({call})" if c.pointers else call)
        raise NoPythonForm(c)

    def from_c(self, c: Type) -> Form:
        if c == TEXT:
            return Form("str | None", "_v.string({})")
        if c.base in self.structs and c.base != "shg_tensor" and c.pointers == 1:
            form = self.from_c(Type(c.base, False, 0))
            return Form(f"{form.hint} | None", f"_v.unless_null({self.reader(c.base)}, {{}})")
        if c.pointers or c == TENSOR:
            raise NoPythonForm(c)
        if c.base in SCALARS:
            return Form({"bool": "bool", "double": "float"}.get(c.base, "int"), "{}")
        if c.base == "shg_dims":
            return Form("tuple[int, ...]", "_v.as_tuple({})")
        if c.base == "shg_dtype":
            return Form("dtype", "DTYPES[{}]")
        if c.base in self.enums:
            return Form(self.enum_hint(c.base), f"_v.chosen(abi.{c.base}, {{}})")
        if c.base in self.structs:
            return Form("dict[str, Any]", f"{self.reader(c.base)}({{}})")
        raise NoPythonForm(c)

    def is_options(self, c: Type) -> bool:
        return c.const and c.base in self.structs and self.structs[c.base].is_options

    def settable(self, name: str) -> list[Variable]:
        fields = self.structs[name].fields[self.structs[name].is_options :]
        return [field for field in fields if not field.name.startswith("reserved")]

    def field_form(self, field: Variable) -> Form:
        form = self.to_c(field.type)
        if not field.length:
            return form
        convert = f"lambda each: {form.code.format('each')}"
        code = f"_v.fixed_array({self.ctype(field.type)}, {self.length(field)}, {convert}, {{}})"
        return Form(f"{form.hint} | Sequence[{form.hint}]", code)

    def length(self, field: Variable) -> int:
        return self.constants.get(str(field.length)) or int(str(field.length))

    def writer(self, name: str) -> str:
        """The name of a function that fills a struct from keywords."""
        function, parameters = f"_write_{short(name)}", ["ctx: Context"]
        size = f"_c.sizeof(abi.{name})" if self.structs[name].is_options else ""
        body = [f"struct = abi.{name}({size})"]
        for field in self.settable(name):
            key, form = python_name(field.name), self.field_form(field)
            parameters.append(f"{key}: Any = None")
            body.append(f"if {key} is not None: struct.{key} = {form.code.format(key)}")
        self.converters[function] = define(function, parameters, "Any", [*body, "return struct"])
        return function

    def reader(self, name: str) -> str:
        function, items = f"_read_{short(name)}", []
        for field in self.settable(name):
            key, code = python_name(field.name), self.from_c(field.type).code
            each = f"tuple({code.format('each')} for each in struct.{key})"
            items.append(f"{key!r}: {each if field.length else code.format(f'struct.{key}')}")
        body = [f"return {{{', '.join(items)}}}"]
        self.converters[function] = define(function, ["struct: Any"], "dict[str, Any]", body)
        return function

    def destructor(self, name: str) -> str:
        found = [each for each in (f"{name}_free", f"{name}_close") if each in self.functions]
        return f"abi.{found[0]}" if found else "None"

    def capi(self) -> str:
        wrappers = [self.wrap(function) for function in self.functions.values()]
        classes = [
            f"class {class_name(name)}(Object):\n    _free = {self.destructor(name)}\n"
            for name in self.opaques
            if name not in ("shg_ctx", "shg_layout")
        ]
        pieces = [CAPI_START, *classes, *self.converters.values(), *filter(None, wrappers)]
        return "\n\n".join(pieces)

    def wrap(self, function: Function) -> str | None:
        if is_unused(function.name) or PRIVATE.fullmatch(function.name):
            return None
        try:
            return Wrapper(self, function).source()
        except NoPythonForm:
            return None


class Wrapper:
    """One function of capi.py."""

    def __init__(self, api: Api, function: Function) -> None:
        self.api, self.function = api, function
        self.parameters: list[str] = []
        self.keywords: list[str] = []
        self.arguments: list[str] = []  # for the C function
        self.tensors: list[str] = []
        self.objects: list[str] = []
        self.notes: list[str] = []
        self.context = ""  # the first argument that belongs to a context
        self.arrays: list[str] = []  # those that wait for their count
        for parameter in function.parameters:
            self.add(parameter)
        if self.arrays or not self.context or function.variadic:
            raise NoPythonForm(function.name)

    def add(self, parameter: Variable) -> None:
        api, name, c = self.api, python_name(parameter.name), parameter.type
        if self.arrays and is_count(parameter):
            self.arguments.append(f"_v.common_length({', '.join(self.arrays)})")
            self.arrays = []
        elif api.is_options(c):
            self.add_options(c.base)
        elif c == Type("char", True, 2):
            self.add_array(name, TEXT)
        elif c.pointers == 1 and c.const and c != TEXT and c.base not in api.opaques:
            self.add_array(name, Type(c.base, False, 0))
        else:
            form = api.to_c(c)
            optional = c == TENSOR and self.context and OPTIONAL_TENSORS.fullmatch(name)
            self.parameters.append(f"{name}: {form.hint}{' | None' if optional else ''}")
            self.arguments.append(form.code.format(name))
            if c == TENSOR or c.base in api.opaques:
                self.context = self.context or name
                (self.tensors if c == TENSOR else self.objects).append(name)

    def add_array(self, name: str, element: Type) -> None:
        form, ctype = self.api.to_c(element), self.api.ctype(element)
        ctype = ctype if ctype.startswith("_c.") else f"abi.{ctype}"
        self.parameters.append(f"{name}: Sequence[{form.hint}]")
        self.arguments.append(f"_v.array({ctype}, [{form.code.format('each')} for each in {name}])")
        self.arrays.append(name)
        if element == TENSOR:
            self.context = self.context or f"_v.first({name})"
            self.tensors.append(f"*{name}")

    def add_options(self, struct: str) -> None:
        taken = {parameter.name for parameter in self.function.parameters}
        names = []
        for field in self.api.settable(struct):
            name = python_name(f"opts_{field.name}" if field.name in taken else field.name)
            names.append(name)
            self.keywords.append(f"{name}: {self.api.field_form(field).hint} | None = None")
            self.tensors += [name] * (field.type == TENSOR)
            self.notes += [f"{name}: {field.comment}"] * bool(field.comment)
        self.arguments.append(f"{self.api.writer(struct)}(ctx, {', '.join(names)})")

    def result(self) -> Form:
        function, first = self.function, self.function.parameters[0]
        c, arguments = function.result, ", ".join(self.arguments)
        method = "call_local" if function.kind == "local" else "call"
        call = f"ctx.{method}(abi.{function.name}, {arguments})"
        if c.base in ("void", "shg_status") and not c.pointers:
            return Form("None", call)
        if c == TENSOR and "Returns `x`" in function.comment:
            return Form("Tensor", f"({call}, x)[1]")
        if c == TENSOR and first.type.base == "shg_params":
            return Form("Tensor", f"ctx.borrow({call}, {first.name})")
        if c == TENSOR:
            sources = f"({''.join(f'{name}, ' for name in self.tensors)})"
            if function.kind == "local":
                return Form("Tensor", f"ctx.adopt({call}, {sources})")
            return Form("Tensor", f"ctx.op(abi.{function.name}, {sources}, {arguments})")
        if c.base == "shg_layout":
            return Form("Layout", f"Layout(ctx, {call})")
        if c.base in self.api.opaques:
            # What a getter gives is a part of the object that it was asked of.
            owned = first.type.base == "shg_ctx" or not (first.type.const or method == "call_local")
            name, parents = class_name(c.base), ", ".join(self.objects)
            return Form(name, f"{name}(ctx, {call}, [{parents}], owned={owned})")
        form = self.api.from_c(c)
        return Form(form.hint, form.code.format(call))

    def source(self) -> str:
        function, result = self.function, self.result()
        summary = f"{function.name}(). {function.kind.title()}."
        paragraphs = (summary, function.comment, "\n".join(self.notes))
        body = [
            repr("\n\n".join(filter(None, paragraphs))),
            f"ctx = context_of({self.context})",
            result.code if result.hint == "None" else f"return {result.code}",
        ]
        parameters = self.parameters + ["*"] * bool(self.keywords) + self.keywords
        return define(python_name(short(function.name)), parameters, result.hint, body)


CAPI_START = f'''\
"""The C API, without the prefix shg_. {NOTICE}

Options are keywords, an enum's values are lower-case strings, a struct is a dict, and a failure is
an exception. Python frees tensors and objects.
"""

from __future__ import annotations

import ctypes as _c
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _abi as abi
from . import _values as _v
from ._context import Context, Layout, Object, Split, context_of
from ._dtypes import DTYPES, DTypeLike, as_dtype, dtype

if TYPE_CHECKING:
    from ._tensor import Tensor
'''


def define(name: str, parameters: list[str], hint: str, body: list[str]) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    return f"def {name}({', '.join(parameters)}) -> {hint}:\n{lines}"


def is_unused(name: str) -> bool:
    return any(name in names.split() for names in UNUSED)


def problems(api: Api) -> list[str]:
    source = "".join(path.read_text() for path in (HERE / "shardgrad").rglob("*.py")) + api.capi()
    called = set(re.findall(r"\babi\.(shg_\w+)", source))
    listed = [name for names in UNUSED for name in names.split()]
    gone = [
        f"{name} is in UNUSED, but in no header" for name in listed if name not in api.functions
    ]
    return gone + [
        f"{name} has no Python form: call it in the package, or give a reason in UNUSED"
        for name in api.functions
        if name not in called and name not in listed
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("folder", nargs="?", type=Path, help="where to write the modules")
    task.add_argument("--check", action="store_true", help="fail if a function is left out")
    parser.add_argument("--version", default="0", help="the package's")
    args = parser.parse_args()
    api = Api(read_headers())
    if args.check:
        sys.exit("\n".join(problems(api)) or None)
    args.folder.mkdir(parents=True, exist_ok=True)
    (args.folder / "_abi.py").write_text(api.abi(args.version), encoding="utf-8")
    (args.folder / "capi.py").write_text(api.capi(), encoding="utf-8")


if __name__ == "__main__":
    main()
