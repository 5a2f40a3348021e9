#include "tools/check/finding.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char *const kind_names[FINDING_KINDS] = {
    [FINDING_TYPES] = "types",       [FINDING_BUFFERING] = "buffering",
    [FINDING_CHANGED] = "changed",   [FINDING_OVERLAP] = "overlap",
    [FINDING_FREED] = "freed",       [FINDING_EPOCHS] = "epochs",
    [FINDING_REQUESTS] = "requests", [FINDING_HANDLES] = "handles",
    [FINDING_MESSAGES] = "messages",
};

unsigned skipped_findings;
static void *said; /* a tree of keys, which stand in place of its pointers */
static bool printed;

static int skip_kind(const char *word, size_t length)
{
    for (unsigned kind = 0; kind < FINDING_KINDS; kind++) {
        if (strlen(kind_names[kind]) == length && !strncasecmp(kind_names[kind], word, length)) {
            skipped_findings |= 1u << kind;
            return 0;
        }
    }
    return fail(WEFT_ERR_ARG,
                "WEFT_CHECK_SKIP cannot hold '%.*s'; give some of types, buffering, changed, "
                "overlap, freed, epochs, requests, handles and messages, with commas between",
                (int)length, word);
}

int findings_start(void)
{
    static const char gaps[] = ", \t";
    const char *word = parameters.check_skip;
    for (word += strspn(word, gaps); *word; word += strspn(word, gaps)) {
        size_t length = strcspn(word, gaps);
        TRY(skip_kind(word, length));
        word += length;
    }
    return 0;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3u;
    return hash;
}

static uint64_t key_of_place(enum finding_kind kind, const struct place *place)
{
    if (!place)
        return 0;
    return hash_text(hash_text(place->offset * FINDING_KINDS + kind, place->call), place->object);
}

static int compare_keys(const void *one, const void *other)
{
    return ((uintptr_t)one > (uintptr_t)other) - ((uintptr_t)one < (uintptr_t)other);
}

const char *place_describe(const struct place *place, char text[PLACE_TEXT_SIZE])
{
    char source[SOURCE_TEXT_SIZE];
    source_describe((struct code_address){place->object, place->offset}, source);
    snprintf(text, PLACE_TEXT_SIZE, "%s at %s", place->call, source);
    return text;
}

/* Keys are sums, as two ranks may see the same pair of places from either side. */
bool finding_begin(struct finding *finding, enum finding_kind kind, const struct place *here,
                   const struct place *there)
{
    if (!finding_is_wanted(kind))
        return false;
    void *key = (void *)(uintptr_t)(key_of_place(kind, here) + key_of_place(kind, there));
    if (tfind(key, &said, compare_keys))
        return false;
    tsearch(key, &said, compare_keys);
    *finding = (struct finding){.kind = kind};
    place_describe(here, finding->here);
    if (there)
        place_describe(there, finding->there);
    return true;
}

void finding_report(const struct finding *finding, const char *format, ...)
{
    char text[BOOTSTRAP_FINDING_LIMIT];
    int length = snprintf(text, sizeof text, "check [%s]: ", kind_names[finding->kind]);
    va_list values;
    va_start(values, format);
    vsnprintf(text + length, sizeof text - length, format, values);
    va_end(values);

    /* By source lines, as the compiler may have made several calls of one. */
    uint64_t seed = finding->kind + 1;
    if (!bootstrap_tell_finding(hash_text(seed, finding->here) + hash_text(seed, finding->there),
                                text)) {
        log_line("%s", text);
        printed = true;
    }
}

bool findings_need_status(void)
{
    return printed;
}
