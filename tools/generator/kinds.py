"""The kinds of argument that spec/functions/ may use. spec/README.md describes them."""

from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    """What an entry point has to do with an argument."""

    PLAIN = auto()  # means the same to the core
    LOGICAL = auto()
    CODED = auto()  # an int, some or all of whose values differ by ABI
    HANDLE = auto()
    BUFFER = auto()
    ADDRESS = auto()  # a pointer, with special values that differ by ABI
    STRING = auto()
    STATUS = auto()
    ATTRIBUTE = auto()
    CALLBACK = auto()


@dataclass(frozen=True)
class Kind:
    role: Role
    c: str  # the type in mpi.h
    core: str
    large: str = ""  # the type in the large-count form, if that differs
    check: str = ""  # for PLAIN, CODED and STRING: which helper of src/api checks it
    table: str = ""  # for HANDLE: its section of handles.txt; for CODED: of constants.txt


HANDLE_TYPES = {
    "comm": "MPI_Comm",
    "datatype": "MPI_Datatype",
    "errhandler": "MPI_Errhandler",
    "file": "MPI_File",
    "group": "MPI_Group",
    "info": "MPI_Info",
    "message": "MPI_Message",
    "op": "MPI_Op",
    "request": "MPI_Request",
    "session": "MPI_Session",
    "window": "MPI_Win",
}

# Families of constants.txt of which an argument holds one member, or a union of bits.
CHOICES = [
    *("thread_level", "order", "distribution", "combiner", "typeclass", "comparison", "topology"),
    *("split_type", "lock_type", "whence", "verbosity", "binding", "scope", "pvar_class"),
]
BIT_SETS = ["amode", "assertion"]


def handle(table: str) -> Kind:
    return Kind(Role.HANDLE, HANDLE_TYPES[table], f"struct {table} *", table=table)


def callback(c: str, core: str, *, large: bool = False) -> Kind:
    return Kind(Role.CALLBACK, f"MPI_{c} *", f"struct {core}_callback", f"MPI_{c}_c *" * large)


def same(c: str, check: str = "") -> Kind:
    return Kind(Role.PLAIN, c, c, check=check)


KINDS = {
    "int": same("int"),
    "index": same("int"),
    "natural": same("int", "natural"),
    "length": same("int", "count"),
    "double": same("double"),
    "is_large": same("bool"),
    "logical": Kind(Role.LOGICAL, "int", "bool"),
    "count": Kind(Role.PLAIN, "int", "int64_t", "MPI_Count", "count"),
    "stride": Kind(Role.PLAIN, "int", "int64_t", "MPI_Count"),
    "displacement": Kind(Role.PLAIN, "int", "int64_t", "MPI_Aint"),
    "bytes": Kind(Role.PLAIN, "MPI_Aint", "int64_t", "MPI_Count"),
    "aint": Kind(Role.PLAIN, "MPI_Aint", "int64_t"),
    "offset": Kind(Role.PLAIN, "MPI_Offset", "int64_t"),
    "large": Kind(Role.PLAIN, "MPI_Count", "int64_t"),
    "large_count": Kind(Role.PLAIN, "MPI_Count", "int64_t", check="count"),
    "range": same("int"),
    "view_start": Kind(Role.CODED, "MPI_Offset", "int64_t"),
    **{
        name: Kind(Role.CODED, "int", "int")
        for name in (
            "dest",
            "source",
            "root",
            "rank",
            "tag",
            "anytag",
            "darg",
            "errorcode",
            "keyval",
        )
    },
    **{name: Kind(Role.CODED, "int", "int", table=name) for name in CHOICES + BIT_SETS},
    "safety": Kind(Role.CODED, "MPI_T_cb_safety", "int", table="safety"),
    "ordering": Kind(Role.CODED, "MPI_T_source_order", "int", table="ordering"),
    **{table: handle(table) for table in HANDLE_TYPES if table != "window"},
    "win": handle("window"),
    "anytype": handle("datatype"),
    "hints": handle("info"),
    "buffer": Kind(Role.BUFFER, "void *", "void *"),
    "inplace": Kind(Role.BUFFER, "void *", "void *"),
    "pointer": same("void *"),
    "address": same("void *"),
    "extra_state": same("void *"),
    "storage": same("void *", "pointer"),
    "space": Kind(Role.ADDRESS, "void *", "void *"),
    "weight": Kind(Role.ADDRESS, "int", "int"),
    "string": Kind(Role.STRING, "char", "char", check="pointer"),
    "key": Kind(Role.STRING, "char", "char", check="key"),
    "argv": same("char **"),
    "argvs": same("char ***"),
    "commands": same("char **"),
    "command_line_count": same("int *"),
    "command_line": same("char ***"),
    "status": Kind(Role.STATUS, "MPI_Status", "struct status"),
    "c_status": same("MPI_Status", "status"),
    "f_status": same("MPI_Fint", "status"),
    "f08_status": same("MPI_F08_status", "status"),
    "attribute": Kind(Role.ATTRIBUTE, "void *", "struct attribute_value"),
    "tool_enum": Kind(Role.ADDRESS, "MPI_T_enum", "struct tool_enum *"),
    "cvar_handle": Kind(Role.ADDRESS, "MPI_T_cvar_handle", "struct cvar_handle *"),
    "pvar_handle": Kind(Role.ADDRESS, "MPI_T_pvar_handle", "struct pvar_handle *"),
    "pvar_session": Kind(Role.ADDRESS, "MPI_T_pvar_session", "struct pvar_session *"),
    "event_registration": Kind(
        Role.ADDRESS, "MPI_T_event_registration", "struct event_registration *"
    ),
    "event_instance": Kind(Role.ADDRESS, "MPI_T_event_instance", "struct event_instance *"),
    "reduce_fn": callback("User_function", "reduce", large=True),
    "copy_fn": callback("Copy_function", "copy"),
    "delete_fn": callback("Delete_function", "delete"),
    **{
        f"{owner.lower()}_{action}_attr_fn": callback(f"{owner}_{action}_attr_function", action)
        for owner in ("Comm", "Type", "Win")
        for action in ("copy", "delete")
    },
    **{
        f"{owner.lower()}_errhandler_fn": callback(f"{owner}_errhandler_function", "error")
        for owner in ("Comm", "File", "Session", "Win")
    },
    **{
        f"{action}_fn": callback(f"Grequest_{action}_function", action)
        for action in ("query", "free", "cancel")
    },
    "conversion_fn": callback("Datarep_conversion_function", "conversion", large=True),
    "extent_fn": callback("Datarep_extent_function", "extent"),
    "event_fn": callback("T_event_cb_function", "event"),
    "event_free_fn": callback("T_event_free_cb_function", "event_free"),
    "event_dropped_fn": callback("T_event_dropped_cb_function", "event_dropped"),
}

# The name of a parameter that is given only by its kind, where that is not the kind's own.
DEFAULT_NAMES = {"anytype": "datatype", "hints": "info"}

# Kinds that C passes by address even as inputs.
BY_ADDRESS = {"status", "c_status", "f_status", "f08_status", "string", "key"}
