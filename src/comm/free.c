#include "comm/free.h"

#include "coll/mismatch/mismatch.h"
#include "coll/mismatch/skipped.h"
#include "comm/calls.h"
#include "objects/attribute.h"
#include "p2p/modes/buffered.h"

int comm_free(struct comm **comm, int (*last_use)(struct comm *comm))
{
    struct comm *freed = *comm;
    if (object_is_predefined(&freed->object))
        return fail(WEFT_ERR_COMM, "MPI_COMM_WORLD and MPI_COMM_SELF are predefined; free only "
                                   "communicators that you made");
    if (freed->freed)
        return fail(WEFT_ERR_COMM,
                    "the communicator was freed before, through a copy of its handle");
    TRY(attributes_delete(ATTRIBUTES_OF(OBJECT_COMM, freed)));
    buffered_detach(freed);
    if (last_use)
        TRY(last_use(freed));
    freed->freed = true;
    mismatch_final_check(freed);
    skipped_collectives_report(freed);
    comm_release(freed);
    *comm = NULL;
    return 0;
}

int weft_comm_free(struct comm **comm)
{
    return comm_free(comm, NULL);
}
