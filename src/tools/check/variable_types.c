/* Compares the basic elements of a buffer with the scalars of the variable that it lies in. */
#include "datatype/signature.h"
#include "tools/check/variables.h"

#include <string.h>

enum { ELEMENT_LIMIT = 64, LONGEST_INTEGER = 8 };

/* DWARF's numbers. */
enum {
    ENCODING_BOOLEAN = 2,
    ENCODING_COMPLEX = 3,
    ENCODING_FLOAT = 4,
    ENCODING_SIGNED = 5,
    ENCODING_UNSIGNED = 7,
};

enum scalar_class {
    SCALAR_ANYTHING, /* characters, which programs use as raw memory; unions; what is not known */
    SCALAR_PADDING,
    SCALAR_REAL,
    SCALAR_SIGNED,
    SCALAR_UNSIGNED,
    SCALAR_INTEGER, /* of either kind */
};

/* What lies at one byte. */
struct scalar {
    enum scalar_class class;
    uint64_t size;
    bool starts_here;
    const char *name;
};

static struct scalar scalar_at(struct dwarf_entry *type, uint64_t offset);

static struct scalar scalar_of_base_type(struct dwarf_entry *type, uint64_t size, uint64_t offset)
{
    uint64_t encoding = 0;
    enum scalar_class class = SCALAR_ANYTHING;
    dwarf_number(type, DWARF_AT_ENCODING, &encoding);
    if (encoding == ENCODING_FLOAT || encoding == ENCODING_COMPLEX)
        class = SCALAR_REAL;
    else if (size > 1 && size <= LONGEST_INTEGER)
        class = encoding == ENCODING_SIGNED     ? SCALAR_SIGNED
                : encoding == ENCODING_UNSIGNED ? SCALAR_UNSIGNED
                : encoding == ENCODING_BOOLEAN  ? SCALAR_INTEGER
                                                : SCALAR_ANYTHING;
    if (encoding == ENCODING_COMPLEX && size > 1)
        size /= 2;
    return (struct scalar){class, size, offset % size == 0, libdw.name(type)};
}

/* Of max_align_t, which is raw memory too. The struct itself has no name. */
static bool is_alignment_member(struct dwarf_entry *member)
{
    const char *name = libdw.name(member);
    return name && name[0] == '_' && strstr(name, "max_align");
}

static struct scalar scalar_in_structure(struct dwarf_entry *structure, uint64_t offset)
{
    struct scalar between_members = {.class = SCALAR_PADDING};
    DWARF_FOR_EACH_CHILD (member, structure) {
        int tag = libdw.tag(member);
        if ((tag != DWARF_MEMBER && tag != DWARF_BASE_CLASS) ||
            dwarf_has(member, DWARF_AT_DECLARATION))
            continue;
        struct dwarf_entry type;
        uint64_t start, size;
        if (dwarf_has(member, DWARF_AT_BIT_SIZE) || !dwarf_type_of(member, &type) ||
            !dwarf_number(member, DWARF_AT_MEMBER_LOCATION, &start) || libdw.size(&type, &size)) {
            between_members.class = SCALAR_ANYTHING;
        } else if (is_alignment_member(member)) {
            return (struct scalar){0};
        } else if (offset >= start && offset - start < size) {
            struct scalar scalar = scalar_at(&type, offset - start);
            if (scalar.class != SCALAR_PADDING) /* a later member may use a base's padding */
                return scalar;
        }
    }
    return between_members;
}

/* Programs use an array of uint64_t or the like as aligned raw memory, and __m128i holds integers
 * of any size. */
static bool is_raw_memory(struct dwarf_entry *array)
{
    if (dwarf_has(array, DWARF_AT_GNU_VECTOR))
        return true;
    struct dwarf_entry element;
    void *attribute = libdw.attribute(array, DWARF_AT_TYPE, &(struct dwarf_entry){0});
    const char *name = libdw.reference(attribute, &element) ? libdw.name(&element) : NULL;
    return name && strncmp(name, "uint", strlen("uint")) == 0;
}

/* An offset beyond the type's size is in a later element of an array of it. */
static struct scalar scalar_at(struct dwarf_entry *type, uint64_t offset)
{
    struct dwarf_entry element;
    uint64_t size;
    int tag = libdw.tag(type);
    if (dwarf_has(type, DWARF_AT_DATA_LOCATION) || libdw.size(type, &size) != 0 || size == 0)
        return (struct scalar){0};
    offset %= size;
    if (tag == DWARF_BASE_TYPE)
        return scalar_of_base_type(type, size, offset);
    if (tag == DWARF_ENUMERATION && size > 1)
        return (struct scalar){SCALAR_INTEGER, size, offset == 0, "an enumeration"};
    if (tag == DWARF_STRUCTURE || tag == DWARF_CLASS)
        return scalar_in_structure(type, offset);
    if (tag == DWARF_ARRAY && !is_raw_memory(type) && dwarf_type_of(type, &element))
        return scalar_at(&element, offset);
    return (struct scalar){0};
}

/* Programs give the size of anything in bytes or characters, and keep halves in integers. */
static enum scalar_class class_of(const struct datatype *basic)
{
    if (basic->family == FAMILY_LOGICAL)
        return SCALAR_INTEGER;
    if (basic->size == 1 || (basic->size == 2 && basic->family == FAMILY_REAL) ||
        basic->format == NUMBER_HALF || basic->format == NUMBER_INT128)
        return SCALAR_ANYTHING;
    if (basic->family == FAMILY_REAL || basic->family == FAMILY_COMPLEX)
        return SCALAR_REAL;
    uint32_t index = basic->object.index;
    if (basic->family != FAMILY_INTEGER || index == WEFT_AINT || index == WEFT_COUNT ||
        index == WEFT_OFFSET)
        return SCALAR_INTEGER;
    return basic->format >= NUMBER_UINT8 ? SCALAR_UNSIGNED : SCALAR_SIGNED;
}

static bool classes_match(enum scalar_class one, enum scalar_class other)
{
    return one == other || (MIN(one, other) >= SCALAR_SIGNED && MAX(one, other) == SCALAR_INTEGER);
}

struct type_comparison {
    struct variable variable;
    const struct span *span;
    int64_t packed; /* bytes that have been passed */
    int elements;
    struct type_mismatch *mismatch;
};

static bool element_fits(struct type_comparison *comparison, const struct datatype *basic,
                         uintptr_t address)
{
    struct variable *variable = &comparison->variable;
    uint64_t size = basic->family == FAMILY_COMPLEX ? basic->size / 2 : basic->size;
    if (address < variable->start || address + size > variable->end)
        return true;
    size_t offset = address - variable->start;
    struct scalar scalar = scalar_at(&variable->type, offset);
    if (scalar.class == SCALAR_PADDING) {
        scalar = scalar_at(&variable->type, offset + size - 1);
        scalar.starts_here = false;
    }
    if (scalar.class <= SCALAR_PADDING || !scalar.name ||
        (scalar.starts_here && scalar.size == size && classes_match(scalar.class, class_of(basic))))
        return true;
    *comparison->mismatch = (struct type_mismatch){basic, scalar.name, scalar.starts_here, offset};
    return false;
}

static bool compare_elements(void *context, struct datatype *basic, int64_t count)
{
    struct type_comparison *comparison = context;
    for (int64_t i = 0; i < count && class_of(basic) != SCALAR_ANYTHING; i++) {
        struct iovec place;
        datatype_to_iovec(comparison->span->type, (void *)comparison->span->address,
                          comparison->packed + i * basic->size, 1, &place, &(int){1});
        if (!element_fits(comparison, basic, (uintptr_t)place.iov_base) ||
            ++comparison->elements >= ELEMENT_LIMIT)
            return false;
    }
    comparison->packed += count * basic->size;
    return class_of(basic) != SCALAR_ANYTHING || ++comparison->elements < ELEMENT_LIMIT;
}

bool variable_find_mismatch(const struct variable *variable, const struct span *span,
                            struct type_mismatch *mismatch)
{
    struct type_comparison comparison = {*variable, span, .mismatch = mismatch};
    mismatch->basic = NULL;
    if (variable->has_type)
        signature_walk(span->type, span->count, compare_elements, &comparison);
    return mismatch->basic != NULL;
}
