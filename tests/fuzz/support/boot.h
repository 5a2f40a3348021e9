/* Takes a rank through its life with a launcher whose words are the input. */
#pragma once

#include "boot/method.h"
#include "fuzz/support/fuzz.h"

#include <unistd.h>

static const struct boot_method *launcher;

static bool live_as_a_rank(void)
{
    bool taken = false;
    if (launcher->start(&taken) != 0 || taken)
        return false;
    CHECK(boot_job.rank >= 0 && boot_job.rank < boot_job.size);
    CHECK(boot_job.host_count >= 1 && boot_job.host_count <= boot_job.size);
    CHECK(boot_job.local_rank >= 0 && boot_job.local_rank < boot_job.local_size);
    CHECK(boot_job.local_size <= boot_job.size);
    for (int rank = 0; rank < boot_job.size; rank++)
        CHECK(boot_host_of(rank) >= 0 && boot_host_of(rank) < boot_job.host_count);
    uint8_t card[BOOT_CARD_LIMIT] = {0};
    size_t size;
    if (launcher->publish(card, 1) != 0 || launcher->fetch(0, card, &size) != 0)
        return false;
    CHECK(size <= BOOT_CARD_LIMIT);
    return true;
}

static bool take_in_news(void)
{
    return launcher->poll();
}

/* Closes the socket that the method has found. */
static bool boot_from(const struct boot_method *method)
{
    launcher = method;
    bool accepted = fuzz_without_exit(live_as_a_rank);
    if (accepted)
        fuzz_without_exit(take_in_news);
    close(boot_state.descriptor);
    free(boot_state.host_of);
    boot_state = (struct boot_state){.descriptor = -1};
    return accepted;
}
