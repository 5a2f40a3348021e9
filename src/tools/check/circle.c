#include "tools/check/circle.h"

#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "p2p/context.h"

#include <stdlib.h>

static uint8_t change_kind;

enum {
    HISTORY_LIMIT = 256,   /* a member that is more changes behind the next goes uncompared */
    CHANGES_PER_POLL = 16, /* as a collective on a board need not poll at all */
};

/* A note that holds from one collective on. */
struct change {
    uint32_t number;
    int process;
    struct note note;
};

/* Oldest first. */
struct changes {
    struct change *items;
    size_t first, end, capacity;
};

/* It outlives its communicator, for late notes, until the context's slot has another tenant. */
static struct circle {
    uint32_t generation;
    uint32_t reached; /* the number of this member's next collective */
    struct changes own, early;
} * circles; /* by slot */
static uint32_t circle_count;

struct change_header {
    uint32_t sequence, number;
    struct context_id context;
    struct sent_note note;
};

static bool precedes(uint32_t number, uint32_t other)
{
    return (int32_t)(number - other) < 0;
}

static bool append(struct changes *changes, struct change change)
{
    size_t count = changes->end - changes->first;
    if (changes->end == changes->capacity && 2 * count < changes->capacity) {
        memmove(changes->items, changes->items + changes->first, count * sizeof change);
        changes->first = 0;
        changes->end = count;
    } else if (changes->end == changes->capacity) {
        size_t capacity = 2 * changes->capacity + 2;
        struct change *items = reallocarray(changes->items, capacity, sizeof change);
        if (!items)
            return false;
        changes->items = items;
        changes->capacity = capacity;
    }
    changes->items[changes->end++] = change;
    return true;
}

static NOINLINE struct circle *open_circle(struct context_id id)
{
    if (!context_find(id))
        return NULL;
    if (id.slot >= circle_count) {
        uint32_t count = 2 * id.slot + 1;
        struct circle *larger = reallocarray(circles, count, sizeof *larger);
        if (!larger)
            return NULL;
        memset(larger + circle_count, 0, (count - circle_count) * sizeof *larger);
        circles = larger;
        circle_count = count;
    }
    struct circle *circle = &circles[id.slot];
    circle->generation = id.generation;
    circle->reached = 0;
    circle->own.first = circle->own.end = circle->early.first = circle->early.end = 0;
    return circle;
}

/* NULL if the communicator is long gone, or memory has run out. */
static struct circle *circle_of(struct context_id id)
{
    if (LIKELY(id.slot < circle_count && circles[id.slot].generation == id.generation))
        return &circles[id.slot];
    return open_circle(id);
}

static void compare_with_history(const struct circle *circle, const struct change *theirs)
{
    size_t position = circle->own.end;
    while (position > circle->own.first &&
           precedes(theirs->number, circle->own.items[position - 1].number))
        position--;
    if (position > circle->own.first)
        notes_compare(theirs->process, &theirs->note, &circle->own.items[position - 1].note);
}

static int handle_change(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct change_header *sent = header;
    if (peer->process >= this_job.size)
        return am_malformed(peer, "a note from another job");
    struct change change = {sent->number, peer->process, note_read(peer->process, &sent->note)};
    struct circle *circle = circle_of(sent->context);
    if (circle && precedes(change.number, circle->reached))
        compare_with_history(circle, &change);
    else if (circle)
        append(&circle->early, change);
    return 0;
}

/* If the next member cannot be told, the collective is about to say why. */
static void tell_next(const struct comm *comm, uint32_t number, const struct note *note)
{
    int next = (comm->rank + 1) % comm->size, process = group_process(comm->group, next);
    struct change_header header = {.number = number, .context = comm_context_of(comm, next)};
    struct weft_peer *peer;
    if (note_may_go_to(process) && peer_get(process, &peer) == 0 &&
        note_prepare(peer, note, &header.note) == 0)
        am_send(peer, change_kind, &header, NULL, WEFT_MORE);
}

/* Without memory for the change, an older note must not be taken for it. */
static void remember(struct changes *own, struct change change)
{
    own->first += own->end - own->first == HISTORY_LIMIT;
    if (!append(own, change))
        own->first = own->end;
}

void circle_take_note(const struct comm *comm, uint32_t number, struct note note)
{
    static unsigned changes;
    struct circle *circle = comm->size > 1 ? circle_of(comm->context->id) : NULL;
    if (!circle)
        return;
    struct changes *own = &circle->own, *early = &circle->early;
    const struct note *last = own->end > own->first ? &own->items[own->end - 1].note : NULL;
    bool is_new = !last || last->sender_info != note.sender_info || last->bytes != note.bytes;
    if (is_new) {
        remember(own, (struct change){number, this_job.rank, note});
        tell_next(comm, number, &note);
    }
    circle->reached = number + 1;
    while (early->first < early->end && !precedes(number, early->items[early->first].number))
        compare_with_history(circle, &early->items[early->first++]);
    if (is_new && ++changes % CHANGES_PER_POLL == 0)
        progress_poll(false);
}

void circles_init(void)
{
    change_kind =
        am_register((struct am_handler){.header_size = sizeof(struct change_header),
                                        .ordered = true,
                                        .may_be_lost = true,
                                        .handle = parameters.check ? handle_change : NULL});
}
