"""Turns one C function into a Fortran interface, and a procedure that calls it."""

from dataclasses import dataclass

from headers import Callback, Enum, Function, Header, Opaque, Struct, Type, Variable, every

NUMBERS = {
    "int": "integer(c_int)",
    "int32_t": "integer(c_int32_t)",
    "uint32_t": "integer(c_int32_t)",
    "int64_t": "integer(c_int64_t)",
    "uint64_t": "integer(c_int64_t)",
    "size_t": "integer(c_size_t)",
    "double": "real(c_double)",
    "bool": "logical(c_bool)",
    "MPI_Fint": "integer(c_int)",
}
# Option fields of type int32_t are flags, but for these.
INT32_NUMBERS = {"mesh", "threads"}
# A custom kernel's arrays must be contiguous, and `attrs` brings its own size.
HIDDEN_FIELDS = {"size", "reserved", "any_strides", "attrs_size"}
# These give their status, and never stop the program.
QUERIES = {"shg_check", "shg_clear_error"}
# Names that the wrappers use themselves.
TAKEN = {"size", "int", "present", "merge", "logical", "stat", "errmsg"}


class Unsupported(Exception):
    pass


@dataclass(frozen=True)
class Api:
    functions: dict[str, Function]
    structs: dict[str, Struct]
    callbacks: dict[str, Callback]
    opaque: list[str]
    enums: list[str]

    @staticmethod
    def of(headers: list[Header]) -> "Api":
        return Api(
            {each.name: each for each in every(Function, headers)},
            {each.name: each for each in every(Struct, headers)},
            {each.name: each for each in every(Callback, headers)},
            [each.name for each in every(Opaque, headers)],
            [each.name for each in every(Enum, headers)],
        )

    def is_options(self, declared: Type) -> bool:
        return declared.base in self.structs and self.structs[declared.base].is_options


def c_type(api: Api, declared: Type) -> tuple[str, str]:
    """The Fortran type that is laid out as the C one, and its zero."""
    base = declared.base
    if base in api.callbacks:
        return "type(c_funptr)", "c_null_funptr"
    if declared.pointers:
        return "type(c_ptr)", "c_null_ptr"
    if base in api.structs:
        return f"type({base})", f"{base}()"
    if base in NUMBERS or base in api.enums:
        return NUMBERS.get(base, "integer(c_int)"), ".false." if base == "bool" else "0"
    raise Unsupported(f"no Fortran type is known for {declared}")


def is_tensors(declared: Type) -> bool:
    return declared.base == "shg_tensor" and declared.pointers == 1


def is_text(declared: Type) -> bool:
    return declared.base == "char" and declared.pointers == 1


def c_dummy(api: Api, parameter: Variable) -> str:
    declared, name = parameter.type, parameter.name
    intent = "in" if declared.const else "inout"
    if is_text(declared):
        return f"character(kind=c_char), intent(in) :: {name}(*)"
    if is_tensors(declared):
        return f"type(shg_tensor), intent({intent}) :: {name}(*)"
    if declared.pointers == 1 and declared.base in api.structs:
        # One that C writes to may be left out, which passes a null pointer.
        optional = ", optional" * (not declared.const)
        return f"type({declared.base}), intent({intent}){optional} :: {name}"
    return f"{c_type(api, declared)[0]}, value :: {name}"


def c_interface(api: Api, function: Function | Callback) -> list[str]:
    """A function's is named c_NAME. shg_open() has none, since Fortran has no C communicator."""
    if function.name == "shg_open":
        return []
    unit = "subroutine" if str(function.result) == "void" else "function"
    is_function = isinstance(function, Function)
    name, label = ("c_" * is_function + function.name, f', name="{function.name}"' * is_function)
    names = ", ".join(parameter.name for parameter in function.parameters)
    lines = ["import", *(c_dummy(api, parameter) for parameter in function.parameters)]
    if unit == "function":
        lines.append(f"{c_type(api, function.result)[0]} :: {name}")
    body = [f"    {line}" for line in lines]
    return [f"{unit} {name}({names}) bind(c{label})", *body, f"end {unit}"]


class Wrapper:
    """Arrays bring their counts, an option struct's fields are optional arguments, and a failure
    stops the program unless `stat` is given."""

    def __init__(self, api: Api, function: Function) -> None:
        self.api, self.function = api, function
        self.dummies: list[str] = []
        self.declarations: list[str] = []
        self.before: list[str] = []
        self.after: list[str] = []
        self.context = ""  # an expression for the context that may fail
        if function.variadic:
            raise Unsupported("it takes any number of arguments")
        self.arguments = [self.argument(parameter) for parameter in function.parameters]

    def dummy(self, name: str, declared: str, optional: bool = False, extent: str = "") -> str:
        while name in TAKEN or name in self.dummies:
            name += "_"
        self.dummies.append(name)
        self.declarations.append(f"{declared}{', optional' * optional} :: {name}{extent}")
        return name

    def local(self, name: str, declared: str, extent: str = "") -> str:
        self.declarations.append(f"{declared} :: {name}{extent}")
        return name

    def scalar(self, variable: Variable, optional: bool) -> tuple[str, str] | None:
        """Declares an argument that is one value in C. Gives its name, and that value."""
        declared, name, api = variable.type, variable.name, self.api
        base = declared.base
        if base in api.callbacks:
            name = self.dummy(name, f"procedure({base})", optional)
            return name, f"c_funloc({name})"
        if base in api.opaque and declared.pointers == 1:
            frees = self.function.name.endswith(("_free", "_close"))
            name = self.dummy(name, f"type({base}), intent({'inout' if frees else 'in'})", optional)
            self.after += [f"{name} = {base}()"] * frees
            return name, f"{name}%ptr"
        if declared.pointers:
            return None
        if base == "shg_dims":
            name = self.dummy(name, "integer, intent(in)", optional, "(:)")
            return name, f"c_dims({name})"
        if base == "double" or base in api.structs:
            name = self.dummy(name, f"{c_type(api, declared)[0]}, intent(in)", optional)
            has_default = base == "double" and "default" in variable.comment
            return name, f"explicit_zero({name})" if has_default else name
        if base == "bool":
            name = self.dummy(name, "logical, intent(in)", optional)
            return name, f"logical({name}, c_bool)"
        kind = c_type(api, declared)[0].removeprefix("integer(")[:-1]
        wide = base in ("uint64_t", "size_t") or name.endswith("bytes")
        name = self.dummy(name, f"integer{'(c_int64_t)' * wide}, intent(in)", optional)
        return name, f"int({name}, {kind})"

    def integers(self, name: str, kind: str, target: str) -> str:
        """An optional list of integers, whose address goes to `target`."""
        name = self.dummy(name, "integer, intent(in)", True, "(:)")
        copy = self.local(f"{name}_copy", f"integer({kind}), allocatable, target", "(:)")
        self.before += [
            f"if (present({name})) allocate ({copy}, source=int([{name}, 0], {kind}))",
            f"if (present({name})) {target} = c_loc({copy})",
        ]
        return name

    def option(self, options: str, field: Variable) -> None:
        declared, target = field.type, f"{options}%{field.name}"
        is_flag = declared.base == "int32_t" and field.name not in INT32_NUMBERS
        if self.api.is_options(declared):
            self.before.append(
                f"{target} = c_loc({self.options(f'{options}_{field.name}', declared)})"
            )
        elif field.name == "attrs":
            name = self.dummy("attrs", "real(c_double), intent(in)", True, "(:)")
            record = self.local("record", "real(c_double), allocatable, target", "(:)")
            self.before.append(f"call attach_attrs({options}, {record}, {name})")
        elif field.length or is_flag:
            element = (
                "logical"
                if is_flag
                else "real(c_double)"
                if declared.base == "double"
                else "integer"
            )
            name = self.dummy(
                field.name, f"{element}, intent(in)", True, "(:)" * bool(field.length)
            )
            if field.length:
                self.check_length(name, "0", field.length)
                target += f"(:size({name}))"
            self.before.append(
                f"if (present({name})) {target} = {f'merge(1, 0, {name})' if is_flag else name}"
            )
        elif is_text(declared):
            name = self.dummy(field.name, "character(*), intent(in)", True)
            text = self.local(f"{name}_text", "character(kind=c_char), allocatable, target", "(:)")
            self.before.append(f"if (present({name})) call keep_text({name}, {text}, {target})")
        elif str(declared) == "const shg_dtype *":
            name = self.integers(field.name, "c_int", target)
            outputs = "size(outputs)" if "outputs" in self.dummies else "1"
            count = f"size(inputs) + {outputs}"
            self.check_length(name, count, count)
        elif found := self.scalar(field, optional=True):
            self.before.append(f"if (present({found[0]})) {target} = {found[1]}")
        else:
            raise Unsupported(f"its option {field.name} is {declared}")

    def check_length(self, name: str, least: str, most: str) -> None:
        call = f'call check_length("{name}", size({name}), {least}, {most})'
        self.before.append(f"if (present({name})) {call}")

    def options(self, name: str, declared: Type) -> str:
        self.local(name, f"type({declared.base}), target")
        self.before.append(f"{name}%size = c_sizeof({name})")
        for field in self.api.structs[declared.base].fields:
            if field.name not in HIDDEN_FIELDS:
                self.option(name, field)
        return name

    def counts(self) -> dict[str, list[str]]:
        """The arrays that each count is the length of. An array's is the next, or else the last."""
        parameters = self.function.parameters
        counts = [i for i, p in enumerate(parameters) if p.name.split("_")[-1] == "count"]
        found: dict[str, list[str]] = {}
        for i, parameter in enumerate(parameters):
            declared = parameter.type
            if is_tensors(declared) or declared.pointers == 2 or str(declared) == "const int64_t *":
                if not counts:
                    raise Unsupported(f"nothing says how long {parameter.name} is")
                count = next((at for at in counts if at > i), counts[-1])
                found.setdefault(parameters[count].name, []).append(parameter.name)
        return found

    def count(self, parameter: Variable, arrays: list[str]) -> str:
        lengths = ", ".join(f"length_of({name})" for name in arrays)
        kind = c_type(self.api, parameter.type)[0].removeprefix("integer(")[:-1]
        return f'int(common_length("{" and ".join(arrays)}", [{lengths}]), {kind})'

    def may_be_absent(self, parameter: Variable) -> bool:
        if parameter.type.base == "shg_tensor":
            is_norm = "_norm" in self.function.name
            return parameter.name.endswith("bias") or (is_norm and parameter.name == "weight")
        is_first = parameter == self.function.parameters[0]
        return parameter.name in ("user", "user_size") or (
            parameter.type.base in self.api.opaque and not is_first
        )

    def argument(self, parameter: Variable) -> str:
        """Declares what stands for a parameter, and gives the expression that C gets."""
        declared, name, api = parameter.type, parameter.name, self.api
        intent = "in" if declared.const else "inout"
        if arrays := self.counts().get(name):
            return self.count(parameter, arrays)
        if api.is_options(declared):
            return self.options("options", declared)
        if is_text(declared):
            return f"c_text({self.dummy(name, 'character(*), intent(in)')})"
        if is_tensors(declared):
            name = self.dummy(name, f"type(shg_tensor), intent({intent})", extent="(:)")
            self.context = self.context or f"context_of({name})"
            return name
        if declared.pointers == 1 and declared.base in api.structs:
            return self.dummy(name, f"type({declared.base}), intent({intent})", not declared.const)
        if declared.base == "char" and declared.pointers == 2:
            name = self.dummy(name, "character(*), intent(in)", extent="(:)")
            texts = self.local(f"{name}_texts", "type(text_list), target")
            self.before.append(f"call keep_texts({name}, {texts})")
            return f"c_loc({texts}%pointers)"
        if str(declared) == "double *":
            return f"c_loc({self.dummy(name, 'real(c_double), intent(out), target')})"

        optional = self.may_be_absent(parameter)
        held, zero = f"c_{name}", c_type(api, declared)[1]
        if optional or str(declared) == "const int64_t *":
            self.before.append(f"{self.local(held, c_type(api, declared)[0])} = {zero}")
        if str(declared) == "const int64_t *":
            self.integers(name, "c_int64_t", held)
            return held
        if name == "user":
            found: tuple[str, str] | None = (
                self.dummy(name, "type(c_ptr), intent(in)", True),
                name,
            )
        else:
            found = self.scalar(parameter, optional)
        if not found:
            raise Unsupported(f"its parameter {name} is {declared}")
        if optional:
            self.before.append(f"if (present({found[0]})) {held} = {found[1]}")
            return held
        if declared.base == "shg_tensor" or declared.base in api.opaque:
            self.context = self.context or f"{found[0]}%ctx"
        return found[1]

    def finish(self, context: str, status: str) -> None:
        self.dummies += ["stat", "errmsg"]
        self.declarations += [
            "integer, intent(out), optional :: stat",
            "character(*), intent(inout), optional :: errmsg",
        ]
        collective = ".false." if self.function.kind == "local" else ".true."
        self.after.append(
            f'call finish("{self.function.name}", {context}, {status}, {collective}, stat, errmsg)'
        )

    def call(self, call: str) -> tuple[str, list[str]]:
        """The result's type, or "" for a subroutine, and the statements that make the call."""
        function, api = self.function, self.api
        result, base = function.result, function.result.base
        context = self.context or "c_null_ptr"
        if str(result) == "void":
            return "", [f"call {call}"]
        if base == "shg_status" and function.name not in QUERIES:
            self.finish(context, self.local("status", "integer(c_int)"))
            return "", [f"status = {call}"]
        if str(result) == "shg_tensor":
            # After a tensor, SHG_NONE means that no operand had been set.
            needed = function.kind != "local" and function.parameters[0].type.base == "shg_tensor"
            self.finish("value_%ctx", f"tensor_status(value_, {'.true.' if needed else '.false.'})")
            return "type(shg_tensor)", [f"value_ = {call}"]
        if base in api.opaque:
            if function.kind != "local" and base != "shg_layout":
                status = (
                    "c_shg_check(value_%ptr)" if base == "shg_ctx" else "object_status(value_%ptr)"
                )
                self.finish("value_%ctx", status)
            owner = "value_%ptr" if base == "shg_ctx" else context
            return f"type({base})", [f"value_%ptr = {call}", f"value_%ctx = {owner}"]
        if is_text(result):
            return "character(:), allocatable", [f"value_ = shg_text({call})"]
        if str(result) == "shg_dims":
            return "integer, allocatable, dimension(:)", [
                f"allocate (value_, source=shg_list({call}))"
            ]
        if result.pointers and base in api.structs:
            return f"type({base}), pointer", [f"call c_f_pointer({call}, value_)"]
        if function.name == "shg_item":
            self.finish(context, f"item_status({context}, value_)")
        plain = {"bool": "logical", "int": "integer"}.get(str(result))
        return plain or c_type(api, result)[0], [f"value_ = {call}"]

    def lines(self, name: str = "") -> list[str]:
        function = self.function
        result, statements = self.call(f"c_{function.name}({', '.join(self.arguments)})")
        self.local("host_mode", "type(float_mode)")
        statements = ["call suspend_traps(host_mode)", *statements, "call restore_traps(host_mode)"]
        unit = "function" if result else "subroutine"
        head = f"recursive {unit} {name or function.name}({', '.join(self.dummies)})"
        body = [
            *self.declarations,
            *[f"{result} :: value_"] * bool(result),
            *self.before,
            *statements,
            *self.after,
        ]
        return [
            head + " result(value_)" * bool(result),
            *(f"    {line}" for line in body),
            f"end {unit}",
        ]


def open_wrappers(api: Api) -> list[str]:
    """The procedures of the generic shg_open, for an integer and for an mpi_f08 communicator."""
    lines = []
    for name, declared, handle in [
        ("open_integer", "integer", "comm"),
        ("open_f08", "type(MPI_Comm)", "comm%mpi_val"),
    ]:
        wrapper = Wrapper(api, api.functions["shg_open_fortran"])
        wrapper.declarations[0] = f"{declared}, intent(in) :: comm"
        wrapper.arguments[0] = f"int({handle}, c_int)"
        wrapper.before.append(f"call mark_cartesian({handle}, options%mesh)")
        lines += ["", *wrapper.lines(name)]
    return lines
