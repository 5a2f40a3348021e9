#include "api/arrays.h"

#include "objects/topology.h"

#include <stdlib.h>

struct scratch_block {
    struct scratch_block *next;
    alignas(8) char bytes[];
};

int scratch_spill(struct scratch *scratch, int64_t length, size_t element_size, void *result)
{
    struct scratch_block *block = NULL;
    if ((uint64_t)length <= PTRDIFF_MAX / 2 / element_size)
        block = malloc(sizeof *block + (size_t)length * element_size);
    if (!block)
        return fail_no_memory("a copy of an array argument");
    block->next = scratch->blocks;
    scratch->blocks = block;
    void *start = block->bytes;
    memcpy(result, &start, sizeof start);
    return 0;
}

void scratch_free_blocks(struct scratch *scratch)
{
    while (scratch->blocks) {
        struct scratch_block *block = scratch->blocks;
        scratch->blocks = block->next;
        free(block);
    }
}

int sources_of(const struct comm *comm)
{
    int sources, destinations;
    topology_degrees(comm, &sources, &destinations);
    return sources;
}

int destinations_of(const struct comm *comm)
{
    int sources, destinations;
    topology_degrees(comm, &sources, &destinations);
    return destinations;
}

int check_counts(const int64_t *counts, int64_t length, const char *name)
{
    for (int64_t i = 0; i < length; i++)
        if (counts[i] < 0)
            return refuse_negative(WEFT_ERR_COUNT, argument_label_of(name, i).text, counts[i], "");
    return 0;
}

int integers_in(struct scratch *scratch, const int *array, int64_t length, const int64_t **result)
{
    int64_t *wide;
    TRY(scratch_take(scratch, length, sizeof *wide, &wide));
    for (int64_t i = 0; i < length; i++)
        wide[i] = array[i];
    *result = wide;
    return 0;
}

int block_types_in(const MPI_Datatype *array, const int64_t *counts, int64_t length,
                   const char *name, struct datatype **types)
{
    for (int64_t i = 0; i < length; i++)
        TRY(element_type_in(array[i], counts[i], name, i, &types[i]));
    return 0;
}

void types_out(struct datatype *const *types, int64_t length, MPI_Datatype *array)
{
    for (int64_t i = 0; i < length; i++)
        if (types[i])
            array[i] = (MPI_Datatype)handle_out(OBJECT_DATATYPE, types[i]);
}
