/* MPI_Alloc_mem and MPI_Free_mem. */
#include "init/calls.h"
#include "memory/huge_pages.h"
#include "memory/registration.h"
#include "objects/info.h"

#include <inttypes.h>
#include <stdlib.h>

int weft_alloc_mem(int64_t size, struct info *info, void **baseptr)
{
    if (size < 0)
        return fail(WEFT_ERR_ARG, "size is %" PRId64 ", but must not be negative", size);
    int64_t alignment = info_get_number(info, "mpi_minimum_memory_alignment", CACHE_LINE);
    if (alignment < CACHE_LINE || (alignment & (alignment - 1)))
        alignment = CACHE_LINE;
    *baseptr = huge_pages_allocate((size_t)size, (size_t)alignment);
    if (!*baseptr && posix_memalign(baseptr, alignment, MAX(size, 1)))
        return fail(WEFT_ERR_NO_MEM, "there is no room for %" PRId64 " bytes; ask for less", size);
    registrations_add_alloc_mem(*baseptr, (size_t)size);
    return 0;
}

int weft_free_mem(void *base)
{
    registrations_remove_alloc_mem(base);
    if (!huge_pages_free(base))
        free(base);
    return 0;
}
