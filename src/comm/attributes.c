/* Attributes on communicators, the predefined ones among them. */
#include "bootstrap/bootstrap.h"
#include "comm/calls.h"
#include "objects/attribute.h"
#include "objects/comm.h"
#include "objects/error_code.h"
#include "p2p/request/request.h"

#include <limits.h>

int weft_comm_create_keyval(struct copy_callback comm_copy_attr_fn,
                            struct delete_callback comm_delete_attr_fn, int *comm_keyval,
                            void *extra_state)
{
    return keyval_create(OBJECT_COMM, comm_copy_attr_fn, comm_delete_attr_fn, extra_state,
                         comm_keyval);
}

int weft_comm_free_keyval(int *comm_keyval)
{
    return keyval_free(OBJECT_COMM, comm_keyval);
}

int weft_comm_set_attr(struct comm *comm, int comm_keyval, struct attribute_value attribute_val)
{
    return attribute_set(ATTRIBUTES_OF(OBJECT_COMM, comm), comm_keyval, attribute_val);
}

/* The program keeps pointers to these values, so each has a place of its own. It is written only
 * once, since other threads may be reading it. */
static struct attribute_value *constant(struct attribute_value *place, int value)
{
    if (place->form != ATTRIBUTE_INTEGER)
        *place = (struct attribute_value){ATTRIBUTE_INTEGER, .integer = value};
    return place;
}

static struct attribute_value *predefined_value(int key)
{
    static struct attribute_value tag_limit, io, host, global_time, application, universe, tolerant;
    switch (key) {
    case WEFT_TAG_UB:
        return constant(&tag_limit, INT_MAX);
    case WEFT_IO:
        return constant(&io, WEFT_ANY_SOURCE);
    case WEFT_HOST:
        return constant(&host, WEFT_PROC_NULL);
    case WEFT_WTIME_IS_GLOBAL:
        return constant(&global_time, this_job.host_count == 1);
    case WEFT_APPNUM:
        return this_job.application < 0 ? NULL : constant(&application, this_job.application);
    case WEFT_UNIVERSE_SIZE:
        return constant(&universe, this_job.universe_size);
    case WEFT_FT:
        return constant(&tolerant, this_job.fault_tolerant);
    case WEFT_LASTUSEDCODE:
        return &last_used_error_code;
    default:
        return NULL;
    }
}

/* The standard promises the predefined attributes only on MPI_COMM_WORLD, but libraries ask the
 * communicator that they were given, so all have them. */
int weft_comm_get_attr(struct comm *comm, int comm_keyval, struct attribute_value **attribute_val,
                       bool *flag)
{
    struct attribute_value *predefined = predefined_value(comm_keyval);
    if (!predefined && comm_keyval != WEFT_APPNUM)
        return attribute_get(ATTRIBUTES_OF(OBJECT_COMM, comm), comm_keyval, attribute_val, flag);
    *attribute_val = predefined;
    *flag = predefined != NULL; /* not every launcher numbers its programs */
    return 0;
}

int weft_comm_delete_attr(struct comm *comm, int comm_keyval)
{
    return attribute_delete(ATTRIBUTES_OF(OBJECT_COMM, comm), comm_keyval);
}
