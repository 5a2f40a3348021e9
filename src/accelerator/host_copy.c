#include "accelerator/host_copy.h"

#include "accelerator/copy.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 4 * KIB };

int host_copy_begin(struct host_copy *copy, const void *original, int64_t count,
                    const struct datatype *type, bool load)
{
    *copy = (struct host_copy){(void *)original, (void *)original, .type = type};
    if (!is_on_device(original))
        return 0;
    /* A user's op may assign whole structs, of which the type covers only some fields. Gaps between
     * absolute addresses may be wider than all memory, and are never touched. */
    int64_t low, span, margin = ALIGNMENT + MAX(labs(type->extent) - type->true_extent, 0);
    TRY(datatype_packed_size(type, count, &copy->size));
    bool fits = datatype_span(type, count, &low, &span);
    copy->mapping_size = (size_t)span + 2 * (size_t)margin;
    void *mapping = fits ? mmap(NULL, copy->mapping_size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                         : MAP_FAILED;
    if (mapping == MAP_FAILED)
        return fail_no_memory("a copy of GPU data");
    uintptr_t buffer = (uintptr_t)mapping + (uintptr_t)margin - (uintptr_t)low;
    copy->mapping = mapping;
    copy->buffer = (void *)(buffer - (buffer - (uintptr_t)original) % ALIGNMENT);
    return load ? device_copy_and_wait((struct typed_data){type, copy->original, 0},
                                       (struct typed_data){type, copy->buffer, 0}, copy->size)
                : 0;
}

int host_copy_end(struct host_copy *copy, bool store)
{
    if (!copy->mapping)
        return 0;
    int error =
        store ? device_copy_and_wait((struct typed_data){copy->type, copy->buffer, 0},
                                     (struct typed_data){copy->type, copy->original, 0}, copy->size)
              : 0;
    munmap(copy->mapping, copy->mapping_size);
    return error;
}
