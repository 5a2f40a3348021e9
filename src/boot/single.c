/* A job of one, with no launcher. */
#include "base/error.h"
#include "boot/method.h"

#include <string.h>

static uint8_t own_card[BOOT_CARD_LIMIT];
static size_t own_card_size;

static int start(bool *taken)
{
    *taken = false;
    boot_job = (struct boot_job){.size = 1, .universe_size = 1, .host_count = 1, .local_size = 1};
    TRY(random_fill(&boot_job.id, sizeof boot_job.id));
    return random_fill(&boot_job.secret, sizeof boot_job.secret);
}

static int publish(const void *card, size_t size)
{
    memcpy(own_card, card, size);
    own_card_size = size;
    return 0;
}

static int fetch(int rank, uint8_t card[BOOT_CARD_LIMIT], size_t *size)
{
    (void)rank;
    memcpy(card, own_card, own_card_size);
    *size = own_card_size;
    return 0;
}

static int barrier_enter(void)
{
    boot_state.in_barrier = false;
    return 0;
}

const struct boot_method boot_single = {
    .start = start, .publish = publish, .fetch = fetch, .barrier_enter = barrier_enter};
