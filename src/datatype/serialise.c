/* The form is 64-bit words: a record for each type that has no name, constituents first, and then
 * a reference to the whole. A record is its combiner with its rule for bounds in the upper half,
 * how many numbers and types it has, the numbers, and references to the types. A reference is the
 * index of a named type, or OBJECT_FIRST_DYNAMIC plus the position of an earlier record. */
#include "datatype/serialise.h"

#include "base/error.h"
#include "datatype/contents.h"
#include "datatype/load_store.h"

#include <assert.h>
#include <stdlib.h>

enum { WORD = sizeof(int64_t), HEADER_WORDS = 3 };

static bool is_named(const struct datatype *type)
{
    return type->contents.combiner == WEFT_COMBINER_NAMED;
}

/* Marks each type with its reference, and returns how many words the new records take. */
static int64_t number_records(struct datatype *type, int64_t *next_reference)
{
    if (is_named(type) || type->walk_mark)
        return 0;
    int64_t words = HEADER_WORDS + type->contents.number_count + type->contents.type_count;
    for (int64_t index = 0; index < type->contents.type_count; index++)
        words += number_records(type->contents.types[index], next_reference);
    type->walk_mark = (*next_reference)++;
    return words;
}

static int64_t reference_to(const struct datatype *type)
{
    return is_named(type) ? type->object.index : type->walk_mark;
}

/* Visits the types in the order in which they were numbered. */
static int64_t *write_records(const struct datatype *type, int64_t *next_reference, int64_t *word)
{
    const struct datatype_contents *contents = &type->contents;
    if (reference_to(type) < *next_reference)
        return word;
    for (int64_t index = 0; index < contents->type_count; index++)
        word = write_records(contents->types[index], next_reference, word);
    *word++ = contents->combiner | (int64_t)contents->rule << 32;
    *word++ = contents->number_count;
    *word++ = contents->type_count;
    word = mempcpy(word, contents->numbers, contents->number_count * WORD);
    for (int64_t index = 0; index < contents->type_count; index++)
        *word++ = reference_to(contents->types[index]);
    ++*next_reference;
    return word;
}

static void clear_marks(struct datatype *type)
{
    if (!type->walk_mark)
        return;
    type->walk_mark = 0;
    for (int64_t index = 0; index < type->contents.type_count; index++)
        clear_marks(type->contents.types[index]);
}

int datatype_serialise(struct datatype *type, void **bytes, int64_t *size)
{
    assert(type->walk_mark == 0);
    int64_t numbered = OBJECT_FIRST_DYNAMIC, written = OBJECT_FIRST_DYNAMIC;
    *size = (number_records(type, &numbered) + 1) * WORD;
    *bytes = malloc(*size);
    if (*bytes)
        *write_records(type, &written, *bytes) = reference_to(type);
    clear_marks(type);
    return *bytes ? 0 : fail_no_memory("a datatype's description");
}

struct datatype_reader {
    const char *next;
    int64_t words; /* that are left */
    struct datatype **records;
    int64_t record_count;
};

static int malformed(void)
{
    return fail(WEFT_ERR_TYPE, "a peer sent a damaged datatype; run the same Weft on all hosts");
}

static int64_t read_word(struct datatype_reader *reader)
{
    assert(reader->words > 0);
    reader->words--;
    reader->next += WORD;
    return load_int64(reader->next - WORD);
}

/* NULL if it refers to nothing. */
static struct datatype *read_reference(struct datatype_reader *reader)
{
    int64_t reference = read_word(reader);
    if (reference < 0 || reference >= OBJECT_FIRST_DYNAMIC + reader->record_count)
        return NULL;
    if (reference < OBJECT_FIRST_DYNAMIC)
        return object_find(OBJECT_DATATYPE, reference);
    return reader->records[reference - OBJECT_FIRST_DYNAMIC];
}

static int read_record(struct datatype_reader *reader)
{
    if (reader->words <= HEADER_WORDS)
        return malformed();
    int64_t kind = read_word(reader), numbers = read_word(reader), types = read_word(reader);
    int64_t combiner = kind & UINT32_MAX, rule = kind >> 32;
    if (rule < 0 || rule >= BOUNDS_RULES || numbers < 0 || numbers >= reader->words || types < 0 ||
        types >= reader->words - numbers)
        return malformed();
    struct datatype *unbuilt = datatype_allocate((int)combiner, numbers, types);
    if (!unbuilt)
        return fail_no_memory("a peer's datatype");
    unbuilt->contents.rule =
        (enum bounds_rule)rule; /* the peer may have been built for another ABI */
    for (int64_t index = 0; index < numbers; index++)
        unbuilt->contents.numbers[index] = read_word(reader);
    for (int64_t index = 0; index < types; index++) {
        unbuilt->contents.types[index] = read_reference(reader);
        if (!unbuilt->contents.types[index]) {
            free(unbuilt);
            return malformed();
        }
    }
    TRY(datatype_build(unbuilt, &reader->records[reader->record_count]));
    reader->record_count++;
    return 0;
}

static int read_type(struct datatype_reader *reader, struct datatype **type)
{
    while (reader->words > 1)
        TRY(read_record(reader));
    struct datatype *whole = read_reference(reader);
    if (!whole)
        return malformed();
    whole->committed = true;
    datatype_retain(whole);
    *type = whole;
    return 0;
}

int datatype_deserialise(const void *bytes, int64_t size, struct datatype **type)
{
    if (size < WORD || size % WORD)
        return malformed();
    struct datatype_reader reader = {.next = bytes, .words = size / WORD};
    reader.records = malloc((reader.words / HEADER_WORDS + 1) * sizeof *reader.records);
    if (!reader.records)
        return fail_no_memory("a peer's datatype");
    int error = read_type(&reader, type);
    while (reader.record_count > 0)
        datatype_release(reader.records[--reader.record_count]);
    free(reader.records);
    return error;
}
