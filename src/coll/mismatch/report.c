#include "coll/mismatch/report.h"

#include "base/error.h"
#include "base/log.h"
#include "bootstrap/bootstrap.h"
#include "coll/mismatch/digest.h"
#include "coll/tag.h"
#include "diagnostics/call_site.h"
#include "diagnostics/current_call.h"
#include "diagnostics/rank_status.h"
#include "progress/vci.h"

#include <string.h>

static const struct {
    char function[24];
    bool has_root, has_op;
} kinds[COLL_KINDS + 1] = {
    [COLL_BARRIER] = {"MPI_Barrier", false, false},
    [COLL_BCAST] = {"MPI_Bcast", true, false},
    [COLL_GATHER] = {"MPI_Gather", true, false},
    [COLL_GATHERV] = {"MPI_Gatherv", true, false},
    [COLL_SCATTER] = {"MPI_Scatter", true, false},
    [COLL_SCATTERV] = {"MPI_Scatterv", true, false},
    [COLL_ALLGATHER] = {"MPI_Allgather", false, false},
    [COLL_ALLGATHERV] = {"MPI_Allgatherv", false, false},
    [COLL_ALLTOALL] = {"MPI_Alltoall", false, false},
    [COLL_ALLTOALLV] = {"MPI_Alltoallv", false, false},
    [COLL_REDUCE] = {"MPI_Reduce", true, true},
    [COLL_ALLREDUCE] = {"MPI_Allreduce", false, true},
    [COLL_REDUCE_SCATTER] = {"MPI_Reduce_scatter", false, true},
    [COLL_SCAN] = {"MPI_Scan", false, true},
    [COLL_EXSCAN] = {"MPI_Exscan", false, true},
    [COLL_NEIGHBOR] = {"a neighbor collective", false, false},
    [COLL_KINDS] = {"a collective", false, false},
};

struct coll_call_info call_info_make(int process, const char *call, int kind, int root, int op)
{
    struct coll_call_info info = {process, root, MIN(kind, COLL_KINDS), op, ""};
    snprintf(info.call, sizeof info.call, "%s", call ? call : kinds[info.kind].function);
    return info;
}

/* Tries the ops from this rank's own on. The tag's digest of root and op has only 127 values, so
 * in a larger communicator only a likely root is named. */
struct coll_call_info call_info_from_tag(int process, int tag, struct coll_call_info own,
                                         int comm_size)
{
    uint32_t kind = MIN(tag_kind(tag), COLL_KINDS);
    int roots = kinds[kind].has_root ? comm_size : 1;
    int ops = kinds[kind].has_op ? WEFT_PREDEFINED_OP_COUNT : 1;
    for (int op_step = 0; op_step < ops && own.root >= 0; op_step++) {
        for (int root = 0; root < roots; root++) {
            int op = (own.op + op_step) % ops;
            bool is_likely = roots < 1 << TAG_DIGEST_BITS || root == own.root || root == process;
            if (is_likely && tag_make(kind, root, op, tag_number(tag)) == tag)
                return call_info_make(process, NULL, (int)kind, root, op);
        }
    }
    return call_info_make(process, NULL, (int)kind, -1, 0);
}

/* Other calls, such as those on files, use reductions whose op the program never gave. */
static bool takes_op(const struct coll_call_info *info)
{
    char call[CALL_INFO_NAME_SIZE];
    snprintf(call, sizeof call, "%.*s", CALL_INFO_NAME_SIZE - 1, info->call);
    return strcasestr(call, "reduce") || strcasestr(call, "scan");
}

const char *call_info_describe(const struct coll_call_info *info, char text[CALL_INFO_TEXT_SIZE])
{
    int kind = MIN(info->kind, COLL_KINDS);
    bool has_root = kinds[kind].has_root && info->root >= 0;
    bool has_op = kinds[kind].has_op && info->root >= 0 && takes_op(info);
    char root[32] = "";
    if (has_root)
        snprintf(root, sizeof root, "root %d%s", info->root, has_op ? " and " : "");
    snprintf(text, CALL_INFO_TEXT_SIZE, "%.*s%s%s%s", CALL_INFO_NAME_SIZE - 1, info->call,
             has_root || has_op ? " with " : "", root, has_op ? op_label(info->op) : "");
    text_sanitize(text, CALL_INFO_TEXT_SIZE);
    return text;
}

static int class_of(const struct coll_call_info *one, const struct coll_call_info *other)
{
    if (one->kind != other->kind || call_infos_match(one, other))
        return WEFT_ERR_NOT_SAME;
    return one->root != other->root ? WEFT_ERR_ROOT : WEFT_ERR_OP;
}

int mismatch_error(const struct coll_mismatch *mismatch, const void *site, bool is_past)
{
    const struct coll_call_info *one =
        &mismatch->calls[mismatch->calls[1].process == this_job.rank];
    const struct coll_call_info *other = &mismatch->calls[one == mismatch->calls];
    char texts[2][CALL_INFO_TEXT_SIZE], location[SOURCE_TEXT_SIZE] = "";
    vci_upgrade();
    if (!is_past && site == call_site(&current_call))
        site = call_site_here(); /* the log has no Python lines, which would slow it down */
    if (site && one->process == this_job.rank)
        source_locate(site, location);
    digests_disable();
    const char *hint = call_infos_match(one, other)                  ? " and other counts or types"
                       : one->kind == other->kind && other->root < 0 ? " with another root or op"
                                                                     : "";
    return fail(class_of(one, other),
                "%srank %d called %s%s%s, but rank %d called %s%s; all ranks must call a "
                "communicator's collectives in the same order, with the same root and op",
                is_past ? "in an earlier collective, " : "", one->process,
                call_info_describe(one, texts[0]), *location ? " at " : "", location,
                other->process, call_info_describe(other, texts[1]), hint);
}

void mismatch_print(int error)
{
    char detail[ERROR_DETAIL_SIZE];
    error_detail(error, detail);
    log_line("%s: %s", current_call.name, detail);
}
