#include "datatype/attributes.h"

#include "datatype/calls.h"
#include "datatype/datatype.h"
#include "objects/attribute.h"

int weft_type_create_keyval(struct copy_callback type_copy_attr_fn,
                            struct delete_callback type_delete_attr_fn, int *type_keyval,
                            void *extra_state)
{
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

int datatype_discard_predefined_attributes(void)
{
    int error = 0;
    for (uint32_t index = 1; index < WEFT_PREDEFINED_DATATYPE_COUNT; index++) {
        struct datatype *type = datatype_predefined(index);
        KEEP_FIRST(error, attributes_discard(ATTRIBUTES_OF(OBJECT_DATATYPE, type)));
    }
    return error;
}
