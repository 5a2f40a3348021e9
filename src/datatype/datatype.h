/* Datatypes: what the layers above need to move typed data. Sizes and offsets are 64-bit. */
#pragma once

#include "base/constants.h"
#include "base/error.h"
#include "base/object.h"
#include "datatype/dataloop.h"
#include "datatype/number_format.h"

#include <assert.h>
#include <sys/uio.h>

enum { DATATYPE_DEPTH_LIMIT = 2048 }; /* of constructors nested in each other */

struct attribute;
struct device_tree;

/* The groups of basic types by which the standard says where an op is defined. */
enum type_family {
    FAMILY_NONE,
    FAMILY_INTEGER,
    FAMILY_REAL,
    FAMILY_COMPLEX, /* two numbers */
    FAMILY_LOGICAL,
    FAMILY_BYTE,
    FAMILY_PAIR /* a value and an index, whose types are in the contents */
};

/* How the blocks of a type follow each other in memory, from best to worst. */
enum block_order { BLOCKS_ASCEND, BLOCKS_OVERLAP, BLOCKS_GO_BACK };

/* Libraries disagree on a derived type's bounds, and a program gets those that it was built for. */
enum bounds_rule { BOUNDS_OF_STANDARD, BOUNDS_OF_MPICH, BOUNDS_OF_OPENMPI, BOUNDS_RULES };
extern enum bounds_rule datatype_bounds_rule;

/* The constructor call that made a type, as MPI_Type_get_contents returns it. */
struct datatype_contents {
    int combiner;
    enum bounds_rule rule; /* of the process that made the call */
    bool large;            /* it was the large-count form */
    int64_t number_count, type_count;
    int64_t *numbers; /* all its integers, counts and addresses, in the order of the arguments */
    struct datatype **types;
};

struct datatype {
    struct object object;
    int64_t size; /* packed bytes in one element */
    int64_t lower_bound, extent;
    int64_t true_lower_bound, true_extent;
    int64_t contiguous_size; /* see datatype_is_contiguous */
    /* Any number of elements is one run of bytes, in packed order, from true_lower_bound on. */
    bool contiguous;
    bool committed;
    bool permanent; /* predefined, with or without a name */
    bool has_lower_marker, has_upper_marker;
    enum block_order order;    /* within one element */
    enum number_format format; /* this and `family` are set in the types that `basic` points to */
    enum type_family family;
    /* The one predefined type, perhaps a pair, that all the data has. NULL if there is none. */
    struct datatype *basic;
    int64_t runs;          /* of memory in one element, at most */
    int64_t elements;      /* basic ones in one element; a pair has two */
    int64_t external_size; /* of one element in external32 */
    struct attribute *attributes;
    uint64_t signature_hash;          /* see datatype/signature_hash.h; 0 until it is needed */
    struct device_tree *device_trees; /* copies of its dataloop; see accelerator/enqueue_tree.h */

    /* The rest is private to this layer. */
    struct dataloop buffer_loop;  /* any number of elements; its count is unused */
    struct dataloop element_loop; /* one element */
    struct dataloop_sequence *sequences;
    int alignment, depth;
    int handles; /* the program's share of the references */
    struct datatype_contents contents;
    const char *name;  /* NULL if it has none */
    char *given_name;  /* the memory of a name that the program set */
    int64_t walk_mark; /* for walks that visit each constituent once; 0 between them */
};

extern struct datatype datatype_table[OBJECT_FIRST_DYNAMIC];

/* The predefined type with this index, such as WEFT_BYTE. */
static inline struct datatype *datatype_predefined(uint32_t index)
{
    return &datatype_table[index];
}

/* For messages: its name, or a phrase if it has none. */
const char *datatype_label(const struct datatype *type);

void datatype_destroy(struct object *object);

/* Set by the layer that gives types their `device_trees`. */
extern void (*datatype_retire_device_trees)(struct device_tree *trees);

static inline void datatype_retain(struct datatype *type)
{
    object_retain(&type->object, datatype_destroy);
}

static inline void datatype_release(struct datatype *type)
{
    object_release(&type->object, datatype_destroy);
}

/* Gives the program another handle, which it must free unless the type is predefined. */
static inline struct datatype *datatype_new_handle(struct datatype *type)
{
    if (!type->permanent) {
        type->handles++;
        datatype_retain(type);
    }
    return type;
}

/* Whether the first `size` packed bytes of a buffer are one run of memory. Besides a contiguous
 * type, that holds for one element that is solid but has a larger extent, as a slab of an array. */
static inline bool datatype_is_contiguous(const struct datatype *type, int64_t size)
{
    return size <= type->contiguous_size;
}

/* Where contiguous data begins. Integer arithmetic, as MPI_BOTTOM is a null pointer. */
static inline char *datatype_start(const struct datatype *type, const void *buffer)
{
    return (char *)((uintptr_t)buffer + (uintptr_t)type->true_lower_bound);
}

/* These four see a buffer as the stream of its packed bytes, and work on `size` of them from
 * `offset` on. Both may fall anywhere, also inside a basic element; the caller keeps them within
 * its count. They keep no state, so pieces may come in any order, and they cannot fail. */
void datatype_pack(const struct datatype *type, const void *buffer, int64_t offset, void *packed,
                   int64_t size);
void datatype_unpack(const struct datatype *type, void *buffer, int64_t offset, const void *packed,
                     int64_t size);
void datatype_copy(const struct datatype *from_type, const void *from,
                   const struct datatype *to_type, void *to, int64_t offset, int64_t size);

/* Whether the packed bytes up to `end` are moved about as fast a few kilobytes at a time. */
bool datatype_suits_short_steps(const struct datatype *type, int64_t end);

/* Lists at most `*count` runs of memory, sets `*count`, and returns how many bytes they cover. */
int64_t datatype_to_iovec(const struct datatype *type, const void *buffer, int64_t offset,
                          int64_t size, struct iovec *runs, int *count);

/* The memory that `count` elements touch: `*size` bytes, from `*low` bytes past the buffer on.
 * False if that is beyond 64 bits. */
bool datatype_span(const struct datatype *type, int64_t count, int64_t *low, int64_t *size);

COLD int datatype_overflow_error(const struct datatype *type, int64_t count);

/* The packed size of `count` elements. Refuses one that is beyond 64 bits. */
static inline int datatype_packed_size(const struct datatype *type, int64_t count, int64_t *size)
{
    if (UNLIKELY(__builtin_mul_overflow(count, type->size, size)))
        return error_nonzero(datatype_overflow_error(type, count));
    return 0;
}

/* How many of the type at `index` in its contents one element of a derived or pair type holds; 0 if
 * they have no data. */
static inline int64_t datatype_copies_of(const struct datatype *type, int64_t index)
{
    const struct datatype_contents *contents = &type->contents;
    if (contents->types[index]->size == 0)
        return 0;
    if (contents->combiner == WEFT_COMBINER_STRUCT)
        return contents->numbers[1 + index];
    return type->family == FAMILY_PAIR ? 1 : type->size / contents->types[index]->size;
}
