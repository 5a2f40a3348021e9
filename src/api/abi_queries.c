/* The MPI_Abi_ calls. Weft knows how Fortran lays out its types, so nobody needs to tell it. */
#include "api/calls.h"
#include "comm/calls.h"

#include <string.h>
#include <strings.h>

#ifndef ABI_STANDARD
/* Programs that choose a module by ABI must not take another one for the standard's. */
enum { MPI_ABI_VERSION = -1, MPI_ABI_SUBVERSION = -1 };
#endif

struct abi_info_entry {
    const char *key, *value;
};

static const struct abi_info_entry c_entries[] = {
    {"mpi_aint_size", "8"},
    {"mpi_count_size", "8"},
    {"mpi_offset_size", "8"},
};

static const struct abi_info_entry fortran_entries[] = {
    {"mpi_logical_size", "4"},
    {"mpi_integer_size", "4"},
    {"mpi_real_size", "4"},
    {"mpi_double_precision_size", "8"},
    {"mpi_logical1_supported", "true"},
    {"mpi_logical2_supported", "true"},
    {"mpi_logical4_supported", "true"},
    {"mpi_logical8_supported", "true"},
    {"mpi_logical16_supported", "true"},
    {"mpi_integer1_supported", "true"},
    {"mpi_integer2_supported", "true"},
    {"mpi_integer4_supported", "true"},
    {"mpi_integer8_supported", "true"},
    {"mpi_integer16_supported", "true"},
    {"mpi_real2_supported", "true"},
    {"mpi_real4_supported", "true"},
    {"mpi_real8_supported", "true"},
    {"mpi_real16_supported", "true"},
    {"mpi_complex4_supported", "true"},
    {"mpi_complex8_supported", "true"},
    {"mpi_complex16_supported", "true"},
    {"mpi_complex32_supported", "true"},
    {"mpi_double_complex_supported", "true"},
};

static int info_of(const struct abi_info_entry *entries, size_t count, struct info **info)
{
    TRY(weft_info_create(info));
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = weft_info_set(*info, entries[i].key, entries[i].value);
    if (error)
        weft_info_free(info);
    return error;
}

int adapt_abi_get_version(int *abi_major, int *abi_minor)
{
    *abi_major = MPI_ABI_VERSION;
    *abi_minor = MPI_ABI_SUBVERSION;
    return 0;
}

int adapt_abi_get_info(struct info **info)
{
    return info_of(c_entries, COUNT_OF(c_entries), info);
}

int adapt_abi_get_fortran_info(struct info **info)
{
    return info_of(fortran_entries, COUNT_OF(fortran_entries), info);
}

/* A compiler may lack an optional type that Weft has, but not disagree with it otherwise. */
int adapt_abi_set_fortran_info(struct info *info)
{
    for (const struct abi_info_entry *entry = fortran_entries;
         entry < fortran_entries + COUNT_OF(fortran_entries); entry++) {
        char value[16];
        bool present;
        TRY(weft_info_get(info, entry->key, sizeof value - 1, value, &present));
        if (present && strcasecmp(value, entry->value) != 0 && strcasecmp(value, "false") != 0)
            return fail(WEFT_ERR_ABI,
                        "%s is %s, but in Weft it is %s; compile the Fortran code with the "
                        "compiler's default kinds",
                        entry->key, value, entry->value);
    }
    return 0;
}

enum { LARGEST_LOGICAL = 16 };

static const char true_bytes[LARGEST_LOGICAL] = {1}, false_bytes[LARGEST_LOGICAL] = {0};

static int check_logical_size(int size)
{
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)))
        return fail(WEFT_ERR_ARG, "logical_size is %d; it must be 1, 2, 4, 8 or 16", size);
    return 0;
}

int adapt_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
                                   bool *is_set)
{
    TRY(check_logical_size(logical_size));
    memcpy(logical_true, true_bytes, (size_t)logical_size);
    memcpy(logical_false, false_bytes, (size_t)logical_size);
    *is_set = true;
    return 0;
}

int adapt_abi_set_fortran_booleans(int logical_size, void *logical_true, void *logical_false)
{
    TRY(check_logical_size(logical_size));
    if (memcmp(logical_true, true_bytes, (size_t)logical_size) != 0 ||
        memcmp(logical_false, false_bytes, (size_t)logical_size) != 0)
        return fail(WEFT_ERR_ABI, "in Weft .TRUE. is 1 and .FALSE. is 0; compile the Fortran code "
                                  "so that it uses these values");
    return 0;
}
