"""The interfaces of callbacks in mpi_f08. Those of a program's procedures must match exactly."""

ADDRESS, COUNT = "integer(MPI_ADDRESS_KIND)", "integer(MPI_COUNT_KIND)"
POINTER, DATATYPE = "type(c_ptr), value", "type(MPI_Datatype)"

# The types of the arguments that are not default integers.
TYPES = {
    **dict.fromkeys(("extra_state", "value_in", "value_out", "value", "extent"), ADDRESS),
    **dict.fromkeys(("invec", "inoutvec", "userbuf", "filebuf"), POINTER),
    **dict.fromkeys(("flag", "complete"), "logical"),
    **{name.lower(): f"type(MPI_{name})" for name in ("Comm", "File", "Session", "Status", "Win")},
    "datatype": DATATYPE,
    "large_count": COUNT,
    "position": "integer(MPI_OFFSET_KIND)",
}
ATTRIBUTE_OWNERS = {"Comm": "comm", "Type": "datatype", "Win": "win"}

INTERFACES = {
    "User_function": "invec inoutvec count datatype",
    "User_function_c": "invec inoutvec large_count datatype",
    **{
        f"{name}_copy_attr_function": f"{owner} keyval extra_state value_in value_out flag ierror"
        for name, owner in ATTRIBUTE_OWNERS.items()
    },
    **{
        f"{name}_delete_attr_function": f"{owner} keyval value extra_state ierror"
        for name, owner in ATTRIBUTE_OWNERS.items()
    },
    **{
        f"{name}_errhandler_function": f"{name.lower()} error_code"
        for name in ("Comm", "File", "Session", "Win")
    },
    "Grequest_query_function": "extra_state status ierror",
    "Grequest_free_function": "extra_state ierror",
    "Grequest_cancel_function": "extra_state complete ierror",
    "Datarep_extent_function": "datatype extent extra_state ierror",
    "Datarep_conversion_function": "userbuf datatype count filebuf position extra_state ierror",
    "Datarep_conversion_function_c": (
        "userbuf datatype large_count filebuf position extra_state ierror"
    ),
}


def f08_callbacks() -> str:
    lines = ["abstract interface"]
    for name, arguments in INTERFACES.items():
        lines += [f"  subroutine MPI_{name}({', '.join(arguments.split())})", "    import"]
        lines += [f"    {TYPES.get(each, 'integer')} :: {each}" for each in arguments.split()]
        lines.append("  end subroutine")
    lines.append("end interface")
    for name in ATTRIBUTE_OWNERS:
        prefix = f"MPI_{name.upper()}"
        lines += [
            f"procedure(MPI_{name}_copy_attr_function) :: {prefix}_NULL_COPY_FN, {prefix}_DUP_FN",
            f"procedure(MPI_{name}_delete_attr_function) :: {prefix}_NULL_DELETE_FN",
        ]
    lines += [
        "procedure(MPI_Datarep_conversion_function) :: MPI_CONVERSION_FN_NULL",
        "procedure(MPI_Datarep_conversion_function_c) :: MPI_CONVERSION_FN_NULL_C",
    ]
    return "\n".join(f"  {line}" for line in lines)
