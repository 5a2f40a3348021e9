#include "launcher/frontend/hosts.h"

#include "base/error.h"
#include "base/text_file.h"
#include "bootstrap/launcher_protocol.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS ".-_@:%"

enum { UNCOUNTED = -1, RANGE_END_LIMIT = 999999999, BRACKET_LIMIT = 8, PATTERN_LIMIT = 64 * KIB };

/* What the pieces of one entry have in common. */
struct host_entry {
    struct host_list *list;
    const char *place;
    int slots;
};

static int fail_on_name(const struct host_entry *entry, const char *name)
{
    return fail(WEFT_ERR_ARG, "%s: '%.80s' is not a host; write it as node1, node1:4 or node[1-8]",
                entry->place, name);
}

/* The name becomes an argument of ssh, and so must not look like an option. */
static int add_name(struct host_entry *entry, const char *name)
{
    struct host_list *list = entry->list;
    int count = list->names.count, slots = entry->slots == UNCOUNTED ? 1 : entry->slots;
    if (!*name || *name == '-' || name[strspn(name, NAME_CHARACTERS)] ||
        strlen(name) > HOST_NAME_LIMIT)
        return fail_on_name(entry, name);
    if (count == HOST_ENTRY_LIMIT || list->mentions++ == JOB_RANK_LIMIT)
        return fail(WEFT_ERR_ARG, "%s: a host list can have %d entries; name each host once",
                    entry->place, HOST_ENTRY_LIMIT);
    bool repeated = count > 0 && strcasecmp(list->names.items[count - 1], name) == 0;
    list->counted |= repeated || entry->slots != UNCOUNTED;
    if (repeated) {
        list->slots[count - 1] = MIN(list->slots[count - 1] + slots, JOB_RANK_LIMIT);
        return 0;
    }
    string_list_add(&list->names, name);
    if ((count & (count - 1)) == 0)
        list->slots = xreallocarray(list->slots, 2 * (size_t)count, sizeof *list->slots);
    list->slots[count] = slots;
    return 0;
}

/* Reads "7" or "07-12" and moves past it. */
static bool take_range(const char **text, long *first, long *last, int *width)
{
    char *end;
    *width = (int)strspn(*text, DIGITS);
    *first = *last = strtol(*text, &end, 10);
    if (*end == '-' && strspn(end + 1, DIGITS) > 0)
        *last = strtol(end + 1, &end, 10);
    *text = end;
    return *width > 0 && *first <= *last && *last <= RANGE_END_LIMIT;
}

/* Expands brackets as Slurm does: "n[08-10,12]" is n08, n09, n10 and n12. */
static int add_pattern(struct host_entry *entry, const char *pattern) // NOLINT(misc-no-recursion)
{
    const char *open = strchr(pattern, '['), *close = open ? strchr(open, ']') : NULL;
    if (!close)
        return add_name(entry, pattern);
    for (const char *next = open; next != close;) {
        long first, last;
        int width;
        next++;
        if (!take_range(&next, &first, &last, &width) || (*next != ',' && next != close))
            return fail_on_name(entry, pattern);
        for (long number = first; number <= last; number++) {
            char *name =
                xasprintf("%.*s%0*ld%s", (int)(open - pattern), pattern, width, number, close + 1);
            int error = add_pattern(entry, name);
            free(name);
            TRY(error);
        }
    }
    return 0;
}

static int set_slots(struct host_entry *entry, const char *text)
{
    int slots;
    if (!text_to_number(text, 0, JOB_RANK_LIMIT, &slots))
        return fail(WEFT_ERR_ARG, "%s: '%.80s' is not a number of slots; give one from 0 to %d",
                    entry->place, text, JOB_RANK_LIMIT);
    if (entry->slots != UNCOUNTED && entry->slots != slots)
        return fail(WEFT_ERR_ARG, "%s: the host has both %d and %d slots; keep one of the two",
                    entry->place, slots, entry->slots);
    entry->slots = slots;
    return 0;
}

static bool is_ipv6_address(const char *text)
{
    struct in6_addr address;
    char *bare = xasprintf("%.*s", (int)strcspn(text, "%]"), text);
    bool valid = inet_pton(AF_INET6, bare, &address) == 1;
    free(bare);
    return valid;
}

/* "host", "host:slots", an IPv6 address, or "[address]:slots". */
static int add_entry(struct host_entry *entry, char *text)
{
    char *after_name = text;
    if (*text == '[' && is_ipv6_address(text + 1) && strchr(text, ']')) {
        after_name = ++text;
        strsep(&after_name, "]");
        if (*after_name && *after_name != ':')
            return fail_on_name(entry, after_name);
    } else if (is_ipv6_address(text)) {
        after_name += strlen(text);
    }
    strsep(&after_name, ":");
    if (after_name)
        TRY(set_slots(entry, after_name));
    int brackets = 0;
    for (const char *next = text; (next = strchr(next, '[')); next++)
        brackets++;
    if (brackets > BRACKET_LIMIT || strlen(text) > PATTERN_LIMIT)
        return fail_on_name(entry, text);
    return add_pattern(entry, text);
}

/* Cuts off the text up to the first comma outside brackets. */
static char *take_entry(char **rest)
{
    char *start = *rest, *end = start;
    for (bool bracketed = false; *end && (bracketed || *end != ','); end++)
        bracketed = *end == '[' || (bracketed && *end != ']');
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return text_trim(start);
}

int hosts_parse(struct host_list *list, const char *text, const char *place)
{
    char *copy = xasprintf("%s", text);
    int error = 0;
    for (char *rest = copy; *rest && !error;) {
        char *piece = take_entry(&rest);
        if (*piece)
            error = add_entry(&(struct host_entry){list, place, UNCOUNTED}, piece);
    }
    free(copy);
    if (!error && list->names.count == 0)
        return fail(WEFT_ERR_ARG, "%s: the list names no host; write it as a,b or a:2,b:2", place);
    return error;
}

/* Makes "slots = 2" and "host : 2" read as they do without the spaces. */
static void remove_spaces_around_signs(char *line)
{
    char *end = line;
    for (const char *next = line; *next;) {
        const char *word = next + strspn(next, " \t");
        bool touches_sign = *word == '=' || *word == ':' || (end > line && strchr("=:", end[-1]));
        if (word == next || !touches_sign)
            *end++ = *next;
        next = MAX(word, next + 1);
    }
    *end = '\0';
}

static int read_line(char *line, const char *place, void *list)
{
    struct host_entry entry = {list, place, UNCOUNTED}, most = entry;
    remove_spaces_around_signs(line);
    char *rest = line, *host = strsep(&rest, " \t");
    for (char *value; (value = strsep(&rest, " \t"));) {
        const char *key = strsep(&value, "=");
        if (value && (!strcasecmp(key, "slots") || !strcasecmp(key, "cpu")))
            TRY(set_slots(&entry, value));
        else if (value && (!strcasecmp(key, "max_slots") || !strcasecmp(key, "max-slots")))
            TRY(set_slots(&most, value));
        else if (value || *key)
            return fail(WEFT_ERR_ARG,
                        "%s: '%.80s' is not understood; write one host a line, as host, host:2 or "
                        "host slots=2",
                        place, key);
    }
    if (entry.slots == UNCOUNTED && !strchr(host, ':'))
        entry.slots = most.slots;
    return add_entry(&entry, host);
}

int hosts_read_file(struct host_list *list, const char *path)
{
    TRY(text_file_read(path, "hostfile", HOSTFILE_LIMIT, read_line, list));
    if (list->names.count == 0)
        return fail(WEFT_ERR_ARG, "the hostfile %s names no host; write one on each line", path);
    return 0;
}

bool hosts_in_slurm_job(void)
{
    return getenv("SLURM_JOB_ID") && getenv("SLURM_JOB_NODELIST");
}

/* "2(x3),1" is three hosts with two slots, and then one with one. */
static bool assign_slurm_slots(struct host_list *list, const char *text)
{
    int host = 0;
    for (char *end; *text; text = end + (*end == ',')) {
        long slots = strtol(text, &end, 10), repeats = 1;
        if (end == text || slots < 0 || slots > JOB_RANK_LIMIT)
            return false;
        if (text_starts_with(end, "(x")) {
            repeats = strtol(end + 2, &end, 10);
            if (*end++ != ')')
                return false;
        }
        if (repeats > list->names.count - host)
            return false;
        for (; repeats > 0; repeats--)
            list->slots[host++] = (int)slots;
    }
    list->counted = true;
    return host == list->names.count;
}

int hosts_from_slurm(struct host_list *list)
{
    const char *names = getenv("SLURM_JOB_NODELIST"), *tasks = getenv("SLURM_TASKS_PER_NODE");
    TRY(hosts_parse(list, names ? names : "", "SLURM_JOB_NODELIST"));
    if (!tasks || assign_slurm_slots(list, tasks))
        return 0;
    /* In a step on fewer hosts than the job has, the counts are the step's. */
    const char *step = getenv("SLURM_STEP_NODELIST");
    int count = list->names.count;
    string_list_clear(&list->names);
    if (step)
        TRY(hosts_parse(list, step, "SLURM_STEP_NODELIST"));
    if (!step || !assign_slurm_slots(list, tasks))
        return fail(WEFT_ERR_ARG,
                    "SLURM_TASKS_PER_NODE is '%.80s', which does not fit the %d hosts of "
                    "SLURM_JOB_NODELIST; name the hosts with --host",
                    tasks, count);
    return 0;
}

const char *hosts_own_name(void)
{
    static char name[HOST_NAME_MAX + 1];
    if (!*name && (gethostname(name, sizeof name - 1) != 0 || !*name))
        return "localhost";
    return name;
}

/* Whether `full` is `name`, with or without a domain. */
static bool matches_name(const char *full, const char *name)
{
    size_t length = strlen(name);
    return strncasecmp(full, name, length) == 0 && (!full[length] || full[length] == '.');
}

static bool is_own_address(int family, const void *address, size_t size)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return false;
    bool found = false;
    for (struct ifaddrs *one = all; one && !found; one = one->ifa_next) {
        if (!one->ifa_addr || one->ifa_addr->sa_family != family)
            continue;
        const void *own = &((struct sockaddr_in *)one->ifa_addr)->sin_addr;
        if (family == AF_INET6)
            own = &((struct sockaddr_in6 *)one->ifa_addr)->sin6_addr;
        found = memcmp(own, address, size) == 0;
    }
    freeifaddrs(all);
    return found;
}

bool hosts_is_local(const char *name)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, name, &four) == 1)
        return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET ||
               is_own_address(AF_INET, &four, sizeof four);
    if (inet_pton(AF_INET6, name, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six) || is_own_address(AF_INET6, &six, sizeof six);
    return matches_name(name, "localhost") || matches_name(hosts_own_name(), name);
}
