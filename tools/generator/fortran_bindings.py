"""Which Fortran procedures an entry of the spec stands for."""

from dataclasses import dataclass

from .functions import Function, Parameter
from .kinds import Role

# The calls of MPI-1 whose attribute values and extra state are default INTEGERs.
OLD_ATTRIBUTE_CALLS = {"Keyval_create", "Keyval_free", "Attr_put", "Attr_get", "Attr_delete"}


def is_choice(parameter: Parameter) -> bool:
    """Whether the argument is a buffer of any type and rank."""
    is_memory = parameter.kind.role is Role.BUFFER or parameter.kind_name in ("pointer", "space")
    return is_memory and parameter.is_input


def has_binding(function: Function) -> bool:
    if "tool" in function.flags or function.converts_handle:
        return False
    return not function.name.startswith(("Status_c2", "Status_f2c", "Status_f082c"))


def has_f08_binding(function: Function) -> bool:
    return "removed" not in function.flags and function.name not in OLD_ATTRIBUTE_CALLS


@dataclass(frozen=True)
class Binding:
    function: Function
    f08: bool = False
    large: bool = False
    descriptors: bool = False  # buffers come as assumed-rank arrays, not as addresses

    @property
    def name(self) -> str:
        """The specific name that the standard gives it."""
        suffix = "_f08ts" if self.descriptors else "_f08" if self.f08 else ""
        return self.function.c_name(self.large) + suffix

    @property
    def parameters(self) -> list[Parameter]:
        if self.function.name in ("Init", "Init_thread", "Info_create_env"):
            return list(self.function.parameters[2:])  # without argc and argv
        return self.function.c_parameters(self.large)

    @property
    def has_ierror(self) -> bool:
        return not self.function.result and "variadic" not in self.function.flags

    def c_type(self, parameter: Parameter) -> str:
        """The C type that matches a numeric argument."""
        if parameter.kind_name in ("attribute", "extra_state"):
            return "int" if self.function.name in OLD_ATTRIBUTE_CALLS else "MPI_Aint"
        if "removed" in self.function.flags:
            return "int"
        return parameter.c_base(self.large)


def f08_bindings(function: Function) -> list[Binding]:
    if not has_f08_binding(function):
        return []
    descriptors = any(map(is_choice, function.parameters))
    return [Binding(function, True, large, descriptors) for large in function.forms()]
