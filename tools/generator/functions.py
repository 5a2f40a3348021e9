"""Reads spec/functions/, and spells the prototypes that follow from it."""

import re
from dataclasses import dataclass
from pathlib import Path

from .constants import lines_of
from .kinds import BY_ADDRESS, DEFAULT_NAMES, KINDS, Kind, Role

MODIFIERS = {"out", "inout", "const", "optional", "unused", "hidden", "large_only"}
MODIFIERS |= {
    "first",
    "c_only",
    "by_address",
    "indented",
    "with_terminator",
    "maybe_unset",
    "existing",
}
FLAGS = {"hot", "flat", "anytime", "unlocked", "tool", "removed", "own", "adapted", "variadic"}
FLAGS |= {"extension", "collective", "staged", "retains_buffer", "persistent", "file_errors"}
FLAGS |= {"per_vci", "lockless", "c_only", "old_attribute", "untimed", "starts"}
FLAGS |= {"intercepted", "polls", "tests_all", "picks_any", "unheld", "fence", "after_fences"}
FLAGS |= {"ready", "completes", "ends_exposure"}
OPTIONS = {"as", "returns", "traffic"}
# What an entry takes over from the entry whose parameters it starts with.
INHERITED = {"collective", "staged", "retains_buffer", "traffic"}
TRAFFIC = {"to_one", "from_one", "to_root", "from_root", "to_all", "to_neighbours", "to_nobody"}


class SpecError(Exception):
    pass


def declare(c_type: str, name: str) -> str:
    return f"{c_type}{name}" if c_type.endswith("*") else f"{c_type} {name}"


def pointer_to(c_type: str) -> str:
    return declare(c_type, "*")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind_name: str
    modifiers: frozenset[str]
    length: str | None  # None: not an array; "": of a length that only the core knows
    condition: str
    described_by: tuple[str, ...]  # the names in its braces

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]

    @property
    def is_input(self) -> bool:
        return "out" not in self.modifiers

    @property
    def is_output(self) -> bool:
        return bool(self.modifiers & {"out", "inout"})

    @property
    def is_array(self) -> bool:
        return self.length is not None and self.kind.role is not Role.STRING

    @property
    def is_optional(self) -> bool:
        return "optional" in self.modifiers or self.kind_name == "hints"

    def c_base(self, large: bool) -> str:
        return (large and self.kind.large) or self.kind.c

    def c_declaration(self, large: bool) -> str:
        base = self.c_base(large)
        if self.kind_name == "range":
            return f"int {self.name}[][3]"
        if self.is_array:
            # GCC warns of an array at an address such as MPI_UNWEIGHTED, but not of a pointer.
            declarator = f"*{self.name}" if self.kind_name == "weight" else f"{self.name}[]"
            return f"{'' if self.is_output else 'const '}{base} {declarator}"
        if base == "void *" and self.is_output:
            return f"void *{self.name}"  # in truth a void **
        return declare(self.passed(base), self.name)

    def core_type(self) -> str:
        base = self.kind.core
        if self.is_array:
            base = "int" if base == "bool" else base
            if self.is_output or (self.kind.role is Role.HANDLE and self.kind_name == "request"):
                return pointer_to(base)
            return f"{base}const *" if base.endswith("*") else f"const {base} *"
        if self.kind.role is Role.ATTRIBUTE and self.is_output:
            return f"{base} **"
        return self.passed(base)

    def core_declaration(self) -> str:
        if self.kind_name == "range":
            return self.c_declaration(large=False)
        return declare(self.core_type(), self.name)

    def passed(self, base: str) -> str:
        if self.is_output:
            return pointer_to(base)
        if self.kind_name in BY_ADDRESS:
            return f"const {base} *"
        return f"const {base}" if "const" in self.modifiers else base


@dataclass(frozen=True)
class Layout:
    """The parameters that say what a buffer holds. With no type, the count is of bytes."""

    buffer: Parameter
    partitions: Parameter | None
    count: Parameter | None  # with none, there is one element
    displacements: Parameter | None
    type: Parameter | None


def read_layout(buffer: Parameter, parameters: tuple[Parameter, ...]) -> Layout:
    by_name = {each.name: each for each in parameters}
    if unknown := set(buffer.described_by) - by_name.keys():
        raise SpecError(f"{min(unknown)}, in the braces of {buffer.name}, is not a parameter")
    rest = [by_name[name] for name in buffer.described_by]

    def take_last(*kinds: str, only_array: bool = False) -> Parameter | None:
        fits = rest and rest[-1].kind_name in kinds and (rest[-1].is_array or not only_array)
        return rest.pop() if fits else None

    datatype = take_last("datatype")
    displacements = take_last("displacement", "aint", only_array=True)
    count = take_last("count", "large_count", "bytes", "aint", "int", "natural")
    partitions = take_last("natural")
    has_blocks = displacements or (datatype and datatype.is_array)
    if rest or (has_blocks and not (count and count.is_array)):
        raise SpecError(
            f"the braces of {buffer.name} are not '{{[PARTITIONS] COUNT [DISPLACEMENTS] TYPE}}'"
        )
    if buffer.kind.role is Role.BUFFER and not datatype:
        raise SpecError(f"{buffer.name} needs its count and type, as in 'buf{{count datatype}}'")
    return Layout(buffer, partitions, count, displacements, datatype)


@dataclass(frozen=True)
class Function:
    name: str  # without MPI_
    chapter: str
    layer: str
    exported: bool
    parameters: tuple[Parameter, ...]
    flags: frozenset[str]
    options: dict[str, str]

    @property
    def result(self) -> Kind | None:
        """What it returns, if not an error code."""
        return KINDS.get(self.options.get("returns", ""))

    @property
    def converts_handle(self) -> bool:
        kinds = [self.result, *(each.kind for each in self.parameters)] if self.result else []
        return any(kind.role is Role.HANDLE for kind in kinds)

    def layout(self, buffer: Parameter) -> Layout:
        return read_layout(buffer, self.parameters)

    @property
    def typed_layouts(self) -> list[Layout]:
        return [layout for layout in map(self.layout, self.parameters) if layout.type]

    @property
    def target_layout(self) -> Layout | None:
        """That of the other process's memory, which a displacement stands for."""
        return next((each for each in self.typed_layouts if each.buffer.kind_name == "aint"), None)

    def count_of(self, datatype: Parameter) -> Parameter | None:
        return next((each.count for each in self.typed_layouts if each.type == datatype), None)

    def of_kind(self, kind: str) -> Parameter | None:
        return next((each for each in self.parameters if each.kind_name == kind), None)

    @property
    def has_core_function(self) -> bool:
        return not ("own" in self.flags or "as" in self.options or self.converts_handle)

    @property
    def has_adapter(self) -> bool:
        return bool(self.flags & {"own", "adapted"}) and "as" not in self.options

    @property
    def callee(self) -> str:
        prefix = "adapt" if self.flags & {"own", "adapted"} else "weft"
        return f"{prefix}_{self.options.get('as', self.name).lower()}"

    def forms(self) -> list[bool]:
        """For each C function that the entry stands for, whether it is the large-count form."""
        widens = any(parameter.kind.large for parameter in self.parameters)
        return [False, True] if widens and "removed" not in self.flags else [False]

    def c_name(self, large: bool) -> str:
        return f"MPI{'X' * ('extension' in self.flags)}_{self.name}{'_c' * large}"

    def c_parameters(self, large: bool) -> list[Parameter]:
        absent = {"hidden"} if large else {"hidden", "large_only"}
        return [parameter for parameter in self.parameters if not parameter.modifiers & absent]

    def c_prototype(self, large: bool, prefix: str = "") -> str:
        declarations = [parameter.c_declaration(large) for parameter in self.c_parameters(large)]
        declarations += ["..."] * ("variadic" in self.flags)
        result = self.result.c if self.result else "int"
        return f"{result} {prefix}{self.c_name(large)}({', '.join(declarations) or 'void'})"

    def core_parameters(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if "unused" not in parameter.modifiers]

    def core_prototype(self, prefix: str) -> str:
        declarations = ", ".join(each.core_declaration() for each in self.core_parameters())
        result = self.result.core if self.result else "int"
        return f"{result} {prefix}_{self.name.lower()}({declarations or 'void'})"


def parse_parameter(text: str) -> Parameter:
    match = re.fullmatch(r"([\w ]+?)(?:\[(\w*)\])?(?:\{([\w ]+)\})?(?: if (\w+))?", text)
    words = [word for word in match[1].split() if word not in MODIFIERS] if match else []
    if not match or len(words) not in (1, 2) or words[0] not in KINDS:
        raise SpecError(f"'{text}' is not '[MODIFIERS] KIND [NAME]' with a known kind")
    name = words[1] if len(words) == 2 else DEFAULT_NAMES.get(words[0], words[0])
    modifiers = frozenset(MODIFIERS.intersection(match[1].split()))
    return Parameter(
        name, words[0], modifiers, match[2], match[4] or "", tuple((match[3] or "").split())
    )


def parse_parameters(text: str, lists: dict[str, list[Parameter]]) -> list[Parameter]:
    parameters: list[Parameter] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if not part.startswith("@"):
            parameters.append(parse_parameter(part))
        elif part[1:] in lists:
            parameters += lists[part[1:]]
        else:
            raise SpecError(f"{part} is not defined above")
    return parameters


def statements_of(path: Path) -> list[tuple[int, str]]:
    """An indented line continues the one before it."""
    statements: list[tuple[int, str]] = []
    for number, line in lines_of(path):
        text = " ".join(line.split())
        if line[0].isspace() and statements:
            number, start = statements.pop()
            text = f"{start} {text}"
        statements.append((number, text))
    return statements


def check_layouts(function: Function) -> None:
    """A count or a type that belongs to no buffer would go unchecked."""
    used = {name for each in function.parameters for name in each.described_by}
    for each in function.parameters if function.typed_layouts else ():
        is_part = each.kind_name in ("count", "large_count", "displacement", "datatype")
        if is_part and each.name not in used:
            raise SpecError(f"{each.name} is in the braces of no buffer")


class Chapter:
    def __init__(self, name: str) -> None:
        self.name = name
        self.layer = ""
        self.common_flags: list[str] = []
        self.lists: dict[str, list[Parameter]] = {}
        self.functions: list[Function] = []

    def add(self, statement: str) -> None:
        if statement.startswith("layer "):
            _, self.layer, *self.common_flags = statement.split()
        elif match := re.fullmatch(r"let (\w+) = (.*)", statement):
            self.lists[match[1]] = parse_parameters(match[2], self.lists)
        elif match := re.fullmatch(r"(on|off) (\w+)\((.*)\)(.*)", statement):
            self.lists[match[2]] = parse_parameters(match[3], self.lists)
            base = next(
                (each for each in self.functions if re.match(rf"@{each.name}\b", match[3])), None
            )
            self.add_function(match[2], match[4].split(), base, exported=match[1] == "on")
        else:
            raise SpecError("expected a line that starts with layer, let, on or off")

    def add_function(
        self, name: str, words: list[str], base: Function | None, *, exported: bool
    ) -> None:
        flags = frozenset(word for word in words + self.common_flags if "=" not in word)
        options = dict(word.split("=", 1) for word in words if "=" in word)
        if unknown := (flags - FLAGS) | (options.keys() - OPTIONS):
            raise SpecError(f"unknown flag {min(unknown)}")
        if options.get("traffic", "to_one") not in TRAFFIC:
            raise SpecError(f"unknown traffic {options['traffic']}")
        if "collective" in flags:
            options["collective"] = name  # its other forms inherit this name
        if base:
            flags |= base.flags & INHERITED
            options = {key: base.options[key] for key in base.options.keys() & INHERITED} | options
        parameters = tuple(self.lists[name])
        function = Function(name, self.name, self.layer, exported, parameters, flags, options)
        check_layouts(function)
        self.functions.append(function)


def read_functions(folder: Path) -> list[Function]:
    functions = []
    for path in sorted(folder.glob("*.txt")):
        chapter = Chapter(path.stem)
        for number, statement in statements_of(path):
            try:
                chapter.add(statement)
            except SpecError as error:
                raise SpecError(f"{path}:{number}: {error}") from None
        functions += chapter.functions
    return functions
