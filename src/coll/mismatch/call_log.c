#include "coll/mismatch/call_log.h"

#include "bootstrap/bootstrap.h"

struct deed *history_find_tag(struct history *history, int tag)
{
    for (struct deed *deed = history->deeds; deed < history->deeds + HISTORY_LENGTH; deed++)
        if (deed->call && deed->tag == tag)
            return deed;
    return NULL;
}

struct side deed_side(const struct deed *deed)
{
    return side_make(this_job.rank, deed->call, deed->kind, deed->root, deed->op);
}
