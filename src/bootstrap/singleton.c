/* A job of one, with no launcher. */
#include "base/error.h"
#include "bootstrap/method.h"

#include <string.h>

static uint8_t own_card[PUBLISHED_ADDRESS_LIMIT];
static size_t own_card_size;

static int start(bool *taken)
{
    *taken = false;
    this_job = (struct this_job){.size = 1, .universe_size = 1, .host_count = 1, .local_size = 1};
    TRY(random_fill(&this_job.id, sizeof this_job.id));
    return random_fill(&this_job.secret, sizeof this_job.secret);
}

static int publish(const void *card, size_t size)
{
    memcpy(own_card, card, size);
    own_card_size = size;
    return 0;
}

static int fetch(int rank, uint8_t card[PUBLISHED_ADDRESS_LIMIT], size_t *size)
{
    (void)rank;
    memcpy(card, own_card, own_card_size);
    *size = own_card_size;
    return 0;
}

static int barrier_enter(void)
{
    bootstrap_state.in_barrier = false;
    return 0;
}

const struct bootstrap_method bootstrap_single = {
    .start = start, .publish = publish, .fetch = fetch, .barrier_enter = barrier_enter};
