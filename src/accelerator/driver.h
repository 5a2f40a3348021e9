/* All that Weft needs of a vendor's driver. accelerator/cuda.c is the one that exists.
 *
 * Addresses have no tags here. Any thread may call, whatever context it has current. A function
 * that returns an int gives 0, or an error that names the driver's call. Only those that say so may
 * wait for the device, and so must not be called under a lock. */
#pragma once

#include "base/compiler.h"

enum { IPC_HANDLE_SIZE = 64 };

/* One allocation of a device's memory. */
struct allocation {
    void *context;
    uint64_t context_id, id; /* neither is ever used again, as contexts and addresses are */
    int ordinal;
    uintptr_t start;
    size_t size;
    bool has_handle; /* for other processes */
    bool is_managed;
    bool is_of_context;   /* and not only of its device */
    bool has_late_copies; /* see `finish_copies` */
};

/* Copies `rows` runs of `size` bytes. */
struct row_copy {
    uintptr_t from, to;
    size_t size, rows, from_stride, to_stride;
    bool is_from_host; /* known to be */
};

struct kernel_launch {
    void *kernel;
    unsigned blocks, threads;
    void *arguments; /* the kernel's only parameter, a struct; it is copied at once */
};

struct driver {
    const char *library; /* how the name of its file begins */
    const char *node;    /* a file that exists on hosts that have such a device */

    /* Binds the library, which the program has loaded. Does not initialise it. */
    int (*load)(const char *path);

    /* `allocation->context` is NULL for the host's memory, which has no size or id unless it is
     * pinned.
     */
    int (*query)(uintptr_t address, struct allocation *allocation);
    /* A number that is the same for one device in all processes. */
    int (*identify)(int ordinal, uint64_t *identity);
    /* The program's blocking copies may return before they are done. This makes later ones wait,
     * and waits for a while for those that are under way. */
    int (*finish_copies)(const struct allocation *allocation);

    int (*allocate)(void *context, size_t size, bool pinned, uintptr_t *address);
    void (*release)(void *context, uintptr_t address, bool pinned); /* waits */

    int (*get_handle)(void *context, uintptr_t start, char handle[IPC_HANDLE_SIZE]);
    int (*open_handle)(void *context, const char handle[IPC_HANDLE_SIZE], uintptr_t *start);
    void (*close_handle)(void *context, uintptr_t start); /* waits */

    /* `image` is the text of a module. Waits. */
    int (*load_kernel)(void *context, const char *image, const char *name, void **kernel);

    /* A stream does its work in order, and never waits for the program's. */
    int (*create_stream)(void *context, void **stream);
    int (*copy)(void *context, void *stream, const struct row_copy *copy);
    int (*launch)(void *context, void *stream, const struct kernel_launch *launch);
    /* Creates `*event` if it is NULL. */
    int (*record_event)(void *context, void *stream, void **event);
    int (*test_event)(void *event, bool *is_reached);
};

extern const struct driver cuda_driver;

/* NULL until the program has loaded one. */
extern const struct driver *_Atomic driver;
