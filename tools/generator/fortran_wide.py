"""The procedures for programs built with -fdefault-integer-8. See src/api/fortran/wide.h.

Fortran's 8-byte argument `x` is the parameter `w_x`. Its 4-byte copy `f_x` is then treated as the
argument of an ordinary procedure is.
"""

from .fortran_bindings import Binding, wide_binding, wide_f08_bindings
from .fortran_procedures import AT_ROOT, Procedure, definitions
from .functions import Function, Parameter
from .kinds import Role

# The arrays whose length is no argument of the call, by function and name.
LENGTHS = {
    "Cart_sub remain_dims": "wide_dimensions(comm_)",
    "Cart_rank coords": "wide_dimensions(comm_)",
    **dict.fromkeys(("Cart_get dims", "Cart_get periods", "Cart_get coords"), "maxdims"),
    "Cart_coords coords": "maxdims",
    **dict.fromkeys(
        ("Graph_create edges", "Graph_map edges"), "nnodes > 0 ? w_index[nnodes - 1] : 0"
    ),
    "Dist_graph_create destinations": "wide_sum(w_degrees, n)",
    "Dist_graph_create weights": "wide_sum(w_degrees, n)",
    "Dist_graph_create_adjacent sourceweights": "indegree",
    "Dist_graph_create_adjacent destweights": "outdegree",
    "Dist_graph_neighbors sourceweights": "maxindegree",
    "Dist_graph_neighbors destweights": "maxoutdegree",
}
SPAWNED = {"Comm_spawn": "maxprocs", "Comm_spawn_multiple": "wide_sum(w_array_of_maxprocs, count)"}


def use_of(parameter: Parameter) -> str:
    if parameter.kind.role is Role.STATUS or parameter.kind_name.endswith("_status"):
        return "WIDE_STATUS"
    is_type = parameter.kind.table == "datatype"
    if not parameter.is_input:
        return "WIDE_NEW_TYPE" if is_type else "WIDE_RESULT"
    if is_type and not parameter.is_output:
        return "WIDE_TYPE"
    # These may be unset where they are not significant.
    may_be_unset = parameter.condition or "maybe_unset" in parameter.modifiers
    return "WIDE_CLAMPED" if parameter.kind.role is Role.HANDLE or may_be_unset else "WIDE_NUMBER"


class WideProcedure(Procedure):
    integer = "int64_t"

    def __init__(self, binding: Binding) -> None:
        self.widenings: list[str] = []
        super().__init__(binding)
        self.after += self.widenings

    def language(self) -> str:
        has_attributes = self.function.of_kind("keyval")
        return "LANGUAGE_FORTRAN" if has_attributes else "LANGUAGE_WIDE_FORTRAN"

    def plan(self, parameter: Parameter) -> str:
        actual = super().plan(parameter)
        if parameter.kind_name == "copy_fn":
            return actual.replace("(f_", "wide_copy_function(f_")
        return actual

    def formal(self, c_type: str, parameter: Parameter) -> str:
        if c_type not in ("int", "MPI_Fint"):
            return super().formal(c_type, parameter)
        name, use = parameter.name, use_of(parameter)
        self.formals.append(f"int64_t *w_{name}")
        if parameter.length == "spawned":
            length = f"{AT_ROOT} ? {SPAWNED[self.function.name]} : wide_spawned(intercomm)"
            self.needs_comm = True
            self.widenings.append(f"if (!call.error) widen_error_codes(w_{name}, {length});")
            return f"(MPI_Fint *)w_{name}"
        if parameter.is_array or use == "WIDE_STATUS":
            length = f"{name}_count"
            self.conversions += [
                f"int64_t {length} = {self.length_of(parameter, use)};",
                f'MPI_Fint *f_{name} = narrow_all(&call, w_{name}, {length}, {use}, "{name}");',
            ]
        else:
            length = "1"
            self.scalars.append(
                f'MPI_Fint f_{name}[] = {{narrow(&call, w_{name}, {use}, "{name}")}};'
            )
        if parameter.is_output:
            self.widenings.append(
                f"if (!call.error) widen_all(f_{name}, w_{name}, {length}, {use});"
            )
        return f"f_{name}"

    def length_of(self, parameter: Parameter, use: str) -> str:
        if not parameter.is_array:
            return "MPI_F_STATUS_SIZE"
        if not parameter.length:
            return LENGTHS[f"{self.function.name} {parameter.name}"]
        length = self.significant_length(parameter)
        if use == "WIDE_STATUS":
            return f"(int64_t){length} * MPI_F_STATUS_SIZE"
        return f"(int64_t){length} * 3" if parameter.kind_name == "range" else length


def wide_sources(functions: list[Function]) -> dict[str, str]:
    files: dict[str, list[str]] = {}
    for function in functions:
        includes = [f'#include "api/fortran/{name}.h"' for name in ("sections", "wide")]
        bindings = [wide_binding(function), *wide_f08_bindings(function)]
        procedures: list[Procedure] = [WideProcedure(each) for each in bindings if each.wide]
        lines = files.setdefault(f"wide_{function.chapter}", includes)
        lines += definitions(procedures, "standard")
    return {name: "\n".join(lines) for name, lines in files.items()}
