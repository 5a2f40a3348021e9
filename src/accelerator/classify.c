#include "accelerator/classify.h"

#include "accelerator/enqueue.h"
#include "progress/vci.h"

enum {
    HOST_PAGE = 4 * KIB,
    RUNS_AT_ONCE = 64,
    /* An element that lists addresses this far apart may lie in several allocations. */
    WIDE_ELEMENT = 1 * MIB,
};

/* What is known of a buffer after some of its parts. */
struct survey {
    struct device *device; /* of the first part that is on one */
    bool has_other_memory, has_gaps;
    uintptr_t known_start, known_size; /* the memory that was asked about last */
    bool known_is_plain;
};

static int finish_copies(const struct allocation *allocation)
{
    vci_set needs = progress_held() ? vci_pause() : 0;
    int error = driver->finish_copies(allocation);
    if (needs)
        vci_resume(needs);
    return error;
}

static int survey_address(struct survey *survey, uintptr_t address)
{
    struct allocation allocation;
    if (address - survey->known_start < survey->known_size)
        return 0;
    TRY(driver->query(address, &allocation));
    survey->known_is_plain = allocation.size == 0;
    survey->known_start = allocation.size ? allocation.start : address & -(uintptr_t)HOST_PAGE;
    survey->known_size = allocation.size ? allocation.size : HOST_PAGE;
    struct device *device = allocation.context ? device_find(allocation.context_id) : NULL;
    if (allocation.context && !device)
        TRY(device_open(&allocation, &device));
    survey->device = survey->device ? survey->device : device;
    survey->has_other_memory |= !device || device != survey->device;
    return allocation.has_late_copies ? finish_copies(&allocation) : 0;
}

static bool lists_addresses(const struct datatype *type)
{
    for (; !type->permanent && type->true_extent >= WIDE_ELEMENT; type = type->contents.types[0]) {
        int combiner = type->contents.combiner;
        if (combiner == WEFT_COMBINER_STRUCT || combiner == WEFT_COMBINER_HINDEXED ||
            combiner == WEFT_COMBINER_HINDEXED_BLOCK)
            return true;
    }
    return false;
}

/* Parts of a type merge if their allocations touch, but one copy may not cross from one to the
 * next. */
static int survey_run(struct survey *survey, uintptr_t start, size_t size)
{
    TRY(survey_address(survey, start));
    if (survey->known_is_plain || start + size - survey->known_start <= survey->known_size)
        return 0;
    survey->has_other_memory = true;
    return survey_address(survey, start + size - 1);
}

static int survey_runs(struct survey *survey, const void *buffer, const struct datatype *type,
                       int64_t size)
{
    for (int64_t offset = 0; offset < size;) {
        struct iovec runs[RUNS_AT_ONCE];
        int count = RUNS_AT_ONCE;
        offset += datatype_to_iovec(type, buffer, offset, size - offset, runs, &count);
        for (int index = 0; index < count; index++)
            TRY(survey_run(survey, (uintptr_t)runs[index].iov_base, runs[index].iov_len));
    }
    return 0;
}

/* The driver says where its own allocations end, but not where the host's plain memory does. */
static int survey_block(struct survey *survey, const void *buffer, int64_t count,
                        const struct datatype *type)
{
    int64_t size, low, span;
    if (count <= 0 || type->size == 0 || __builtin_mul_overflow(count, type->size, &size) ||
        !datatype_span(type, count, &low, &span))
        return 0;
    uintptr_t start = (uintptr_t)buffer + (uintptr_t)low;
    TRY(survey_address(survey, start));
    survey->has_gaps |= !type->contiguous;
    if (start + (uintptr_t)span - survey->known_start <= survey->known_size)
        return 0;
    if (survey->known_is_plain && !type->contiguous && type->true_extent >= WIDE_ELEMENT)
        TRY(survey_address(survey, start + (uintptr_t)span - 1));
    if (!survey->known_is_plain)
        return survey_runs(survey, buffer, type, size);
    return !type->contiguous && lists_addresses(type)
               ? survey_runs(survey, buffer, type, type->size)
               : 0;
}

static void load_kernel(struct device *device, enum kernel_kind kind)
{
    if (device->has_tried[kind])
        return;
    vci_set needs = progress_held() ? vci_pause() : 0;
    device_load_kernel(device, kind);
    if (needs)
        vci_resume(needs);
}

static struct classified conclude(const struct survey *survey, const void *buffer,
                                  enum kernel_need need, int error)
{
    struct device *device = survey->device;
    if (error || !device)
        return (struct classified){(void *)buffer, error};
    if (survey->has_gaps || need == NEEDS_ALL_KERNELS || device->has_batches)
        load_kernel(device, KERNEL_MOVE);
    if (need != NEEDS_NO_KERNEL)
        load_kernel(device, KERNEL_REDUCE);
    return (struct classified){
        address_with_tag((uintptr_t)buffer, device->index, survey->has_other_memory), 0};
}

struct classified classify_buffer(const void *buffer, int64_t count, const struct datatype *type,
                                  enum kernel_need need)
{
    struct survey survey = {0};
    int error = driver_detect();
    if (!error && driver)
        error = survey_block(&survey, buffer, count, type ? type : datatype_predefined(WEFT_BYTE));
    return conclude(&survey, buffer, need, error);
}

/* Blocks of one type lie in one array, so the first that has data tells all. */
static int survey_blocks(struct survey *survey, const void *buffer,
                         const struct block_arrays *blocks)
{
    for (int64_t index = 0; index < blocks->length && (blocks->types || !survey->known_size);
         index++) {
        if (blocks->counts[index] == 0)
            continue;
        const struct datatype *type = blocks->types ? blocks->types[index] : blocks->type;
        uintptr_t displacement =
            blocks->displacements ? (uintptr_t)blocks->displacements[index] : 0;
        uintptr_t unit = blocks->types ? 1 : (uintptr_t)type->extent;
        TRY(survey_block(survey, (void *)((uintptr_t)buffer + displacement * unit),
                         blocks->counts[index], type));
    }
    return 0;
}

struct classified classify_blocks(const void *buffer, const struct block_arrays *blocks,
                                  enum kernel_need need)
{
    struct survey survey = {0};
    int error = driver_detect();
    if (!error && driver)
        error = survey_blocks(&survey, buffer, blocks);
    return conclude(&survey, buffer, need, error);
}
