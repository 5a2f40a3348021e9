/* Prints the status of jobs for `weft top`, as a table or as JSON. */
#include "commands/weft/top.h"

#include <inttypes.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

enum { CELL_SIZE = 24, LINE_SIZE = 1024 };

static const char *const state_names[RANK_STATES] = {
    [RANK_UNKNOWN] = "unknown", [RANK_NOT_STARTED] = "unstarted", [RANK_STARTING] = "starting",
    [RANK_OUTSIDE] = "outside", [RANK_INSIDE] = "in MPI",         [RANK_WAITING] = "waiting",
    [RANK_POLLING] = "polling", [RANK_STOPPED] = "stopped",       [RANK_ENDED] = "ended",
};

static double share_in_mpi(const struct rank_snapshot *snapshot)
{
    return snapshot->samples ? (double)snapshot->samples_inside / snapshot->samples : 0;
}

static double per_second(const struct rank_snapshot *snapshot, uint64_t count)
{
    return snapshot->span > 0 ? (double)count * SECOND / (double)snapshot->span : 0;
}

/* Neighbours are most often at one place, and finding it takes a search. */
static const char *place_of(const struct rank_status *where)
{
    static struct rank_status latest;
    static char place[SOURCE_TEXT_SIZE];
    if (where->offset != latest.offset || strcmp(where->object, latest.object) != 0)
        rank_status_place(where, place);
    latest = *where;
    return place;
}

static const char *short_number(double number, char text[CELL_SIZE])
{
    const char *prefix = " kMGTPE";
    for (; number >= 999.5 && prefix[1]; prefix++)
        number /= 1000;
    snprintf(text, CELL_SIZE, *prefix != ' ' && number < 9.95 ? "%.1f%.*s" : "%.0f%.*s", number,
             *prefix != ' ', prefix);
    return text;
}

static void print_cut(const char *line, int columns)
{
    int length = (int)strlen(line);
    while (length > 0 && (length > columns || line[length - 1] == ' '))
        length--;
    printf("%.*s\n", length, line);
}

static void print_row(const struct rank_snapshot *rank, int columns)
{
    const struct rank_status *where = &rank->where;
    const char *place = place_of(where);
    char cells[6][CELL_SIZE] = {""}, pid[CELL_SIZE] = "", line[LINE_SIZE];
    if (rank->pid > 0)
        snprintf(pid, sizeof pid, "%d", rank->pid);
    if (rank->waited > 0)
        snprintf(cells[0], CELL_SIZE, "%.1fs", (double)rank->waited / SECOND);
    snprintf(line, sizeof line,
             "%5d %-10.10s %7s %-9s %7s %4.0f%% %6s %6s %6s %6s %6s %5" PRId64 " %5" PRId64
             " %5" PRId64 "  %s%s%s%s %s",
             where->rank, rank->host, pid, state_names[where->state], cells[0],
             100 * share_in_mpi(rank), short_number((double)rank->sent.bytes, cells[1]),
             short_number((double)rank->received.bytes, cells[2]),
             short_number(per_second(rank, rank->sent_in_span.bytes), cells[3]),
             short_number(per_second(rank, rank->received_in_span.bytes), cells[4]),
             short_number(per_second(rank, rank->sent_in_span.messages), cells[5]), rank->pending,
             rank->unexpected, rank->backlog, where->state == RANK_OUTSIDE ? "after " : "",
             where->call, *place ? " at " : "", place, where->reason);
    print_cut(line, columns);
}

static void print_table(const struct job_view *view, int rows, int columns)
{
    printf("%s %d: %d rank%s", view->has_launcher ? "mpiexec" : "The job of process", view->pid,
           view->size, view->size == 1 ? "" : "s");
    printf(view->count < view->size ? ", %d of them on this host\n" : "\n", view->count);
    print_cut(" RANK HOST           PID STATE         FOR   MPI   SENT   RCVD  OUT/s   IN/s  MSG/s "
              " PEND UNEXP"
              " BKLOG  CALL",
              columns);
    for (int i = 0; i < MIN(view->count, rows); i++)
        print_row(&view->snapshots[i], columns);
    if (view->count > rows)
        printf("and %d more; `weft top --once` lists them all\n", view->count - rows);
}

void job_views_print_table(const struct job_views *views, int rows, int columns)
{
    for (int i = 0; i < views->count; i++) {
        if (i > 0)
            putchar('\n');
        print_table(&views->items[i], rows, columns);
    }
}

/* The text has no control characters. A byte that is not part of a UTF-8 character becomes "?". */
static void print_text(const char *name, const char *text)
{
    printf(", \"%s\": \"", name);
    for (int length; *text; text += MAX(length, 1)) {
        wchar_t character;
        length = (int)mbrtowc(&character, text, strlen(text), &(mbstate_t){0});
        if (length < 0 || character > 0x10ffff)
            putchar('?');
        else
            printf("%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", length, text);
    }
    putchar('"');
}

static void print_traffic(const char *name, const struct rank_snapshot *rank,
                          struct message_totals total, struct message_totals in_span)
{
    printf(", \"%s\": {\"messages\": %" PRIu64 ", \"bytes\": %" PRIu64
           ", \"messages_per_second\": %.0f, \"bytes_per_second\": %.0f}",
           name, total.messages, total.bytes, per_second(rank, in_span.messages),
           per_second(rank, in_span.bytes));
}

static void print_rank(const struct rank_snapshot *rank)
{
    printf("{\"rank\": %d, \"pid\": %d", rank->where.rank, rank->pid);
    print_text("host", rank->host);
    print_text("state", state_names[rank->where.state]);
    print_text("call", rank->where.call);
    print_text("source", place_of(&rank->where));
    print_text("waits", rank->where.reason);
    printf(", \"seconds\": %.3f, \"share_in_mpi\": %.3f", (double)rank->waited / SECOND,
           share_in_mpi(rank));
    print_traffic("sent", rank, rank->sent, rank->sent_in_span);
    print_traffic("received", rank, rank->received, rank->received_in_span);
    printf(", \"queues\": {\"pending\": %" PRId64 ", \"unexpected\": %" PRId64
           ", \"backlog\": %" PRId64 "}}",
           rank->pending, rank->unexpected, rank->backlog);
}

void job_views_print_json(const struct job_views *views)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    fputs("{\"jobs\": [", stdout);
    for (const struct job_view *view = views->items; view < views->items + views->count; view++) {
        printf("%s{\"pid\": %d, \"size\": %d, \"ranks\": [", view > views->items ? ", " : "",
               view->pid, view->size);
        for (int i = 0; i < view->count; i++) {
            fputs(i > 0 ? ", " : "", stdout);
            print_rank(&view->snapshots[i]);
        }
        fputs("]}", stdout);
    }
    puts("]}");
}
