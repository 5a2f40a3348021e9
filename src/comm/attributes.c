#include "comm/attributes.h"

#include "boot/boot.h"
#include "comm/calls.h"
#include "comm/runtime.h"
#include "core/attribute.h"
#include "core/comm.h"
#include "core/error_code.h"
#include "datatype/datatype.h"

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
        return constant(&global_time, boot_job.host_count == 1);
    case WEFT_APPNUM:
        return boot_job.application < 0 ? NULL : constant(&application, boot_job.application);
    case WEFT_UNIVERSE_SIZE:
        return constant(&universe, boot_job.universe_size);
    case WEFT_FT:
        return constant(&tolerant, boot_job.fault_tolerant);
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

static int copy_type_attributes(struct datatype *from, struct datatype *to)
{
    int error = attributes_copy(ATTRIBUTES_OF(OBJECT_DATATYPE, from), &to->attributes);
    if (error)
        attributes_discard(ATTRIBUTES_OF(OBJECT_DATATYPE, to));
    return error;
}

static int delete_type_attributes(struct datatype *type)
{
    return attributes_delete(ATTRIBUTES_OF(OBJECT_DATATYPE, type));
}

int weft_type_create_keyval(struct copy_callback type_copy_attr_fn,
                            struct delete_callback type_delete_attr_fn, int *type_keyval,
                            void *extra_state)
{
    datatype_hooks.copy_attributes = copy_type_attributes;
    datatype_hooks.delete_attributes = delete_type_attributes;
    return keyval_create(OBJECT_DATATYPE, type_copy_attr_fn, type_delete_attr_fn, extra_state,
                         type_keyval);
}

int weft_type_free_keyval(int *type_keyval)
{
    return keyval_free(OBJECT_DATATYPE, type_keyval);
}

int weft_type_set_attr(struct datatype *datatype, int type_keyval,
                       struct attribute_value attribute_val)
{
    return attribute_set(ATTRIBUTES_OF(OBJECT_DATATYPE, datatype), type_keyval, attribute_val);
}

int weft_type_get_attr(struct datatype *datatype, int type_keyval,
                       struct attribute_value **attribute_val, bool *flag)
{
    return attribute_get(ATTRIBUTES_OF(OBJECT_DATATYPE, datatype), type_keyval, attribute_val,
                         flag);
}

int weft_type_delete_attr(struct datatype *datatype, int type_keyval)
{
    return attribute_delete(ATTRIBUTES_OF(OBJECT_DATATYPE, datatype), type_keyval);
}

int discard_attributes_of_predefined_types(void)
{
    int error = 0;
    if (!datatype_hooks.delete_attributes)
        return 0;
    for (uint32_t index = 1; index < WEFT_PREDEFINED_DATATYPE_COUNT; index++) {
        struct datatype *type = datatype_predefined(index);
        KEEP_FIRST(error, attributes_discard(ATTRIBUTES_OF(OBJECT_DATATYPE, type)));
    }
    return error;
}
