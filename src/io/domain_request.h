/* In two-phase I/O, what one rank asks of one aggregator, and its encoding. */
#pragma once

#include "io/view.h"

/* Memory that grows, and is kept from round to round. */
struct io_buffer {
    char *data;
    int64_t size, capacity;
};

/* Sets the size, and keeps the data. */
int io_buffer_resize(struct io_buffer *bytes, int64_t size);

int io_buffer_append(struct io_buffer *bytes, const void *data, int64_t size);

/* A part of a view's stream that ascends. An aggregator serves what lies in its own domains. */
struct domain_request {
    struct file_view view; /* only its displacement and layout */
    int64_t position, size;
};

/* The bytes of a request that lie in one file domain. */
struct domain_part {
    int64_t domain;
    int64_t position, size;
    const struct domain_part *next; /* at the rank that asks: for the same aggregator */
};

/* An aggregator gets the rank's whole request or, if that is shorter, the runs in its domains. */
struct domain_request_encoder {
    const struct domain_request *whole;
    void *layout; /* serialised */
    int64_t layout_size;
};

/* Close it also if opening fails. */
int domain_request_encoder_open(struct domain_request_encoder *encoder,
                                const struct domain_request *whole);
void domain_request_encoder_close(struct domain_request_encoder *encoder);

/* Appends the description of a request that has this list of parts. */
int domain_request_encode(const struct domain_request_encoder *encoder,
                          const struct domain_part *parts, struct io_buffer *out);

/* Refuses a request that starts before `low` in the file. Otherwise the caller releases
 * request->view.layout. */
int domain_request_decode(const char *description, int64_t description_size, int64_t low,
                          struct domain_request *request);
