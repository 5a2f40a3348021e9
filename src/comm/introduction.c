/* Each job has a key, made from its secret, which it shows to the jobs that it meets. The secret of
 * two jobs is both keys combined, so it comes out the same whoever introduces them, and however
 * often. A job's own secret never leaves it, and its key travels only under a seal. */
#include "comm/introduction.h"

#include "boot/boot.h"
#include "coll/coll.h"
#include "core/peer.h"
#include "datatype/datatype.h"

#include <stdlib.h>
#include <string.h>

/* The card follows. */
struct entry {
    struct weft_name name;
    struct secret key;
    uint64_t card_size;
};

/* Hides a value under a key, or shows it again. One key and label must hide only one value. */
static struct secret mask(struct secret value, const struct secret *key, const void *label,
                          size_t label_size)
{
    struct proof pad = proof_make(key, label, label_size);
    for (size_t i = 0; i < sizeof value.bytes; i++)
        value.bytes[i] ^= pad.bytes[i];
    return value;
}

/* Turns another job's key into the secret that we share with it, and back. */
static struct secret combine_with_own_key(struct secret other)
{
    static const char purpose[] = "key for other jobs";
    return mask(other, &boot_job.secret, purpose, sizeof purpose);
}

static void toggle_seal(struct entry *entry, const struct secret *seal)
{
    entry->key = mask(entry->key, seal, &entry->name.job, sizeof entry->name.job);
}

static struct secret key_of(int process)
{
    bool of_this_job = process < boot_job.size;
    return combine_with_own_key(of_this_job ? (struct secret){{0}} : *process_secret(process));
}

int introduction_write(const struct group *group, const struct secret *seal,
                       struct introduction *introduction)
{
    *introduction = (struct introduction){0};
    size_t room = 0;
    for (int rank = 0; rank < group->size; rank++) {
        size_t needed = introduction->size + sizeof(struct entry) + BOOT_CARD_LIMIT, card_size;
        if (needed > room) {
            uint8_t *grown = realloc(introduction->bytes, room = 2 * needed);
            if (!grown)
                return fail_no_memory("the addresses of a group");
            introduction->bytes = grown;
        }
        int process = group_process(group, rank);
        uint8_t *place = introduction->bytes + introduction->size;
        TRY(process_card(process, place + sizeof(struct entry), &card_size));
        struct entry entry = {process_name(process), key_of(process), card_size};
        toggle_seal(&entry, seal);
        memcpy(place, &entry, sizeof entry);
        introduction->size += sizeof entry + card_size;
    }
    return 0;
}

int introduction_read(const struct introduction *introduction, const struct secret *seal)
{
    const uint8_t *place = introduction->bytes;
    for (size_t left = introduction->size; left > 0;) {
        struct entry entry;
        memcpy(&entry, place, MIN(left, sizeof entry));
        if (left < sizeof entry || entry.card_size > left - sizeof entry)
            return fail(WEFT_ERR_OTHER, "the other group's addresses are damaged; check that both "
                                        "jobs use the same version of Weft");
        toggle_seal(&entry, seal);
        struct secret shared = combine_with_own_key(entry.key);
        int process;
        TRY(process_add(&entry.name, place + sizeof entry, entry.card_size, &shared, &process));
        place += sizeof entry + entry.card_size;
        left -= sizeof entry + entry.card_size;
    }
    boot_make_room_for_peers(processes.count);
    return 0;
}

struct secret introduction_seal_with(int process)
{
    static const char purpose[] = "seal between leaders";
    return mask((struct secret){{0}}, process_secret(process), purpose, sizeof purpose);
}

struct hidden_seal {
    struct secret nonce, seal;
};

static struct secret toggle_for(int process, struct hidden_seal hidden)
{
    struct secret key = introduction_seal_with(process);
    return mask(hidden.seal, &key, &hidden.nonce, sizeof hidden.nonce);
}

static int hide_for_each(struct secret seal, const struct group *group, struct hidden_seal **all)
{
    struct hidden_seal plain = {.seal = seal};
    TRY(random_fill(&plain.nonce, sizeof plain.nonce));
    if (!(*all = calloc(group->size, sizeof **all)))
        return fail_no_memory("the addresses of a group");
    for (int rank = 0; rank < group->size; rank++)
        (*all)[rank] =
            (struct hidden_seal){plain.nonce, toggle_for(group_process(group, rank), plain)};
    return 0;
}

int introduction_share_seal(struct secret *seal, int leader, struct comm *comm)
{
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    struct hidden_seal *all = NULL, own;
    if (comm->rank == leader)
        TRY(hide_for_each(*seal, comm->group, &all));
    int error = weft_scatter(all, sizeof own, bytes, &own, sizeof own, bytes, leader, comm);
    free(all);
    TRY(error);
    *seal = toggle_for(group_process(comm->group, leader), own);
    return 0;
}
