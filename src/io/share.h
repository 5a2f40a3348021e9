/* One rank's part in one window of a collective access, as it is told to the window's aggregator.
 */
#pragma once

#include "io/view.h"

/* Memory that grows, and is kept from round to round. */
struct bytes {
    char *data;
    int64_t size, capacity;
};

/* Sets the size, and keeps the data. */
int bytes_resize(struct bytes *bytes, int64_t size);

struct share {
    struct view view; /* only its displacement and layout */
    int64_t position, size;
};

/* A small layout is told as it is. Of a large one, only the runs of the share are. */
struct share_writer {
    const struct view *view;
    void *layout; /* serialised; NULL if it is large */
    int64_t layout_size;
};

int share_writer_open(struct share_writer *writer, const struct view *view);
void share_writer_close(struct share_writer *writer);

/* Appends the description of a part of the view's stream that ascends. */
int share_write(const struct share_writer *writer, int64_t position, int64_t size,
                struct bytes *out);

/* Refuses a share that does not lie from `low` up to `high` in the file. Otherwise the caller
 * releases share->view.layout. */
int share_read(const char *description, int64_t description_size, int64_t size, int64_t low,
               int64_t high, struct share *share);
