/* The rounds of two-phase I/O (io/two_phase.h). Each rank goes through the rounds in which it has
 * data or a domain, in rising order, and exchanges one message for each part.
 *
 * A rank that has an error must still keep others from waiting for ever. So it goes on with empty
 * messages in place of its data, and drops what it receives. */
#pragma once

#include "io/two_phase_plan.h"
#include "p2p/request/request.h"

struct io_round {
    struct io_plan plan;
    int error; /* this rank's own, which the others learn at the end */

    int64_t done, size;           /* bytes of this rank's access: before this round, and in it */
    int64_t first_part, end_part; /* its parts in this round */
    struct io_buffer packed;      /* their data, unless the program's buffer can serve */

    int64_t domain;                   /* of this rank in this round, or -1 */
    int64_t offset;                   /* of the collective buffer in the file */
    struct io_buffer others_data;     /* of the clients' parts, one after the other */
    struct io_buffer buffer, covered; /* nonzero bytes of `covered` are in some part */

    struct request *messages; /* with room for any round's */
    int message_count, unfinished;
    int start_error;     /* of a message that could not be started */
    bool has_exchanged;  /* the messages have been started */
    bool lacks_data;     /* a message was empty, as its sender has an error */
    struct task *waiter; /* if set, it is deferred once no message is unfinished */
};

/* For a round that started as zeros, and whose plan is complete. */
int io_round_open(struct io_round *round);

/* Also closes the plan, at any stage. */
void io_round_close(struct io_round *round);

/* A round goes: begin, work, exchange, end the exchange, work, end. The first returns false if this
 * rank has no further round. */
bool io_round_begin(struct io_round *round);
void io_round_end(struct io_round *round);

/* The work is to pack or unpack this rank's data, or to access its domain. It is done without the
 * global lock, and only if it has a size. Keep its error in the round. */
int64_t io_round_work_size(const struct io_round *round);
int io_round_work(struct io_round *round);

/* The first starts the messages, and the second is for when none is unfinished. After its error no
 * further round is possible. */
void io_round_exchange(struct io_round *round);
int io_round_end_exchange(struct io_round *round);
