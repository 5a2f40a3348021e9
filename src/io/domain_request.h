/* In two-phase I/O, one rank's part of one file domain, and its encoding for the aggregator. */
#pragma once

#include "io/view.h"

/* Memory that grows, and is kept from round to round. */
struct io_buffer {
    char *data;
    int64_t size, capacity;
};

/* Sets the size, and keeps the data. */
int io_buffer_resize(struct io_buffer *bytes, int64_t size);

struct domain_request {
    struct file_view view; /* only its displacement and layout */
    int64_t position, size;
};

/* A small layout is sent whole. Of a large one, only the runs of the request are sent. */
struct domain_request_encoder {
    const struct file_view *view;
    void *layout; /* serialised; NULL if it is large */
    int64_t layout_size;
};

int domain_request_encoder_open(struct domain_request_encoder *encoder,
                                const struct file_view *view);
void domain_request_encoder_close(struct domain_request_encoder *encoder);

/* Appends the description of a part of the view's stream that ascends. */
int domain_request_encode(const struct domain_request_encoder *encoder, int64_t position,
                          int64_t size, struct io_buffer *out);

/* Refuses a request that does not lie from `low` up to `high` in the file. Otherwise the caller
 * releases request->view.layout. */
int domain_request_decode(const char *description, int64_t description_size, int64_t size,
                          int64_t low, int64_t high, struct domain_request *request);
