/* Each job has a key, made from its secret, which it shows to the jobs that it meets. The secret of
 * two jobs is both keys combined, so it comes out the same whoever introduces them, and however
 * often. A job's own secret never leaves it. */
#include "comm/introduction.h"

#include "boot/boot.h"
#include "core/peer.h"

#include <stdlib.h>
#include <string.h>

/* The card follows. */
struct entry {
    struct weft_name name;
    struct secret key;
    uint64_t card_size;
};

/* Turns another job's key into the secret that we share with it, and back. */
static struct secret combine_with_own_key(struct secret other)
{
    static const char purpose[] = "key for other jobs";
    struct proof own = proof_make(&boot_job.secret, purpose, sizeof purpose);
    for (size_t i = 0; i < sizeof other.bytes; i++)
        other.bytes[i] ^= own.bytes[i];
    return other;
}

static struct secret key_of(int process)
{
    bool of_this_job = process < boot_job.size;
    return combine_with_own_key(of_this_job ? (struct secret){{0}} : *process_secret(process));
}

int introduction_write(const struct group *group, struct introduction *introduction)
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
        memcpy(place, &entry, sizeof entry);
        introduction->size += sizeof entry + card_size;
    }
    return 0;
}

int introduction_read(const struct introduction *introduction)
{
    const uint8_t *place = introduction->bytes;
    for (size_t left = introduction->size; left > 0;) {
        struct entry entry;
        memcpy(&entry, place, MIN(left, sizeof entry));
        if (left < sizeof entry || entry.card_size > left - sizeof entry)
            return fail(WEFT_ERR_OTHER, "the other group's addresses are damaged; check that both "
                                        "jobs use the same version of Weft");
        struct secret shared = combine_with_own_key(entry.key);
        int process;
        TRY(process_add(&entry.name, place + sizeof entry, entry.card_size, &shared, &process));
        place += sizeof entry + entry.card_size;
        left -= sizeof entry + entry.card_size;
    }
    boot_make_room_for_peers(processes.count);
    return 0;
}
