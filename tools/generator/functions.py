"""Reads spec/functions/, and spells the prototypes that follow from it."""

import re
from dataclasses import dataclass
from pathlib import Path

from .constants import lines_of
from .kinds import BY_ADDRESS, DEFAULT_NAMES, KINDS, Kind, Role

MODIFIERS = {"out", "inout", "const", "optional", "unused", "hidden", "large_only"}
FLAGS = {"hot", "flat", "anytime", "unlocked", "tool", "removed", "own", "adapted", "variadic"}
FLAGS |= {"extension"}
OPTIONS = {"as", "returns"}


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
        return self.name.endswith(("_toint", "_fromint", "_c2f", "_f2c")) and bool(self.result)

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
    match = re.fullmatch(r"([\w ]+?)(?:\[(\w*)\])?(?: if (\w+))?", text)
    words = [word for word in match[1].split() if word not in MODIFIERS] if match else []
    if not match or len(words) not in (1, 2) or words[0] not in KINDS:
        raise SpecError(f"'{text}' is not '[MODIFIERS] KIND [NAME]' with a known kind")
    name = words[1] if len(words) == 2 else DEFAULT_NAMES.get(words[0], words[0])
    modifiers = frozenset(MODIFIERS.intersection(match[1].split()))
    return Parameter(name, words[0], modifiers, match[2], match[3] or "")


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
            self.add_function(match[2], match[4].split(), exported=match[1] == "on")
        else:
            raise SpecError("expected a line that starts with layer, let, on or off")

    def add_function(self, name: str, words: list[str], *, exported: bool) -> None:
        flags = frozenset(word for word in words + self.common_flags if "=" not in word)
        options = dict(word.split("=", 1) for word in words if "=" in word)
        if unknown := (flags - FLAGS) | (options.keys() - OPTIONS):
            raise SpecError(f"unknown flag {min(unknown)}")
        parameters = tuple(self.lists[name])
        self.functions.append(
            Function(name, self.name, self.layer, exported, parameters, flags, options)
        )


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
