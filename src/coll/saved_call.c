#include "coll/saved_call.h"

#include <string.h>

static size_t arrays_size(const struct span_blocks *blocks, int count)
{
    return blocks->counts ? count * (2 * sizeof(int64_t) + sizeof(struct datatype *)) : 0;
}

static void *copy_array(char **room, const void *array, size_t size)
{
    if (!array)
        return NULL;
    *room += size;
    return memcpy(*room - size, array, size);
}

static void copy_arrays(struct span_blocks *blocks, int count, char **room)
{
    if (!blocks->counts)
        return;
    blocks->counts = copy_array(room, blocks->counts, count * sizeof(int64_t));
    blocks->displacements = copy_array(room, blocks->displacements, count * sizeof(int64_t));
    blocks->types = copy_array(room, blocks->types, count * sizeof(struct datatype *));
}

static inline void for_each_type(const struct span_blocks *blocks, int count,
                                 void (*visit)(struct datatype *type))
{
    if (blocks->first.type)
        visit(blocks->first.type);
    for (int index = 0; blocks->types && index < count; index++)
        if (blocks->types[index])
            visit(blocks->types[index]);
}

bool saved_call_hold(struct saved_call *saved, const struct collective *call,
                     const struct comm *comm)
{
    if (saved->is_held)
        return true;
    collective_count_blocks(call, comm, &saved->send_blocks, &saved->receive_blocks);
    size_t size = arrays_size(&call->send, saved->send_blocks) +
                  arrays_size(&call->receive, saved->receive_blocks);
    if (!reusable_buffer_reserve(&saved->arrays, size + 1, 0))
        return false;
    char *room = saved->arrays.memory;
    saved->arguments = *call;
    copy_arrays(&saved->arguments.send, saved->send_blocks, &room);
    copy_arrays(&saved->arguments.receive, saved->receive_blocks, &room);
    for_each_type(&call->send, saved->send_blocks, datatype_retain);
    for_each_type(&call->receive, saved->receive_blocks, datatype_retain);
    if (call->op)
        op_retain(call->op);
    return saved->is_held = true;
}

void saved_call_release(struct saved_call *saved, size_t kept)
{
    if (!saved->is_held)
        return;
    saved->is_held = false;
    for_each_type(&saved->arguments.send, saved->send_blocks, datatype_release);
    for_each_type(&saved->arguments.receive, saved->receive_blocks, datatype_release);
    if (saved->arguments.op)
        op_release(saved->arguments.op);
    reusable_buffer_trim(&saved->arrays, kept);
}
