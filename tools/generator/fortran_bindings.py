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
    wide: bool = False  # for -fdefault-integer-8
    in_place: bool = False  # for the mpi_f08 in which a(:)%x is not copied; see inspect.h

    @property
    def name(self) -> str:
        """The specific name that the standard gives it."""
        suffix = "_f08ts" if self.descriptors else "_f08" if self.f08 else ""
        if self.wide:
            return self.function.c_name(self.large and self.f08) + suffix + "8"
        return self.function.c_name(self.large) + suffix

    @property
    def keeps_buffer(self) -> bool:
        """Whether a buffer is still used when the call has returned."""
        function = self.function
        has_request = any(each.kind_name == "request" for each in function.parameters)
        by_name = function.name.endswith(("_begin", "_end", "_attach", "attach_buffer"))
        return self.descriptors and (has_request or by_name or function.layer == "rma")

    def takes_copy(self, buffer: Parameter) -> bool:
        """Whether a copy that lasts only for the call will do as the buffer."""
        function = self.function
        if not self.keeps_buffer:
            return function.name != "Get_address"
        has_request = any(each.kind_name == "request" for each in function.parameters)
        return "const" in buffer.modifiers and has_request and not function.name.endswith("_init")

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
            is_old = self.function.name in OLD_ATTRIBUTE_CALLS
            return "int" if is_old and not self.wide else "MPI_Aint"
        if "removed" in self.function.flags and not self.wide:
            return "int"
        return parameter.c_base(self.large)


def f08_bindings(function: Function) -> list[Binding]:
    if not has_f08_binding(function):
        return []
    descriptors = any(map(is_choice, function.parameters))
    return [Binding(function, True, large, descriptors) for large in function.forms()]


def wide_binding(function: Function, *, f08: bool = False) -> Binding:
    """Counts have 8 bytes, as in the large-count form. But only MPI_Type_get_contents_c can decode
    a type that was made by that form, so types are made and decoded by the ordinary one."""
    makes_type = any(
        each.kind.table == "datatype" and each.is_output for each in function.parameters
    )
    large = function.forms()[-1] and not makes_type and function.name != "Type_get_envelope"
    descriptors = f08 and any(map(is_choice, function.parameters))
    binding = Binding(function, f08, large, descriptors, wide=True)
    return binding if binding.has_ierror else Binding(function, f08)


def wide_f08_bindings(function: Function) -> list[Binding]:
    if not has_f08_binding(function):
        return []
    has_more = any("large_only" in each.modifiers for each in function.parameters)
    longer = [Binding(function, f08=True, large=True, wide=True)] * has_more
    return [wide_binding(function, f08=True), *longer]
