#include "dpm/introduction.h"

#include "bootstrap/bootstrap.h"
#include "dpm/job_key.h"
#include "dpm/parting.h"
#include "dpm/tie.h"

#include <stdlib.h>
#include <string.h>

/* The card follows. */
struct entry {
    struct weft_name name;
    struct public_key key;
    uint64_t card_size;
};

static int write_entry(int process, uint8_t *place, size_t *size)
{
    struct entry entry = {.name = process_name(process)};
    size_t card_size;
    TRY(process_address(process, place + sizeof entry, &card_size));
    if (remote_process_of(process))
        entry.key = remote_process_of(process)->key;
    else
        TRY(job_key_public(&entry.key));
    entry.card_size = card_size;
    memcpy(place, &entry, sizeof entry);
    *size += sizeof entry + card_size;
    return 0;
}

int introduction_write(const struct group *group, struct introduction *introduction)
{
    *introduction = (struct introduction){0};
    size_t room = 0;
    for (int rank = 0; rank < group->size; rank++) {
        size_t needed = introduction->size + sizeof(struct entry) + PUBLISHED_ADDRESS_LIMIT;
        if (needed > room) {
            uint8_t *grown = realloc(introduction->bytes, room = 2 * needed);
            if (!grown)
                return fail_no_memory("the addresses of a group");
            introduction->bytes = grown;
        }
        TRY(write_entry(group_process(group, rank), introduction->bytes + introduction->size,
                        &introduction->size));
    }
    return 0;
}

/* Agreeing takes a while, and neighbours are mostly of one job. */
static int agree(const struct introduction *introduction, const struct public_key *key,
                 struct secret *shared)
{
    int count = introduction->held_count;
    const struct remote_process *last =
        count ? remote_process_of(introduction->held[count - 1]) : NULL;
    if (!last || memcmp(&last->key, key, sizeof *key) != 0)
        return job_key_agree(key, shared);
    *shared = last->secret;
    return 0;
}

static int read_entry(struct introduction *introduction, const struct entry *entry,
                      const uint8_t *card)
{
    if (entry->name.job == this_job.id)
        return 0;
    int process = process_find(&entry->name);
    if (process < 0) {
        struct secret shared;
        TRY(agree(introduction, &entry->key, &shared));
        TRY(process_add(&entry->name, card, entry->card_size, &shared, &process));
        remote_process_of(process)->key = entry->key;
    }
    introduction->held[introduction->held_count++] = process;
    tie_hold(process);
    parting_await(process);
    tie_renew(process);
    return 0;
}

int introduction_read(struct introduction *introduction)
{
    parting_forget_unused();
    introduction->held = calloc(introduction->size / sizeof(struct entry) + 1, sizeof(int));
    if (!introduction->held)
        return fail_no_memory("the addresses of a group");
    const uint8_t *place = introduction->bytes;
    for (size_t left = introduction->size; left > 0;) {
        struct entry entry;
        memcpy(&entry, place, MIN(left, sizeof entry));
        if (left < sizeof entry || entry.card_size > left - sizeof entry)
            return fail(WEFT_ERR_OTHER, "the other group's addresses are damaged; check that both "
                                        "jobs use the same version of Weft");
        TRY(read_entry(introduction, &entry, place + sizeof entry));
        place += sizeof entry + entry.card_size;
        left -= sizeof entry + entry.card_size;
    }
    bootstrap_make_room_for_peers(processes.count);
    return 0;
}

void introduction_free(struct introduction *introduction)
{
    for (int i = 0; i < introduction->held_count; i++)
        tie_release(introduction->held[i]);
    free(introduction->held);
    free(introduction->bytes);
}
