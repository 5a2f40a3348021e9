/* Functions of the program that Weft calls. The entry layer pairs each with an `invoke` function
 * for the caller's ABI and language, which converts the arguments and releases the global lock
 * during the call. So other MPI calls may have run by the time `invoke` returns. */
#pragma once

#include "base/object.h"

struct datatype;
struct status;

typedef void (*user_function)(void);

struct reduce_callback {
    user_function function;
    void (*invoke)(user_function function, const void *in, void *inout, int64_t count,
                   struct datatype *type);
};

/* `object` is NULL for a file that failed to open. `error` is as the core made it. */
struct error_callback {
    user_function function;
    /* Gives the code as the function has left it. */
    int (*invoke)(user_function function, struct object *object, int error);
};

/* How an attribute's value was stored, which decides what another language reads. */
enum attribute_form { ATTRIBUTE_POINTER, ATTRIBUTE_ADDRESS_INTEGER, ATTRIBUTE_INTEGER };

struct attribute_value {
    enum attribute_form form;
    union {
        void *pointer;
        intptr_t address;
        int integer;
    };
};

/* With no `invoke`, the attribute is not copied. */
struct copy_callback {
    user_function function;
    int (*invoke)(user_function function, struct object *object, int keyval, void *extra_state,
                  struct attribute_value *value, struct attribute_value *copy, bool *copied);
};

/* With no `invoke`, there is nothing to do. */
struct delete_callback {
    user_function function;
    int (*invoke)(user_function function, struct object *object, int keyval, void *extra_state,
                  struct attribute_value *value);
};

/* The three functions of a generalized request. */
struct query_callback {
    user_function function;
    int (*invoke)(user_function function, void *extra_state, struct status *status);
};

struct free_callback {
    user_function function;
    int (*invoke)(user_function function, void *extra_state);
};

struct cancel_callback {
    user_function function;
    int (*invoke)(user_function function, void *extra_state, bool complete);
};

/* A data representation's functions. With no `invoke`, native data needs no conversion. */
struct conversion_callback {
    user_function function;
    int (*invoke)(user_function function, void *user_buffer, struct datatype *type, int64_t count,
                  void *file_buffer, int64_t position, void *extra_state);
};

struct extent_callback {
    user_function function;
    int (*invoke)(user_function function, struct datatype *type, int64_t *extent,
                  void *extra_state);
};

/* A tool's functions for events. With no `invoke`, the tool gave none. */
struct event_instance;
struct event_registration;

struct event_callback {
    user_function function;
    void (*invoke)(user_function function, struct event_instance *instance,
                   struct event_registration *registration, int safety, void *user_data);
};

struct event_free_callback {
    user_function function;
    void (*invoke)(user_function function, struct event_registration *registration, int safety,
                   void *user_data);
};

struct event_dropped_callback {
    user_function function;
    void (*invoke)(user_function function, int64_t count, struct event_registration *registration,
                   int source, int safety, void *user_data);
};
