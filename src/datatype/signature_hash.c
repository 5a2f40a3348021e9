#include "datatype/signature_hash.h"

#include "datatype/signature.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const uint64_t PRIME = (1ull << 61) - 1, BASE = 0x0f3a9c5d71e2b487;

/* Of a sequence of n basic elements. `scale` is BASE to the power of n. */
struct polynomial_hash {
    uint64_t value, scale;
};

static const struct polynomial_hash EMPTY = {0, 1};

static uint64_t multiply(uint64_t one, uint64_t other)
{
    return (uint64_t)((unsigned __int128)one * other % PRIME);
}

static struct polynomial_hash join(struct polynomial_hash left, struct polynomial_hash right)
{
    return (struct polynomial_hash){(multiply(left.value, right.scale) + right.value) % PRIME,
                                    multiply(left.scale, right.scale)};
}

static struct polynomial_hash repeat(struct polynomial_hash hash, int64_t times)
{
    struct polynomial_hash result = EMPTY;
    for (; times > 0; times /= 2, hash = join(hash, hash))
        if (times % 2)
            result = join(result, hash);
    return result;
}

static struct polynomial_hash hash_of_units(const struct signature_unit *unit, int64_t bytes)
{
    struct polynomial_hash one = {unit->signature_hash,
                                  repeat((struct polynomial_hash){0, BASE}, unit->elements).scale};
    return repeat(one, bytes / unit->size);
}

static uint64_t hash_of_parts(const struct datatype *type)
{
    struct polynomial_hash hash = EMPTY;
    int64_t parts = type->family == FAMILY_PAIR ? 2 : type->contents.type_count;
    for (int64_t index = 0; index < parts; index++) {
        struct datatype *part = type->contents.types[index];
        int64_t bytes = datatype_copies_of(type, index) * part->size;
        if (bytes == 0)
            continue;
        struct signature_unit unit = signature_unit_of(part);
        if (unit.signature_hash == SIGNATURE_HASH_WILDCARD)
            return SIGNATURE_HASH_WILDCARD;
        hash = join(hash, hash_of_units(&unit, bytes));
    }
    return hash.value;
}

uint64_t signature_hash_compute(struct datatype *type)
{
    if (type == datatype_predefined(WEFT_BYTE) || type == datatype_predefined(WEFT_PACKED))
        type->signature_hash = SIGNATURE_HASH_WILDCARD;
    else if (type->basic == type && type->family != FAMILY_PAIR)
        type->signature_hash = 1 + type->family * NUMBER_FORMATS + type->format;
    else
        type->signature_hash = hash_of_parts(type);
    return type->signature_hash;
}

/* Takes as many whole units as `*bytes` has, up to `most` bytes. */
static struct polynomial_hash take_units(struct datatype *type, int64_t most, int64_t *bytes)
{
    struct signature_unit unit = signature_unit_of(type);
    int64_t taken = MIN(most, *bytes / unit.size * unit.size);
    *bytes -= taken;
    return hash_of_units(&unit, taken);
}

/* Of the first `bytes` in a buffer of the type. False if they end inside a basic element. */
static bool hash_prefix(struct datatype *type, int64_t bytes, struct polynomial_hash *hash)
{
    *hash = take_units(type, bytes, &bytes);
    type = signature_unit_type(type);
    for (int64_t index = 0; bytes > 0; index++) {
        if (type->elements == 1)
            return false;
        struct datatype *part = type->contents.types[index];
        int64_t room = datatype_copies_of(type, index) * part->size;
        bool ends_here = bytes < room;
        if (room > 0)
            *hash = join(*hash, take_units(part, room, &bytes));
        if (ends_here) {
            type = signature_unit_type(part);
            index = -1;
        }
    }
    return true;
}

bool signature_units_match(const struct signature_unit *one, const struct signature_unit *other,
                           int64_t bytes)
{
    if (bytes == 0 || one->signature_hash == other->signature_hash ||
        one->signature_hash == SIGNATURE_HASH_WILDCARD ||
        other->signature_hash == SIGNATURE_HASH_WILDCARD)
        return true;
    return one->size > 0 && other->size > 0 &&
           hash_of_units(one, bytes).value == hash_of_units(other, bytes).value;
}

bool signature_matches_slow_path(const struct signature_unit *sent, struct datatype *type,
                                 int64_t bytes)
{
    if (bytes == 0 || sent->signature_hash == SIGNATURE_HASH_WILDCARD ||
        signature_unit_hash(type) == SIGNATURE_HASH_WILDCARD)
        return true;
    struct polynomial_hash expected;
    return sent->size > 0 && type->size > 0 && hash_prefix(type, bytes, &expected) &&
           expected.value == hash_of_units(sent, bytes).value;
}

/* Consecutive elements of one basic type form a group, which is written when it has ended. */
struct signature_text {
    char *text;
    size_t length;
    const struct datatype *basic;
    int64_t count;
};

static const char ELLIPSIS[] = ", ...}";

static bool write_group(struct signature_text *description)
{
    char group[SIGNATURE_TEXT_SIZE], count[32] = "";
    if (description->count > 1)
        snprintf(count, sizeof count, "%" PRId64 " x ", description->count);
    size_t length = snprintf(group, sizeof group, "%s%s%.60s", description->length ? ", " : "{",
                             count, datatype_label(description->basic));
    if (description->length + length + sizeof ELLIPSIS > SIGNATURE_TEXT_SIZE)
        return false;
    memcpy(description->text + description->length, group, length);
    description->length += length;
    return true;
}

static bool add_to_group(void *context, struct datatype *basic, int64_t count)
{
    struct signature_text *description = context;
    if (description->basic && description->basic != basic) {
        if (!write_group(description))
            return false;
        description->count = 0;
    }
    description->basic = basic;
    description->count += count;
    return true;
}

const char *signature_unit_describe(struct datatype *type, char text[SIGNATURE_TEXT_SIZE])
{
    if (type->basic || type->size == 0) {
        snprintf(text, SIGNATURE_TEXT_SIZE, "%s", datatype_label(signature_unit_type(type)));
        return text;
    }
    struct signature_text description = {.text = text};
    bool whole = signature_walk(type, 1, add_to_group, &description) && write_group(&description);
    snprintf(text + description.length, sizeof ELLIPSIS, "%s", whole ? "}" : ELLIPSIS);
    return text;
}
