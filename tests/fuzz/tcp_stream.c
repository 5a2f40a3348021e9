/* The bytes on a proved TCP connection, cut up as the first byte says. The transport must hand over
 * the same frames as a plain reading of the whole. */
#include "fuzz/support/tcp.h"

enum { MOST_FRAMES = FUZZ_INPUT_LIMIT / sizeof(struct tcp_prefix), MOST_CUTS = 16 };

static struct draft handed_over;
static void *destination;

static void write_down(struct draft *log, uint8_t kind, const void *header, size_t header_size,
                       const void *data, size_t size)
{
    uint32_t sizes[] = {kind, header_size, size};
    draft_add(log, sizes, sizeof sizes);
    draft_add(log, header, header_size);
    draft_add(log, data, size);
}

static void deliver(struct weft_peer *from, uint8_t kind, const void *header, size_t header_size,
                    const void *data, size_t size)
{
    CHECK(from == &peer && (uintptr_t)header % 8 == 0);
    write_down(&handed_over, kind, header, header_size, data, size);
}

/* `placed` is not told the header's size, so only a frame whose kind is that size gets a place. */
static void *place(struct weft_peer *from, uint8_t kind, const void *header, size_t header_size,
                   size_t size)
{
    (void)from, (void)header;
    CHECK(!destination && size <= TCP_PIECE_LIMIT);
    return destination = kind == header_size ? check_allocate(size) : NULL;
}

static void placed(struct weft_peer *from, uint8_t kind, const void *header, size_t size)
{
    deliver(from, kind, header, kind, destination, size);
    free(destination);
    destination = NULL;
}

static void seed_with_cuts(uint8_t cuts)
{
    static const struct tcp_prefix frames[] = {
        {TCP_COPIED, 1, 20, 8, 0}, {TCP_PIECE, 16, 16, 300, 3}, {TCP_NUDGE, 0, 0, 0, 0},
        {TCP_PIECE, 2, 48, 90, 1}, {TCP_COPIED, 1, 0, 0, 5},    {TCP_PIECE, 16, 16, 300, 3},
        {TCP_ALARM, 0, 0, 0, 0},   {TCP_COPIED, 1, 20, 8, 2},   {TCP_GOODBYE, 0, 0, 0, 0}};
    static struct draft draft;
    draft_add(&draft, &cuts, 1);
    for (const struct tcp_prefix *frame = frames; frame < frames + COUNT_OF(frames); frame++) {
        draft_add(&draft, frame, sizeof *frame);
        for (size_t left = frame->header_size + frame->size; left > 0; left--)
            draft_add(&draft, &(uint8_t){random_next()}, 1);
    }
    draft_finish(&draft);
}

void fuzz_start(void)
{
    static struct weft_host host = {.deliver = deliver, .place = place, .placed = placed};
    open_transport(&host);
    seed_with_cuts(0);
    seed_with_cuts(MOST_CUTS - 1);
}

static bool is_new(uint64_t number, uint64_t *numbers, size_t *count)
{
    for (size_t i = 0; i < *count; i++)
        if (numbers[i] == number)
            return false;
    numbers[(*count)++] = number;
    return true;
}

/* Says whether the stream ends with a goodbye. */
static bool read_plainly(const uint8_t *bytes, size_t size, struct draft *log)
{
    uint64_t numbers[MOST_FRAMES];
    size_t count = 0;
    for (struct tcp_prefix prefix; size >= sizeof prefix;) {
        memcpy(&prefix, bytes, sizeof prefix);
        size_t lead = tcp_lead_size(&prefix);
        if (!tcp_prefix_is_valid(&prefix) || size < lead + prefix.size)
            break;
        if (prefix.type == TCP_GOODBYE)
            return true;
        if (prefix.type <= TCP_PIECE && is_new(prefix.number, numbers, &count))
            write_down(log, prefix.kind, bytes + sizeof prefix, prefix.header_size, bytes + lead,
                       prefix.size);
        bytes += lead + prefix.size;
        size -= lead + prefix.size;
    }
    return false;
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    static struct draft call, expected;
    if (size-- == 0)
        return false;
    size_t slice = size / (*bytes++ % MOST_CUTS + 1) + 1;
    call.size = expected.size = handed_over.size = 0;
    bool ended = read_plainly(bytes, size, &expected);

    secret_is_out = true;
    add_call(&call);
    int connection = call_transport();
    say(connection, call.bytes, call.size);
    for (size_t at = 0; at < size; at += slice)
        say(connection, bytes + at, MIN(slice, size - at));
    for (int64_t end = clock_now() + 10L * SECOND;
         handed_over.size < expected.size && clock_now() < end;)
        tcp_transport.poll(true);
    hang_up(connection);
    free(destination);
    destination = NULL;
    CHECK_EQUAL(handed_over.size, expected.size);
    CHECK(memcmp(handed_over.bytes, expected.bytes, expected.size) == 0);
    return ended;
}
