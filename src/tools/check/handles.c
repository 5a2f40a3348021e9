/* The handles that the program holds, and those that it has freed.
 *
 * An object that outlives its last handle moves to another index, and an index is not given out
 * again until tens of thousands of others have been. So the entry points refuse a freed handle as
 * they refuse any that names nothing, and all that is left to do is to say where it was freed. */
#include "bootstrap/bootstrap.h"
#include "tools/check/internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { QUARANTINE = 1 << 16 };

struct handle_record {
    int64_t handles;
    struct check_site *site; /* that gave the latest handle; with none left, that freed the last */
};

/* By index. */
static struct handle_records {
    struct handle_record *items;
    uint32_t capacity;
} records[OBJECT_KINDS];

static THREAD_LOCAL struct {
    enum object_kind kind;
    uint32_t index; /* 0 if there is none */
} refused;

static const struct {
    const char *remedy;
    bool outlives_handles;
} kinds[OBJECT_KINDS] = {
    [OBJECT_COMM] = {"MPI_Comm_free", true},
    [OBJECT_DATATYPE] = {"MPI_Type_free", true},
    [OBJECT_ERRHANDLER] = {"MPI_Errhandler_free", true},
    [OBJECT_FILE] = {"MPI_File_close", false},
    [OBJECT_GROUP] = {"MPI_Group_free", true},
    [OBJECT_INFO] = {"MPI_Info_free", false},
    [OBJECT_MESSAGE] = {"MPI_Mrecv", false},
    [OBJECT_OP] = {"MPI_Op_free", true},
    [OBJECT_REQUEST] = {"MPI_Request_free", true},
    [OBJECT_SESSION] = {"MPI_Session_finalize", false},
    [OBJECT_WINDOW] = {"MPI_Win_free", false},
};

static NOINLINE bool grow(enum object_kind kind)
{
    struct handle_records *table = &records[kind];
    uint32_t capacity = object_tables[kind].capacity;
    struct handle_record *items = reallocarray(table->items, capacity, sizeof *items);
    if (!items)
        return false;
    memset(items + table->capacity, 0, (capacity - table->capacity) * sizeof *items);
    *table = (struct handle_records){items, capacity};
    return true;
}

/* NULL when memory has run out. */
static struct handle_record *record_at(enum object_kind kind, uint32_t index)
{
    return LIKELY(index < records[kind].capacity) || grow(kind) ? &records[kind].items[index]
                                                                : NULL;
}

void check_handle_made(enum object_kind kind, const void *object)
{
    const struct object *named = object;
    if (!named || object_is_predefined(named) ||
        (kind == OBJECT_DATATYPE && ((const struct datatype *)object)->permanent))
        return;
    struct handle_record *record = record_at(kind, named->index);
    if (record)
        *record = (struct handle_record){record->handles + 1, site_here()};
}

void check_handle_freed(enum object_kind kind, uint32_t index)
{
    struct handle_record *record = index < OBJECT_FIRST_DYNAMIC ? NULL : record_at(kind, index);
    if (!record)
        return;
    if (record->handles > 1) {
        record->handles--;
        return;
    }
    *record = (struct handle_record){0, site_here()};
    struct object *object = object_find(kind, index);
    if (object && kinds[kind].outlives_handles)
        object_renumber(kind, object);
}

void check_retire_request(struct request *request)
{
    struct handle_record *record = record_at(OBJECT_REQUEST, request->object.index);
    if (record)
        record->site = site_here();
    object_renumber(OBJECT_REQUEST, &request->object);
}

void check_handle_refused(enum object_kind kind, uint32_t index)
{
    refused.kind = kind;
    refused.index = index;
}

void check_report_refused_handle(void)
{
    enum object_kind kind = refused.kind;
    uint32_t index = refused.index;
    refused.index = 0;
    const struct handle_record *record =
        index < records[kind].capacity ? &records[kind].items[index] : NULL;
    struct check_diagnostic diagnostic;
    char freer[LOCATION_TEXT_SIZE];
    if (record && record->site && record->handles == 0 &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_FREED, &site_here()->location, NULL))
        diagnostic_report(&diagnostic,
                          "rank %d's %s uses a handle of the %s that was freed by %s; free it only "
                          "after its last use, and keep no copies of its handle",
                          this_job.rank, diagnostic.here, object_nouns[kind],
                          call_location_describe(&record->site->location, freer));
}

static void report_leaked(enum object_kind kind, const struct check_site *site)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic,
                         kind == OBJECT_MESSAGE ? DIAGNOSTIC_MESSAGES : DIAGNOSTIC_HANDLES,
                         &site->location, NULL))
        diagnostic_report(&diagnostic,
                          "rank %d left %" PRId64 " %s%s from %s; call %s before MPI_Finalize",
                          this_job.rank, site->leak_count, object_nouns[kind],
                          site->leak_count == 1 ? "" : "s", diagnostic.here, kinds[kind].remedy);
}

void check_report_leaked_handles(enum object_kind kind)
{
    struct handle_record *items = records[kind].items;
    for (uint32_t index = 0; index < records[kind].capacity; index++)
        if (items[index].site)
            items[index].site->leak_count += items[index].handles;
    for (uint32_t index = 0; index < records[kind].capacity; index++) {
        struct check_site *site = items[index].site;
        if (site && site->leak_count > 0) {
            report_leaked(kind, site);
            site->leak_count = 0;
        }
    }
}

/* Error handlers can be made before MPI starts, and then be handed out again. */
void check_handles_start(void)
{
    if (object_quarantine)
        return;
    object_quarantine = QUARANTINE;
    uint32_t end = object_tables[OBJECT_ERRHANDLER].capacity;
    for (uint32_t index = OBJECT_FIRST_DYNAMIC; index < end; index++)
        if (object_find(OBJECT_ERRHANDLER, index) && record_at(OBJECT_ERRHANDLER, index))
            record_at(OBJECT_ERRHANDLER, index)->handles = 1;
}
