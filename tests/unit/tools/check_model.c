/* What `--check` concludes about random datatypes, against their type maps as plain lists: whether
 * two signatures agree, whether buffers share a byte, and whether a byte has changed. */
#include "datatype/signature_hash.h"
#include "tools/check/checksum.h"
#include "tools/check/receive_range.h"
#include "typemap.h"

enum { ROUNDS = 1500, MOST_COPIES = 3, SLOTS = 8, REACH = 1 << 14 };

static int64_t agreements, disagreements, overlaps, interleavings, self_overlaps;

/* The basic types of so many copies, as a list that ends in NULL. */
static const struct datatype **signature_of(const struct model *model, int copies)
{
    const struct datatype **list = check_allocate((model->count * copies + 1) * sizeof(void *));
    for (int at = 0, length = 0; at < model->count * copies; at++)
        if (entry_size(model->entries[at % model->count]))
            list[length++] = datatype_predefined(model->entries[at % model->count].type);
    return list;
}

static void compare(struct datatype *sent_type, const struct datatype **sent, int64_t bytes,
                    const struct model *receiver)
{
    const struct datatype **taken = signature_of(receiver, (int)(bytes / receiver->size) + 1);
    bool expected = true;
    for (int at = 0; sent[at] && expected; at++) {
        CHECK(taken[at]);
        expected = sent[at]->family == taken[at]->family && sent[at]->format == taken[at]->format;
    }
    struct signature_unit unit = signature_unit_of(sent_type);
    CHECK_EQUAL(signature_matches(&unit, receiver->type, bytes), expected);
    *(expected ? &agreements : &disagreements) += 1;
    free(taken);
}

/* Sends a flat copy of a prefix of the receiver's signature, sometimes with one type replaced. */
static void send_prefix(const struct model *receiver)
{
    const struct datatype **list = signature_of(receiver, MOST_COPIES);
    int64_t length = random_between(1, MOST_COPIES * receiver->type->elements);
    list[length] = NULL;
    if (random_below(2))
        list[random_below(length)] = datatype_predefined(WEFT_FLOAT);
    int64_t *ones = check_allocate(length * sizeof *ones);
    for (int64_t at = 0; at < length; at++)
        ones[at] = 1;
    struct datatype *flat;
    CHECK_EQUAL(weft_type_create_struct(length, ones, ones, (struct datatype **)list, &flat, true),
                0);
    compare(flat, list, flat->size, receiver);
    weft_type_free(&flat);
    free(ones);
    free(list);
}

static void check_signatures(const struct model *one, const struct model *other)
{
    int copies = (int)random_between(1, MOST_COPIES);
    const struct datatype **sent = signature_of(one, copies);
    compare(one->type, sent, copies * one->size, other);
    free(sent);
    send_prefix(other);

    char text[SIGNATURE_TEXT_SIZE];
    CHECK_CONTAINS(signature_unit_describe(one->type, text), "MPI_");
}

static char memory[2 * REACH];

/* Marks the bytes of a buffer. False if it leaves the memory, or has a byte twice. */
static bool paint(const struct model *model, int64_t start, bool covered[sizeof memory])
{
    memset(covered, 0, sizeof memory);
    for (int at = 0; at < model->count; at++) {
        for (int64_t byte = 0; byte < entry_size(model->entries[at]); byte++) {
            uint64_t location = start + model->entries[at].displacement + byte;
            if (location >= sizeof memory || covered[location])
                return false;
            covered[location] = true;
        }
    }
    return true;
}

static void check_checksum(struct span span, const bool *covered)
{
    uint64_t before = checksum_of(&span);
    int64_t location = datatype_start(span.type, (void *)span.address) - memory +
                       random_below(span.type->true_extent);
    memory[location] = (char)(memory[location] ^ 1 << random_below(8));
    CHECK_EQUAL(checksum_of(&span) != before, covered[location]);
}

static struct slot {
    struct receive_range range;
    struct datatype *type;
    bool covered[sizeof memory];
} slots[SLOTS];

static void vacate(struct slot *slot)
{
    receive_range_remove(&slot->range);
    if (slot->type)
        datatype_release(slot->type);
    slot->type = NULL;
}

static bool share_a_byte(const struct slot *one, const struct slot *other)
{
    const struct address_interval *bounds = &one->range.bounds;
    for (uintptr_t address = bounds->low; address < bounds->high; address++)
        if (one->covered[address - (uintptr_t)memory] &&
            other->covered[address - (uintptr_t)memory])
            return true;
    return false;
}

static void check_buffer(const struct model *model)
{
    static struct check_site site = {.location.call = "a deliberate overlap"};
    struct slot *slot = &slots[random_below(SLOTS)];
    vacate(slot);
    int64_t start = REACH + random_below(400);
    if (!paint(model, start, slot->covered))
        return;
    struct span span = span_of(memory + start, 1, slot->type = model->type);
    datatype_retain(slot->type);
    check_checksum(span, slot->covered);

    receive_range_add(&slot->range, &span, &site);
    bool collides = false;
    for (struct slot *other = slots; other < slots + SLOTS; other++) {
        if (other == slot || other->range.store == RANGE_NOT_STORED)
            continue;
        bool shares = share_a_byte(slot, other);
        collides |= shares;
        interleavings += !shares && slot->range.bounds.low < other->range.bounds.high &&
                         other->range.bounds.low < slot->range.bounds.high;
    }
    CHECK_EQUAL(slot->range.store == RANGE_NOT_STORED, collides);
    overlaps += collides;
}

static void check_self_overlap(const struct model *model)
{
    int copies = (int)random_between(1, MOST_COPIES);
    bool expected = false;
    for (int one = 0; one < copies * model->count && !expected; one++) {
        for (int other = 0; other < one; other++) {
            struct entry a = model->entries[one % model->count];
            struct entry b = model->entries[other % model->count];
            int64_t distance = a.displacement - b.displacement +
                               (one / model->count - other / model->count) * model->type->extent;
            expected |= entry_size(a) && entry_size(b) && distance < entry_size(b) &&
                        -distance < entry_size(a);
        }
    }
    CHECK_EQUAL(span_overlaps_itself(&(struct span){0, copies, model->type, 0}), expected);
    self_overlaps += expected;
}

int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct model one = random_model((int)random_below(4));
        struct model other = random_model((int)random_below(4));
        if (one.size > 0 && other.size > 0) {
            check_signatures(&one, &other);
            check_buffer(&one);
            if (one.count <= 100)
                check_self_overlap(&one);
        }
        model_free(&one);
        model_free(&other);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        vacate(&slots[slot]);
    CHECK(self_overlaps > 20);
    CHECK(agreements > 20 && disagreements > 20 && overlaps > 20 && interleavings > 20);
    return 0;
}
