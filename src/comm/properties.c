#include "comm/properties.h"

#include "base/object_name.h"
#include "coll/coll.h"
#include "comm/calls.h"
#include "comm/construct.h"
#include "objects/memory_kinds.h"
#include "p2p/spread.h"

/* Bit n of comm->assertions holds the nth of these. */
static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
    [HINT_ANY_ORDER] = "weft_any_order",
};

int weft_comm_size(struct comm *comm, int *size)
{
    *size = comm->size;
    return 0;
}

int weft_comm_rank(struct comm *comm, int *rank)
{
    *rank = comm->rank;
    return 0;
}

int weft_comm_test_inter(struct comm *comm, bool *flag)
{
    *flag = comm->inter;
    return 0;
}

int weft_comm_remote_size(struct comm *comm, int *size)
{
    TRY(comm_require_inter(comm));
    *size = comm->remote_size;
    return 0;
}

int weft_comm_group(struct comm *comm, struct group **group)
{
    *group = group_retain(comm->group);
    return 0;
}

int weft_comm_remote_group(struct comm *comm, struct group **group)
{
    TRY(comm_require_inter(comm));
    *group = group_retain(comm->remote_group);
    return 0;
}

int weft_comm_compare(struct comm *comm1, struct comm *comm2, int *result)
{
    if (comm1 == comm2 || comm1->inter != comm2->inter) {
        *result = comm1 == comm2 ? WEFT_IDENT : WEFT_UNEQUAL;
        return 0;
    }
    int local, remote = WEFT_IDENT;
    TRY(group_compare(comm1->group, comm2->group, &local));
    if (comm1->inter)
        TRY(group_compare(comm1->remote_group, comm2->remote_group, &remote));
    if (local == WEFT_UNEQUAL || remote == WEFT_UNEQUAL)
        *result = WEFT_UNEQUAL;
    else
        *result = local == WEFT_IDENT && remote == WEFT_IDENT ? WEFT_CONGRUENT : WEFT_SIMILAR;
    return 0;
}

int weft_comm_set_name(struct comm *comm, const char *comm_name)
{
    return object_name_set(&comm->name, comm_name);
}

int weft_comm_get_name(struct comm *comm, char *comm_name, int *resultlen)
{
    object_name_get(comm ? comm->name : "MPI_COMM_NULL", comm_name, resultlen);
    return 0;
}

void comm_apply_hints(struct comm *comm, const struct info *info)
{
    memory_kinds_take_assertion(comm, info);
    unsigned before = comm->assertions;
    for (size_t i = 0; info && i < COUNT_OF(assertions); i++) {
        bool holds = info_get_flag(info, assertions[i], comm->assertions >> i & 1);
        comm->assertions = (comm->assertions & ~(1u << i)) | (unsigned)holds << i;
    }
    if ((before ^ comm->assertions) >> HINT_ANY_ORDER & 1)
        coll_forget_plans(comm);
}

int weft_comm_set_info(struct comm *comm, struct info *info)
{
    comm_apply_hints(comm, info);
    /* Messages that are under way depend on the hints that have spread the communicator. */
    if (comm->spread)
        comm->assertions |= (comm->spread->by_tag ? COMM_NO_ANY_TAG : 0) |
                            (comm->spread->by_rank ? COMM_NO_ANY_SOURCE : 0);
    return 0;
}

int weft_comm_get_info(struct comm *comm, struct info **info_used)
{
    TRY(info_create(info_used));
    int error = memory_kinds_describe(*info_used, comm);
    for (size_t i = 0; i < COUNT_OF(assertions) && !error; i++)
        error = info_set_flag(*info_used, assertions[i], comm->assertions >> i & 1);
    return info_finish(info_used, error);
}
