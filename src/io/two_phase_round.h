/* The buffers and the local work of each round of two-phase I/O (io/two_phase.h). */
#pragma once

#include "io/disk.h"
#include "io/domain_request.h"

/* The send or receive arguments of an alltoallv of bytes. */
struct alltoallv_buffer {
    struct io_buffer bytes;
    int64_t *sizes, *starts; /* by rank */
};

/* The sizes of a request and its data, which an aggregator is told first. */
struct domain_request_sizes {
    int64_t description, data;
};

struct io_round {
    struct io_access access;
    struct comm *comm;
    int64_t done, size; /* bytes of the access: before this round, and in it */
    struct domain_request_encoder encoder;
    int64_t *tables; /* the memory of all arrays that have an entry for each rank */
    struct domain_request_sizes *sent_sizes, *received_sizes;
    struct alltoallv_buffer descriptions, data; /* of this rank's requests */
    /* The requests to this rank as an aggregator: as received, and decoded (size 0 for none). */
    struct alltoallv_buffer others_descriptions, others_data;
    struct domain_request *requests;
    int64_t domain_offset;
    struct io_buffer packed;          /* holds `data`, unless the program's buffer does */
    struct io_buffer buffer, covered; /* nonzero bytes of `covered` are in some request */
};

/* The round starts as zeros, with its `access` and `comm`. Close it also if opening fails. */
int io_round_open(struct io_round *round);
void io_round_close(struct io_round *round);

/* The first offset that this rank has still to access, or INT64_MAX. */
int64_t io_round_next_offset(const struct io_round *round);

/* Divides the next bytes of the access among the file domains from `offset` on. Fills in
 * `sent_sizes`, `descriptions` and, for a write, `data`. */
int io_round_build_requests(struct io_round *round, int64_t offset);

/* Allocates the buffers for the others' requests and data, by `received_sizes`. */
int io_round_allocate(struct io_round *round);

/* Writes `others_data` to this rank's file domain, or reads it from there. Releases the global lock
 * meanwhile. */
int io_round_access_domain(struct io_round *round);

/* Ends a round, after a read has filled `data`. */
void io_round_advance(struct io_round *round);
