#include "diagnostics/rank_status.h"

#include "diagnostics/rank_ranges.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_LINES = 20,
    MOST_REASONS = 4, /* ranks in one call with more different reasons than this get one line */
};

struct listed_rank {
    const struct rank_status *status;
    char place[SOURCE_TEXT_SIZE];
    bool listed;
};

struct rank_listing {
    FILE *stream;
    struct listed_rank *ranks;
    int count;
    int *members; /* room for all */
};

typedef bool status_predicate(const struct listed_rank *one, const struct listed_rank *other);

void rank_status_set_place(struct rank_status *status, struct code_address address)
{
    size_t length = strlen(address.object), kept = MIN(length, sizeof status->object - 1);
    memcpy(status->object, address.object + length - kept, kept + 1);
    status->offset = address.offset;
}

const char *rank_status_place(const struct rank_status *status, char text[SOURCE_TEXT_SIZE])
{
    *text = '\0';
    if (*status->object)
        source_describe((struct code_address){status->object, status->offset}, text);
    text_sanitize(text, SOURCE_TEXT_SIZE);
    return text;
}

void text_sanitize(char *text, size_t size)
{
    text[size - 1] = '\0';
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}

void rank_status_sanitize(struct rank_status *status)
{
    status->state = status->state < RANK_STATES ? status->state : RANK_UNKNOWN;
    status->object[sizeof status->object - 1] = '\0';
    text_sanitize(status->call, sizeof status->call);
    text_sanitize(status->reason, sizeof status->reason);
}

static const struct rank_status *entry(const struct rank_listing *listing, int index)
{
    return listing->ranks[index].status;
}

/* Places are compared as text, since a compiler may give one call several addresses. */
static bool in_same_call(const struct listed_rank *one, const struct listed_rank *other)
{
    return one->status->state == other->status->state &&
           strcmp(one->status->call, other->status->call) == 0 &&
           strcmp(one->place, other->place) == 0;
}

static bool with_same_reason(const struct listed_rank *one, const struct listed_rank *other)
{
    return in_same_call(one, other) && strcmp(one->status->reason, other->status->reason) == 0;
}

static bool anywhere(const struct listed_rank *one, const struct listed_rank *other)
{
    (void)one, (void)other;
    return true;
}

static bool belongs(const struct rank_listing *listing, int leader, status_predicate *alike,
                    int index)
{
    return index < listing->count && !listing->ranks[index].listed &&
           alike(&listing->ranks[leader], &listing->ranks[index]);
}

static bool reasons_vary_widely(const struct rank_listing *listing, int leader)
{
    const char *seen[MOST_REASONS];
    int kinds = 0;
    for (int index = leader; index < listing->count; index++) {
        if (!belongs(listing, leader, in_same_call, index))
            continue;
        const char *reason = entry(listing, index)->reason;
        int kind = 0;
        while (kind < kinds && strcmp(seen[kind], reason) != 0)
            kind++;
        if (kind == MOST_REASONS)
            return true;
        seen[kind] = reason;
        kinds = MAX(kinds, kind + 1);
    }
    return false;
}

/* Prints "ranks 0-3, 5" for the leader and those like it, and returns how many they are. */
static int list_ranks(struct rank_listing *listing, int leader, status_predicate *alike)
{
    int members = 0;
    for (int index = leader; index < listing->count; index++) {
        if (belongs(listing, leader, alike, index)) {
            listing->ranks[index].listed = true;
            listing->members[members++] = entry(listing, index)->rank;
        }
    }
    fputs("  ", listing->stream);
    rank_ranges_print(listing->stream, listing->members, members);
    return members;
}

static void print_line(struct rank_listing *listing, int leader)
{
    static const char *const verbs[RANK_STATES][2] = {
        [RANK_UNKNOWN] = {"cannot be seen", "cannot be seen"},
        [RANK_NOT_STARTED] = {"has not called MPI_Init", "have not called MPI_Init"},
        [RANK_STARTING] = {"waits in MPI_Init", "wait in MPI_Init"},
        [RANK_OUTSIDE] = {"is outside MPI, after ", "are outside MPI, after "},
        [RANK_INSIDE] = {"is in ", "are in "},
        [RANK_WAITING] = {"waits in ", "wait in "},
        [RANK_POLLING] = {"polls with ", "poll with "},
        [RANK_STOPPED] = {"is stopped, in or after ", "are stopped, in or after "},
        [RANK_ENDED] = {"has ended", "have ended"},
    };
    const struct rank_status *status = entry(listing, leader);
    bool varied = reasons_vary_widely(listing, leader);
    int members = list_ranks(listing, leader, varied ? in_same_call : with_same_reason);
    const char *place = listing->ranks[leader].place;
    fprintf(listing->stream, " %s%s", verbs[status->state][members > 1], status->call);
    if (*place)
        fprintf(listing->stream, " at %s", place);
    if (varied && *status->reason)
        fprintf(listing->stream, ", such as rank %d", status->rank);
    fprintf(listing->stream, "%s%s\n", *status->reason ? " " : "", status->reason);
}

static bool at_same_address(const struct rank_status *one, const struct rank_status *other)
{
    return one->offset == other->offset && strcmp(one->object, other->object) == 0;
}

/* A look-up is slow, so each address gets only one. The search for an earlier rank with the address
 * goes backwards, as ranks in one place tend to be close together. */
static void find_place(struct rank_listing *listing, int index)
{
    struct listed_rank *rank = &listing->ranks[index];
    int earlier = index - 1;
    while (earlier >= 0 && !at_same_address(entry(listing, earlier), rank->status))
        earlier--;
    if (earlier >= 0)
        memcpy(rank->place, listing->ranks[earlier].place, sizeof rank->place);
    else
        rank_status_place(rank->status, rank->place);
}

void rank_status_print(FILE *stream, const struct rank_status *first, size_t stride, int count)
{
    struct rank_listing listing = {stream, calloc(count, sizeof *listing.ranks), count,
                                   calloc(count, sizeof *listing.members)};
    if (!listing.ranks || !listing.members)
        count = 0;
    for (int index = 0; index < count; index++) {
        listing.ranks[index].status = (const void *)((const char *)first + index * stride);
        find_place(&listing, index);
    }
    for (int index = 0, lines = 0; index < count; index++) {
        if (listing.ranks[index].listed)
            continue;
        if (lines++ < MOST_LINES)
            print_line(&listing, index);
        else
            fputs(list_ranks(&listing, index, anywhere) == 1 ? " is elsewhere\n"
                                                             : " are elsewhere\n",
                  stream);
    }
    free(listing.ranks);
    free(listing.members);
}
