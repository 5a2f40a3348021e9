#include "watch/report.h"

#include "boot/boot.h"
#include "watch/cycle.h"

#include <stdlib.h>

enum { CYCLE_HEAD = 4, MOST_NEAR_MISSES = 3 };

static void print_cycle(FILE *stream, const struct account *accounts)
{
    int *ranks, length = cycle_find(accounts, boot_job.size, &ranks);
    if (length == 0)
        return;
    bool is_long = length > CYCLE_HEAD + 2;
    fputs("  cycle: ", stream);
    for (int i = 0; i < length; i++)
        if (!is_long || i < CYCLE_HEAD || i == length - 1)
            fprintf(stream, "%srank %d -> ", is_long && i >= CYCLE_HEAD ? "... -> " : "", ranks[i]);
    fprintf(stream, is_long ? "rank %d (%d ranks)\n" : "rank %d\n", ranks[0], length);
    free(ranks);
}

static void print_near_misses(FILE *stream, const struct account *accounts)
{
    int count = 0;
    for (int rank = 0; rank < boot_job.size; rank++)
        if (*accounts[rank].near_miss && count++ < MOST_NEAR_MISSES)
            fprintf(stream, "  near miss: %s\n", accounts[rank].near_miss);
    if (count > MOST_NEAR_MISSES)
        fprintf(stream, "  and near misses on %d more rank%s\n", count - MOST_NEAR_MISSES,
                count - MOST_NEAR_MISSES == 1 ? "" : "s");
}

static void print_doubts(FILE *stream, const struct account *accounts)
{
    static const struct {
        enum doubt doubt;
        const char *words;
    } reasons[] = {
        {DOUBT_POLLING, "polls, and may give up"},
        {DOUBT_THREADS, "has other threads, which may call MPI"},
        {DOUBT_GENERALIZED, "may complete its generalized request"},
        {DOUBT_OTHER_JOB, "has met another job, which may send to it"},
        {DOUBT_FAILURES, "would go on after the loss of a peer"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        int rank = 0;
        while (rank < boot_job.size && !(accounts[rank].doubts & reasons[i].doubt))
            rank++;
        if (rank < boot_job.size)
            fprintf(stream, "  not certain: rank %d %s\n", rank, reasons[i].words);
    }
}

static void print_to(FILE *stream, const struct account *accounts, uint32_t doubts, bool ends_job)
{
    fprintf(stream, "weft: %sdeadlock: every rank waits, and no message is on its way\n",
            doubts ? "suspected " : "");
    whereabouts_print(stream, &accounts->where, sizeof *accounts, boot_job.size);
    print_cycle(stream, accounts);
    print_near_misses(stream, accounts);
    print_doubts(stream, accounts);
    fputs(ends_job ? "  The job ends; WEFT_DEADLOCK=report would leave it running for a debugger.\n"
                   : "  The job is left running; WEFT_DEADLOCK=off would silence this report.\n",
          stream);
}

void report_print(struct account *accounts, uint32_t doubts, bool ends_job)
{
    for (int rank = 0; rank < boot_job.size; rank++) {
        whereabouts_make_plain(&accounts[rank].where);
        text_make_plain(accounts[rank].near_miss, sizeof accounts[rank].near_miss);
    }
    /* In one write if there is memory for that, so that no other output cuts into it. */
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    print_to(stream ? stream : stderr, accounts, doubts, ends_job);
    if (stream && fclose(stream) == 0)
        fputs(text, stderr);
    free(text);
}

int report_holder_in_cycle(const struct account *accounts)
{
    int *ranks, length = cycle_find(accounts, boot_job.size, &ranks), holder = -1;
    for (int i = 0; i < length && holder < 0; i++)
        holder = accounts[ranks[i]].holds_sends ? ranks[i] : -1;
    free(ranks);
    return holder;
}
