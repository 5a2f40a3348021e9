#include "tools/deadlock/report.h"

#include "bootstrap/bootstrap.h"
#include "tools/deadlock/wait_for_cycle.h"

#include <stdlib.h>

enum { CYCLE_HEAD = 4, MOST_NEAR_MISSES = 3, MOST_RANGES = 5 };

static void print_cycle(FILE *stream, const struct wait_record *records, int count)
{
    int *indices, length = wait_for_cycle_find(records, count, &indices);
    if (length == 0)
        return;
    bool is_long = length > CYCLE_HEAD + 2;
    fputs("  cycle: ", stream);
    for (int i = 0; i < length; i++)
        if (!is_long || i < CYCLE_HEAD || i == length - 1)
            fprintf(stream, "%srank %d -> ", is_long && i >= CYCLE_HEAD ? "... -> " : "",
                    records[indices[i]].where.rank);
    fprintf(stream, is_long ? "rank %d (%d ranks)\n" : "rank %d\n", records[indices[0]].where.rank,
            length);
    free(indices);
}

static void print_near_misses(FILE *stream, const struct wait_record *records, int count)
{
    int misses = 0;
    for (int i = 0; i < count; i++)
        if (*records[i].near_miss && misses++ < MOST_NEAR_MISSES)
            fprintf(stream, "  near miss: %s\n", records[i].near_miss);
    if (misses > MOST_NEAR_MISSES)
        fprintf(stream, "  and near misses on %d more rank%s\n", misses - MOST_NEAR_MISSES,
                misses - MOST_NEAR_MISSES == 1 ? "" : "s");
}

static bool is_uncertain(const struct wait_record *records, int rank, uint32_t uncertainty)
{
    return rank < this_job.size && records[rank].uncertainties & uncertainty;
}

static int count_uncertain(const struct wait_record *records, uint32_t uncertainty)
{
    int count = 0;
    for (int rank = 0; rank < this_job.size; rank++)
        count += is_uncertain(records, rank, uncertainty);
    return count;
}

/* Prints "0-3, 5". */
static void print_uncertain_ranks(FILE *stream, const struct wait_record *records,
                                  uint32_t uncertainty)
{
    int ranges = 0;
    for (int rank = 0; rank < this_job.size; rank++) {
        if (!is_uncertain(records, rank, uncertainty))
            continue;
        int from = rank;
        while (is_uncertain(records, rank + 1, uncertainty))
            rank++;
        if (++ranges <= MOST_RANGES)
            fprintf(stream, rank > from ? "%s%d-%d" : "%s%d", ranges > 1 ? ", " : "", from, rank);
    }
    if (ranges > MOST_RANGES)
        fprintf(stream, ", ... (%d in all)", count_uncertain(records, uncertainty));
}

static void print_uncertainties(FILE *stream, const struct deadlock_report *report)
{
    static const struct {
        enum deadlock_uncertainty uncertainty;
        const char *singular, *plural;
    } reasons[] = {
        {UNCERTAIN_POLLING, "polls, and may give up", "poll, and may give up"},
        {UNCERTAIN_THREADS, "has other threads, which may call MPI",
         "have other threads, which may call MPI"},
        {UNCERTAIN_GENERALIZED, "may complete its generalized request",
         "may complete their generalized requests"},
        {UNCERTAIN_OTHER_JOB, "deals with another job, which may yet call on it",
         "deal with another job, which may yet call on them"},
        {UNCERTAIN_FAILURES, "would go on after the loss of a peer",
         "would go on after the loss of a peer"},
        {UNCERTAIN_PRESUMED_EXIT, "takes a rank that cannot be reached to have ended",
         "take a rank that cannot be reached to have ended"},
        {UNCERTAIN_LAUNCHER, "may yet be let go by the launcher",
         "may yet be let go by the launcher"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        int count = count_uncertain(report->records, reasons[i].uncertainty);
        if (count == 0)
            continue;
        fprintf(stream, "  not certain: %s ", count == 1 ? "rank" : "ranks");
        print_uncertain_ranks(stream, report->records, reasons[i].uncertainty);
        fprintf(stream, " %s", count == 1 ? reasons[i].singular : reasons[i].plural);
        if (report->uncertainties == UNCERTAIN_THREADS) /* with any other reason it need not be */
            fputs("; if those threads never call MPI, this is a real deadlock", stream);
        fputc('\n', stream);
    }
}

static void print_transit(FILE *stream, const struct deadlock_report *report)
{
    int sender, receiver;
    uint32_t frames = report->balance.frames;
    const char *noun = frames == 1 ? "frame" : "frames", *verb = frames == 1 ? "has" : "have";
    fputs("  not certain: ", stream);
    if (frame_balance_find_pair(report->balance, &sender, &receiver)) {
        fprintf(stream, "%u %s from rank %d to rank %d %s not arrived", frames, noun, sender,
                receiver, verb);
    } else if (frames != 0) {
        fprintf(stream, "%u %s between several pairs of ranks %s not arrived", frames, noun, verb);
    } else {
        const struct wait_record *record = report->records;
        while (record < report->records + report->count - 1 &&
               !(record->uncertainties & UNCERTAIN_IN_TRANSIT))
            record++;
        fprintf(stream, "data to or from rank %d does not move", record->where.rank);
    }
    fputs("; check the network, and any proxy or firewall on the way\n", stream);
}

static const char *summary_of(const struct deadlock_report *report)
{
    bool some_have_ended = false;
    for (int i = 0; i < report->count; i++)
        some_have_ended |= report->records[i].where.state == RANK_ENDED;
    if (report->uncertainties & UNCERTAIN_IN_TRANSIT)
        return "every rank waits, and what was sent does not arrive";
    if (!report->is_of_all)
        return "some ranks wait only for each other, and none has a message on its way";
    return some_have_ended ? "every rank waits or has ended, and no message is on its way"
                           : "every rank waits, and no message is on its way";
}

static const char *outcome_of(const struct deadlock_report *report)
{
    if (report->ends_job)
        return "The job ends; WEFT_DEADLOCK=report would leave it running for a debugger.";
    if (!report->is_of_all)
        return "The job goes on while other ranks can; WEFT_DEADLOCK=off would silence this "
               "report.";
    return "The job is left running; WEFT_DEADLOCK=off would silence this report.";
}

static void print_to(FILE *stream, const struct deadlock_report *report)
{
    const struct wait_record *records = report->records;
    fprintf(stream, "weft: %sdeadlock: %s\n", report->uncertainties ? "suspected " : "",
            summary_of(report));
    rank_status_print(stream, &records->where, sizeof *records, report->count);
    print_cycle(stream, records, report->count);
    print_near_misses(stream, records, report->count);
    if (report->uncertainties)
        print_uncertainties(stream, report);
    if (report->uncertainties & UNCERTAIN_IN_TRANSIT)
        print_transit(stream, report);
    fprintf(stream, "  %s\n", outcome_of(report));
}

void deadlock_report_print(const struct deadlock_report *report)
{
    for (int i = 0; i < report->count; i++) {
        struct wait_record *record = &report->records[i];
        rank_status_sanitize(&record->where);
        text_sanitize(record->near_miss, sizeof record->near_miss);
    }
    /* In one write if there is memory for that, so that no other output cuts into it. */
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    print_to(stream ? stream : stderr, report);
    if (stream && fclose(stream) == 0)
        fputs(text, stderr);
    free(text);
}

int deadlock_holder_in_cycle(const struct wait_record *records)
{
    int *ranks, length = wait_for_cycle_find(records, this_job.size, &ranks), holder = -1;
    for (int i = 0; i < length && holder < 0; i++)
        holder = records[ranks[i]].holds_sends ? ranks[i] : -1;
    free(ranks);
    return holder;
}
