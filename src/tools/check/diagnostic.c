#include "tools/check/diagnostic.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parameter.h"
#include "base/text_hash.h"
#include "bootstrap/bootstrap.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char *const kind_names[DIAGNOSTIC_KINDS] = {
    [DIAGNOSTIC_TYPES] = "types",         [DIAGNOSTIC_BUFFERING] = "buffering",
    [DIAGNOSTIC_CHANGED] = "changed",     [DIAGNOSTIC_OVERLAP] = "overlap",
    [DIAGNOSTIC_FREED] = "freed",         [DIAGNOSTIC_EPOCHS] = "epochs",
    [DIAGNOSTIC_REQUESTS] = "requests",   [DIAGNOSTIC_HANDLES] = "handles",
    [DIAGNOSTIC_MESSAGES] = "messages",   [DIAGNOSTIC_MEMORY] = "memory",
    [DIAGNOSTIC_VARIABLES] = "variables", [DIAGNOSTIC_CONFLICTS] = "conflicts",
    [DIAGNOSTIC_READY] = "ready",         [DIAGNOSTIC_THREADS] = "threads",
};

unsigned skipped_diagnostics;
static void *reported; /* a tsearch tree whose pointers are the keys themselves */
static bool printed;

static int skip_kind(const char *word, size_t length)
{
    for (unsigned kind = 0; kind < DIAGNOSTIC_KINDS; kind++) {
        if (strlen(kind_names[kind]) == length && !strncasecmp(kind_names[kind], word, length)) {
            skipped_diagnostics |= 1u << kind;
            return 0;
        }
    }
    return fail(WEFT_ERR_ARG,
                "WEFT_CHECK_SKIP cannot hold '%.*s'; give some of types, buffering, changed, "
                "overlap, freed, epochs, requests, handles, messages, memory, variables, "
                "conflicts, ready and threads, with commas between",
                (int)length, word);
}

int diagnostic_start(void)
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

static uint64_t key_of_location(enum diagnostic_kind kind, const struct call_location *location)
{
    if (!location)
        return 0;
    return text_hash(text_hash(location->offset * DIAGNOSTIC_KINDS + kind, location->call),
                     location->object);
}

static int compare_keys(const void *one, const void *other)
{
    return ((uintptr_t)one > (uintptr_t)other) - ((uintptr_t)one < (uintptr_t)other);
}

const char *call_location_describe(const struct call_location *location,
                                   char text[LOCATION_TEXT_SIZE])
{
    char source[SOURCE_TEXT_SIZE];
    source_describe((struct code_address){location->object, location->offset}, source);
    snprintf(text, LOCATION_TEXT_SIZE, "%s at %s", location->call, source);
    return text;
}

/* The key is a sum, since two ranks may see the same pair of locations from either side. */
bool diagnostic_begin(struct check_diagnostic *diagnostic, enum diagnostic_kind kind,
                      const struct call_location *here, const struct call_location *there)
{
    if (!diagnostic_is_wanted(kind))
        return false;
    void *key = (void *)(uintptr_t)(key_of_location(kind, here) + key_of_location(kind, there));
    if (tfind(key, &reported, compare_keys))
        return false;
    tsearch(key, &reported, compare_keys);
    *diagnostic = (struct check_diagnostic){.kind = kind};
    call_location_describe(here, diagnostic->here);
    if (there)
        call_location_describe(there, diagnostic->there);
    return true;
}

void diagnostic_report(const struct check_diagnostic *diagnostic, const char *format, ...)
{
    char text[BOOTSTRAP_CHECK_REPORT_LIMIT];
    int length = snprintf(text, sizeof text, "check [%s]: ", kind_names[diagnostic->kind]);
    va_list values;
    va_start(values, format);
    vsnprintf(text + length, sizeof text - length, format, values);
    va_end(values);

    /* By source lines, as the compiler may have made several calls of one. */
    uint64_t seed = diagnostic->kind + 1;
    if (!bootstrap_send_check_report(
            text_hash(seed, diagnostic->here) + text_hash(seed, diagnostic->there), text)) {
        log_line("%s", text);
        printed = true;
    }
}

bool diagnostic_needs_exit_status(void)
{
    return printed;
}
