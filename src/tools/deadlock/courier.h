/* Pieces of letters between ranks that look for a deadlock. They go through the agents where there
 * are any, so that they open no connection and touch none of the program's; else through the
 * transports. */
#pragma once

#include "base/compiler.h"

enum topic {
    TOPIC_SWEEP,
    TOPIC_KNOT_QUESTION,
    TOPIC_KNOT_STATEMENT,
    TOPIC_KNOT_TOLD,
    TOPIC_EXITS,
    TOPIC_FAREWELL,
    TOPIC_PRESENCE,
    TOPICS
};

/* Bytes of a letter, which may come in any order. */
struct letter_piece {
    uint64_t total, offset; /* the piece lies within the total */
    uint32_t number;        /* as the sender gave it */
    const void *bytes;
    size_t size;
};

/* Set by listeners: there is a step to take, if the rank is stalled. */
extern bool courier_has_news;

/* `take` runs inside polls, so it may only store the piece. */
void courier_listen(enum topic topic, void (*take)(int from, struct letter_piece piece));

/* Likewise for word, from Weft's own launcher, that a letter has found its rank after the end of
 * its last session. */
void courier_listen_for_returns(enum topic topic, void (*take)(int to, uint32_t number));

/* Without agents, only if every rank that runs takes its frames. One that is not taken would keep
 * this rank from ending its session. */
bool courier_is_usable(void);

/* Never waits for the rank. A letter that cannot be sent is lost. */
void courier_send(int to, enum topic topic, uint32_t number, const void *bytes, size_t size);

void courier_start(void);
