#include "base/parameter.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parameter_value.h"
#include "base/spelling.h"
#include "base/text_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { NAME_SIZE = 128, ADVICE_SIZE = 160, LARGEST_FILE = 64 * KIB };

struct parameters parameters;

struct parameter parameter_table[] = {
#define ENTRY(member, initial, explanation, ...)                                                   \
    {.name = #member,                                                                              \
     .default_text = (initial),                                                                    \
     .meaning = (explanation),                                                                     \
     .value = &parameters.member,                                                                  \
     __VA_ARGS__},
#define PARAMETER(kind, member, initial, low, high, explanation)                                   \
    ENTRY(member, initial, explanation, .type = PARAMETER_##kind, .lowest = (low),                 \
          .highest = (high))
#define CHOICE(member, initial, words, explanation)                                                \
    ENTRY(member, initial, explanation, .type = PARAMETER_CHOICE, .choices = (words))
#include "base/all_parameters.def"
};

const size_t parameter_count = COUNT_OF(parameter_table);

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static const char *without_prefix(const char *name)
{
    return starts_with(name, "WEFT_") ? name + strlen("WEFT_") : name;
}

struct parameter *parameter_find(const char *name)
{
    name = without_prefix(name);
    for (size_t i = 0; i < parameter_count; i++)
        if (strcasecmp(parameter_table[i].name, name) == 0)
            return &parameter_table[i];
    return NULL;
}

static void advise_on_name(const char *name, char advice[ADVICE_SIZE])
{
    struct spelling spelling = {.typed = without_prefix(name)};
    for (size_t i = 0; i < parameter_count; i++)
        spelling_consider(&spelling, parameter_table[i].name);
    if (spelling.best)
        snprintf(advice, ADVICE_SIZE, "did you mean %s?", spelling.best);
    else
        snprintf(advice, ADVICE_SIZE, "`weft info` lists the parameters");
}

static int find_or_fail(const char *name, const char *source, struct parameter **parameter)
{
    *parameter = parameter_find(name);
    if (*parameter)
        return 0;
    char advice[ADVICE_SIZE];
    advise_on_name(name, advice);
    return fail(WEFT_ERR_ARG, "%s: there is no parameter '%.80s'; %s", source, name, advice);
}

static int parse_or_fail(const struct parameter *parameter, const char *text, const char *source,
                         int64_t *value)
{
    if (parameter_parse(parameter, text, value))
        return 0;
    char allowed[PARAMETER_ALLOWED_SIZE];
    parameter_allowed(parameter, allowed);
    return fail(WEFT_ERR_ARG, "%s: the parameter %s cannot be '%.80s'; give %s", source,
                parameter->name, text, allowed);
}

/* `text` and `source` must last. */
static void store(struct parameter *parameter, int64_t value, const char *text, const char *source)
{
    parameter->text = text;
    parameter->source = source;
    if (parameter->type == PARAMETER_FLAG)
        *(bool *)parameter->value = value;
    else if (parameter->type == PARAMETER_TEXT)
        *(const char **)parameter->value = text;
    else
        *(int64_t *)parameter->value = value;
}

static int assign(struct parameter *parameter, const char *text, const char *source)
{
    int64_t value;
    TRY(parse_or_fail(parameter, text, source, &value));
    char *storage;
    if (asprintf(&storage, "%s%c%s", text, '\0', source) < 0)
        return fail_no_memory("a parameter's value");
    store(parameter, value, storage, storage + strlen(storage) + 1);
    free(parameter->storage);
    parameter->storage = storage;
    return 0;
}

int parameter_set(const char *name, const char *text, const char *source)
{
    struct parameter *parameter;
    TRY(find_or_fail(name, source, &parameter));
    return assign(parameter, text, source);
}

static bool is_set(const struct parameter *parameter)
{
    return parameter->storage != NULL;
}

static int load_defaults(void)
{
    for (size_t i = 0; i < parameter_count; i++) {
        struct parameter *parameter = &parameter_table[i];
        int64_t value;
        TRY(parse_or_fail(parameter, parameter->default_text, "default", &value));
        if (!is_set(parameter))
            store(parameter, value, parameter->default_text, "default");
    }
    return 0;
}

static void warn_of_variable(const char *name)
{
    if (starts_with(name, "WEFT_INTERNAL_"))
        return;
    char advice[ADVICE_SIZE];
    advise_on_name(name, advice);
    log_line("ignoring the variable %s, which names no parameter; %s", name, advice);
}

static int load_environment(bool warn_of_unknown)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strncmp(*entry, "WEFT_", strlen("WEFT_")) ? NULL : strchr(*entry, '=');
        /* As in the shell, an empty variable counts as unset. */
        if (!equals || equals[1] == '\0')
            continue;
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "%.*s", (int)(equals - *entry), *entry);
        struct parameter *parameter = parameter_find(name);
        if (parameter && !is_set(parameter))
            TRY(assign(parameter, equals + 1, "environment"));
        else if (!parameter && warn_of_unknown)
            warn_of_variable(name);
    }
    return 0;
}

static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

/* `context` holds, for each parameter, the text that an earlier line gave it. */
static int load_line(char *line, const char *place, void *context)
{
    char *equals = strchr(line, '=');
    if (!equals)
        return fail(WEFT_ERR_ARG, "%s: '%.80s' has no '='; write `name = value`", place, line);
    *equals = '\0';
    const char *text = unquote(text_trim(equals + 1));
    struct parameter *parameter;
    TRY(find_or_fail(text_trim(line), place, &parameter));

    const char **earlier = (const char **)context + (parameter - parameter_table);
    if (*earlier && strcmp(*earlier, text) != 0)
        return fail(WEFT_ERR_ARG, "%s: an earlier line set %s to '%.80s'; keep one of the two",
                    place, parameter->name, *earlier);
    *earlier = text;
    return is_set(parameter) ? 0 : assign(parameter, text, place);
}

static int load_file(void)
{
    const char *path = parameters.parameter_file;
    char usual_path[PATH_MAX];
    if (*path == '\0') {
        const char *home = getenv("HOME");
        snprintf(usual_path, sizeof usual_path, "%s/.config/weft/parameters", home ? home : "");
        if (access(usual_path, F_OK) != 0)
            return 0;
        path = usual_path;
    }
    const char *earlier[COUNT_OF(parameter_table)] = {0};
    return text_file_read(path, "parameter file", LARGEST_FILE, load_line, earlier);
}

int parameters_load(bool warn_of_unknown)
{
    static bool loaded;
    if (loaded)
        return 0;
    TRY(load_defaults());
    TRY(load_environment(warn_of_unknown));
    TRY(load_file());
    loaded = true;
    return 0;
}
