#include "dpm/address_list.h"

#include "bootstrap/bootstrap.h"
#include "dpm/connected.h"
#include "dpm/disconnect_protocol.h"
#include "dpm/process_state.h"
#include "p2p/peer/peer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The address follows. */
struct address_entry {
    struct weft_name name;
    struct job_public_key key;
    uint64_t address_size;
};

static int write_entry(int process, uint8_t *place, size_t *size)
{
    struct address_entry entry = {.name = process_name(process)};
    size_t address_size;
    TRY(process_address(process, place + sizeof entry, &address_size));
    if (dpm_process_of(process))
        entry.key = dpm_process_of(process)->key;
    else
        TRY(job_key_public(&entry.key));
    entry.address_size = address_size;
    memcpy(place, &entry, sizeof entry);
    *size += sizeof entry + address_size;
    return 0;
}

int address_list_write(const struct group *group, struct address_list *list)
{
    *list = (struct address_list){0};
    size_t room = 0;
    for (int rank = 0; rank < group->size; rank++) {
        size_t needed = list->size + sizeof(struct address_entry) + PUBLISHED_ADDRESS_LIMIT;
        if (needed > room) {
            uint8_t *grown = realloc(list->bytes, room = 2 * needed);
            if (!grown)
                return fail_no_memory("the addresses of a group");
            list->bytes = grown;
        }
        TRY(write_entry(group_process(group, rank), list->bytes + list->size, &list->size));
    }
    return 0;
}

/* X25519 is slow, so this reuses the secret of the previous entry, which is mostly of the same
 * job. */
static int derive_secret(const struct address_list *list, const struct job_public_key *key,
                         struct secret *shared)
{
    int count = list->held_count;
    if (count == 0 || memcmp(&dpm_process_of(list->held[count - 1])->key, key, sizeof *key) != 0)
        return job_key_agree(key, shared);
    *shared = *process_secret(list->held[count - 1]);
    return 0;
}

static int read_entry(struct address_list *list, const struct address_entry *entry,
                      const uint8_t *address)
{
    if (entry->name.job == this_job.id)
        return 0;
    int process = process_find(&entry->name);
    if (process < 0) {
        struct secret shared;
        TRY(derive_secret(list, &entry->key, &shared));
        TRY(dpm_process_add(&entry->name, address, entry->address_size, &entry->key, &shared,
                            &process));
    }
    list->held[list->held_count++] = process;
    connected_retain(process);
    disconnect_wait(process);
    connected_reset(process);
    return 0;
}

int address_list_read(struct address_list *list)
{
    assert(!list->held);
    disconnect_forget_unused();
    list->held = calloc(list->size / sizeof(struct address_entry) + 1, sizeof(int));
    if (!list->held)
        return fail_no_memory("the addresses of a group");
    const uint8_t *place = list->bytes;
    for (size_t left = list->size; left > 0;) {
        struct address_entry entry;
        memcpy(&entry, place, MIN(left, sizeof entry));
        if (left < sizeof entry || entry.address_size > left - sizeof entry)
            return fail(WEFT_ERR_OTHER, "the other group's addresses are damaged; check that both "
                                        "jobs use the same version of Weft");
        TRY(read_entry(list, &entry, place + sizeof entry));
        place += sizeof entry + entry.address_size;
        left -= sizeof entry + entry.address_size;
    }
    bootstrap_raise_file_limit(processes.count);
    return 0;
}

void address_list_free(struct address_list *list)
{
    for (int i = 0; i < list->held_count; i++)
        connected_release(list->held[i]);
    free(list->held);
    free(list->bytes);
}
