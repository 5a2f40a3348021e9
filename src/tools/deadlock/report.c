#include "tools/deadlock/report.h"

#include "bootstrap/bootstrap.h"
#include "tools/deadlock/cycle.h"

#include <stdlib.h>

enum { CYCLE_HEAD = 4, MOST_NEAR_MISSES = 3 };

static void print_cycle(FILE *stream, const struct account *accounts, int count)
{
    int *places, length = cycle_find(accounts, count, &places);
    if (length == 0)
        return;
    bool is_long = length > CYCLE_HEAD + 2;
    fputs("  cycle: ", stream);
    for (int i = 0; i < length; i++)
        if (!is_long || i < CYCLE_HEAD || i == length - 1)
            fprintf(stream, "%srank %d -> ", is_long && i >= CYCLE_HEAD ? "... -> " : "",
                    accounts[places[i]].where.rank);
    fprintf(stream, is_long ? "rank %d (%d ranks)\n" : "rank %d\n", accounts[places[0]].where.rank,
            length);
    free(places);
}

static void print_near_misses(FILE *stream, const struct account *accounts, int count)
{
    int misses = 0;
    for (int i = 0; i < count; i++)
        if (*accounts[i].near_miss && misses++ < MOST_NEAR_MISSES)
            fprintf(stream, "  near miss: %s\n", accounts[i].near_miss);
    if (misses > MOST_NEAR_MISSES)
        fprintf(stream, "  and near misses on %d more rank%s\n", misses - MOST_NEAR_MISSES,
                misses - MOST_NEAR_MISSES == 1 ? "" : "s");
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
        {DOUBT_OTHER_JOB, "deals with another job, which may yet call on it"},
        {DOUBT_FAILURES, "would go on after the loss of a peer"},
        {DOUBT_PRESUMED_EXIT, "takes a rank that cannot be reached to have ended"},
        {DOUBT_LAUNCHER, "may yet be let go by the launcher"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        int rank = 0;
        while (rank < this_job.size && !(accounts[rank].doubts & reasons[i].doubt))
            rank++;
        if (rank < this_job.size)
            fprintf(stream, "  not certain: rank %d %s\n", rank, reasons[i].words);
    }
}

static void print_transit(FILE *stream, const struct verdict *verdict)
{
    int sender, receiver;
    uint32_t frames = verdict->tally.frames;
    const char *noun = frames == 1 ? "frame" : "frames", *verb = frames == 1 ? "has" : "have";
    fputs("  not certain: ", stream);
    if (tally_find_pair(verdict->tally, &sender, &receiver)) {
        fprintf(stream, "%u %s from rank %d to rank %d %s not arrived", frames, noun, sender,
                receiver, verb);
    } else if (frames != 0) {
        fprintf(stream, "%u %s between several pairs of ranks %s not arrived", frames, noun, verb);
    } else {
        const struct account *account = verdict->accounts;
        while (account < verdict->accounts + verdict->count - 1 &&
               !(account->doubts & DOUBT_IN_TRANSIT))
            account++;
        fprintf(stream, "data to or from rank %d does not move", account->where.rank);
    }
    fputs("; check the network, and any proxy or firewall on the way\n", stream);
}

static const char *summary_of(const struct verdict *verdict)
{
    bool some_have_ended = false;
    for (int i = 0; i < verdict->count; i++)
        some_have_ended |= verdict->accounts[i].where.state == RANK_ENDED;
    if (verdict->doubts & DOUBT_IN_TRANSIT)
        return "every rank waits, and what was sent does not arrive";
    if (!verdict->is_of_all)
        return "some ranks wait only for each other, and none has a message on its way";
    return some_have_ended ? "every rank waits or has ended, and no message is on its way"
                           : "every rank waits, and no message is on its way";
}

static const char *outcome_of(const struct verdict *verdict)
{
    if (verdict->ends_job)
        return "The job ends; WEFT_DEADLOCK=report would leave it running for a debugger.";
    if (!verdict->is_of_all)
        return "The job goes on while other ranks can; WEFT_DEADLOCK=off would silence this "
               "report.";
    return "The job is left running; WEFT_DEADLOCK=off would silence this report.";
}

static void print_to(FILE *stream, const struct verdict *verdict)
{
    const struct account *accounts = verdict->accounts;
    fprintf(stream, "weft: %sdeadlock: %s\n", verdict->doubts ? "suspected " : "",
            summary_of(verdict));
    rank_status_print(stream, &accounts->where, sizeof *accounts, verdict->count);
    print_cycle(stream, accounts, verdict->count);
    print_near_misses(stream, accounts, verdict->count);
    if (verdict->doubts)
        print_doubts(stream, accounts);
    if (verdict->doubts & DOUBT_IN_TRANSIT)
        print_transit(stream, verdict);
    fprintf(stream, "  %s\n", outcome_of(verdict));
}

void report_print(const struct verdict *verdict)
{
    for (int i = 0; i < verdict->count; i++) {
        struct account *account = &verdict->accounts[i];
        rank_status_make_plain(&account->where);
        text_make_plain(account->near_miss, sizeof account->near_miss);
    }
    /* In one write if there is memory for that, so that no other output cuts into it. */
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    print_to(stream ? stream : stderr, verdict);
    if (stream && fclose(stream) == 0)
        fputs(text, stderr);
    free(text);
}

int report_holder_in_cycle(const struct account *accounts)
{
    int *ranks, length = cycle_find(accounts, this_job.size, &ranks), holder = -1;
    for (int i = 0; i < length && holder < 0; i++)
        holder = accounts[ranks[i]].holds_sends ? ranks[i] : -1;
    free(ranks);
    return holder;
}
