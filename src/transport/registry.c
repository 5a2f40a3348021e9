#include "transport/registry.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parameter.h"
#include "base/shortage.h"
#include "transport/plugin.h"

#include <stdio.h>
#include <string.h>

extern const struct weft_transport self_transport, shm_transport, tcp_transport;
static const struct weft_transport *const built_in[] = {&self_transport, &shm_transport,
                                                        &tcp_transport};

static const char separators[] = ", \t";

/* In a card, this comes before each transport's name and address. */
struct card_item {
    uint16_t name_size, address_size;
};

struct transport_registry transports;
static struct plugin_search_failure search_failure;
static void (*keep_watch)(void);
static bool watch_is_wanted;

static bool is_named(const char *name, const char *word, size_t length)
{
    return strlen(name) == length && strncasecmp(name, word, length) == 0;
}

/* Steps over `*length` characters and the separators behind them, and measures the next word. */
static bool next_word(const char **word, size_t *length)
{
    *word += *length;
    *word += strspn(*word, separators);
    *length = strcspn(*word, separators);
    return *length > 0;
}

/* Whether the parameter lists the transports to leave out, as in "^tcp". */
static bool list_excludes(void)
{
    return parameters.transports[strspn(parameters.transports, separators)] == '^';
}

static const char *listed_names(void)
{
    return list_excludes() ? strchr(parameters.transports, '^') + 1 : parameters.transports;
}

static bool is_listed(const char *name)
{
    size_t length = 0;
    for (const char *word = listed_names(); next_word(&word, &length);)
        if (is_named(name, word, length))
            return true;
    return false;
}

static bool is_requested(const char *name)
{
    return !list_excludes() && is_listed(name);
}

static struct transport_entry *find_entry(const char *word, size_t length)
{
    for (int i = 0; i < transports.entry_count; i++)
        if (is_named(transports.entries[i].name, word, length))
            return &transports.entries[i];
    return NULL;
}

/* NULL if there is nothing more to do for this transport. */
static struct transport_entry *add_entry(const char *name)
{
    if (find_entry(name, strlen(name)) || transports.entry_count == TRANSPORT_LIMIT)
        return NULL;
    struct transport_entry *entry = &transports.entries[transports.entry_count++];
    snprintf(entry->name, sizeof entry->name, "%s", name);
    if (!*parameters.transports || is_listed(name) != list_excludes())
        return entry;
    snprintf(entry->reason, sizeof entry->reason, "the parameter `transports` leaves it out");
    return NULL;
}

static void add_plugin(const char *name, const char *path)
{
    struct transport_entry *entry = add_entry(name);
    if (entry)
        plugin_load(entry, path);
}

static void add_plugins(void)
{
    search_failure.cause = 0;
    plugins_list(add_plugin, &search_failure);
    /* A plug-in that was requested is missed later, which is an error. */
    if (is_shortage(search_failure.cause) && (!*parameters.transports || list_excludes()))
        log_line("goes on without some transports: %s; " SHORTAGE_ADVICE, search_failure.text);
}

static void activate(struct transport_entry *entry, const struct weft_host *host)
{
    const struct weft_transport *transport = entry->transport;
    if (!transport || !transport->open(host, is_requested(entry->name), entry->reason))
        return;
    errno = 0;
    entry->usable = transport->init(entry->reason);
    if (!entry->usable) {
        /* `weft info` would not show this, as it concerns this process alone. */
        if (is_shortage(errno) && !is_requested(entry->name))
            log_line("goes on without %s: %s; " SHORTAGE_ADVICE, entry->name, entry->reason);
        transport->close();
        return;
    }
    int at = transports.active_count++;
    for (; at > 0 && transports.active[at - 1]->priority < transport->priority; at--)
        transports.active[at] = transports.active[at - 1];
    transports.active[at] = transport;
}

static const char *parameter_text(const char *name)
{
    const struct parameter *parameter = parameter_find(name);
    return parameter ? parameter->text : NULL;
}

static void note_watch(void)
{
    watch_is_wanted = true;
    if (keep_watch) /* `weft info` has no progress thread */
        keep_watch();
}

bool transports_keep_watch(void)
{
    return watch_is_wanted;
}

static struct weft_presence presence(struct weft_peer *peer, bool ask)
{
    return transports.presence ? transports.presence(peer, ask) : (struct weft_presence){0};
}

void transports_open(struct weft_host *host)
{
    host->presence = presence;
    keep_watch = host->keep_watch;
    host->keep_watch = note_watch;
    host->parameter = parameter_text;
    host->warn = log_line;
    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        struct transport_entry *entry = add_entry(built_in[i]->name);
        if (entry)
            entry->transport = built_in[i];
    }
    add_plugins();
    for (int i = 0; i < transports.entry_count; i++)
        activate(&transports.entries[i], host);
    host->keep_watch = keep_watch;
    /* A plug-in may take a stranger's frame in any poll, and shared memory is soon in use. */
    for (int i = 0; i < transports.active_count; i++)
        if (transports.active[i] == &self_transport || transports.active[i] == &tcp_transport)
            transports.dormant |= 1u << i;
}

void transports_close(void)
{
    while (transports.active_count > 0)
        transports.active[--transports.active_count]->close();
    transports = (struct transport_registry){.entry_count = 0};
}

static int refuse_unknown(const char *word, size_t length)
{
    int cause = search_failure.cause;
    if (cause != 0)
        return fail(cause == ENOMEM ? WEFT_ERR_NO_MEM : WEFT_ERR_OTHER,
                    "WEFT_TRANSPORTS names \"%.*s\", which was not found: %s; %s", (int)length,
                    word, search_failure.text,
                    is_shortage(cause) ? SHORTAGE_ADVICE : "check the name and that folder");
    char known[TRANSPORT_LIMIT * (TRANSPORT_NAME_SIZE + 2)];
    size_t used = 0;
    for (int i = 0; i < transports.entry_count; i++)
        used += (size_t)sprintf(known + used, "%s%s", i ? ", " : "", transports.entries[i].name);
    return fail(WEFT_ERR_ARG,
                "WEFT_TRANSPORTS names \"%.*s\", which is no transport; choose from %s",
                (int)length, word, known);
}

int transports_check_requested(void)
{
    size_t length = 0;
    for (const char *word = listed_names(); next_word(&word, &length);) {
        const struct transport_entry *entry = find_entry(word, length);
        /* ofi is not built everywhere, and one script should serve all hosts. */
        if (!entry && !(list_excludes() && is_named("ofi", word, length)))
            return refuse_unknown(word, length);
        if (!list_excludes() && !entry->usable)
            return fail(WEFT_ERR_OTHER,
                        "WEFT_TRANSPORTS names %s, which cannot be used: %s; mend that or leave "
                        "it out",
                        entry->name, entry->reason);
    }
    return 0;
}

int transports_write_address(void *card, size_t room, size_t *size)
{
    *size = 0;
    for (int i = 0; i < transports.active_count; i++) {
        const struct weft_transport *transport = transports.active[i];
        char *at = (char *)card + *size;
        size_t name_size = strlen(transport->name), lead = sizeof(struct card_item) + name_size;
        size_t left = room - *size;
        size_t address_size = left >= lead ? transport->address(at + lead, left - lead) : 0;
        if (lead + address_size > left)
            return fail(WEFT_ERR_OTHER,
                        "the addresses of %s do not fit in %zu bytes; use fewer interfaces",
                        transport->name, room);
        struct card_item item = {(uint16_t)name_size, (uint16_t)address_size};
        memcpy(at, &item, sizeof item);
        memcpy(at + sizeof item, transport->name, name_size);
        *size += lead + address_size;
    }
    return 0;
}

/* NULL if the card has no address for the transport. */
static const char *find_address(const char *card, size_t size, const char *name, size_t *found_size)
{
    for (struct card_item item; size >= sizeof item;) {
        memcpy(&item, card, sizeof item);
        size_t item_size = sizeof item + item.name_size + item.address_size;
        if (item_size > size)
            break;
        *found_size = item.address_size;
        if (is_named(name, card + sizeof item, item.name_size))
            return card + sizeof item + item.name_size;
        card += item_size;
        size -= item_size;
    }
    return NULL;
}

int transports_reach(struct weft_peer *peer, const struct weft_name *name, const void *card,
                     size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT], int *count)
{
    *count = 0;
    for (int i = 0; i < transports.active_count && *count == 0; i++) {
        const struct weft_transport *transport = transports.active[i];
        size_t address_size;
        const char *address = find_address(card, size, transport->name, &address_size);
        if (address)
            *count = transport->reach(peer, name, address, address_size, endpoints);
        if (*count < 0)
            return fail_no_memory("a connection");
        if (*count > 0)
            transports.dormant &= ~(1u << i);
    }
    return 0;
}
