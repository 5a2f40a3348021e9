#include "coll/mismatch/call_log.h"

#include "bootstrap/bootstrap.h"

struct call_log_entry *call_log_find_tag(struct coll_call_log *call_log, int tag)
{
    for (struct call_log_entry *entry = call_log->entries;
         entry < call_log->entries + CALL_LOG_LENGTH; entry++)
        if (entry->call && entry->tag == tag)
            return entry;
    return NULL;
}

struct coll_call_info call_log_entry_info(const struct call_log_entry *entry)
{
    return call_info_make(this_job.rank, entry->call, entry->kind, entry->root, entry->op);
}
