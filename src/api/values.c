#include "api/values.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct argument_label argument_label_of(const char *name, int64_t position)
{
    struct argument_label label;
    if (position < 0)
        snprintf(label.text, sizeof label.text, "%s", name);
    else
        snprintf(label.text, sizeof label.text, "%s[%" PRId64 "]", name, position);
    return label;
}

int refuse_null(const char *name)
{
    return fail(WEFT_ERR_ARG, "%s is a null pointer; it must be a valid address", name);
}

int refuse_negative(int error_class, const char *name, int64_t value, const char *allowed)
{
    return fail(error_class, "%s is %" PRId64 "; it must be 0 or more%s", name, value, allowed);
}

int refuse_rank(int error_class, const char *name, int value, const struct comm *comm,
                const char *allowed)
{
    return fail(error_class, "%s is %d, but the %s has size %d; it must be 0 to %d%s", name, value,
                comm->inter ? "remote group" : "communicator", comm->remote_size,
                comm->remote_size - 1, allowed);
}

int narrow_out(int64_t value, const char *name, int *result)
{
    if (value < INT_MIN || value > INT_MAX)
        return fail(WEFT_ERR_VALUE_TOO_LARGE,
                    "%s is %" PRId64 ", which does not fit in an int; use the call's _c form", name,
                    value);
    *result = (int)value;
    return 0;
}

int darg_in(int darg, const char *name, int *result)
{
    if (darg < 0 && darg != MPI_DISTRIBUTE_DFLT_DARG)
        return refuse_negative(WEFT_ERR_ARG, name, darg, ", or MPI_DISTRIBUTE_DFLT_DARG");
    *result = darg == MPI_DISTRIBUTE_DFLT_DARG ? WEFT_DISTRIBUTE_DFLT_DARG : darg;
    return 0;
}

int darg_out(int darg)
{
    return darg == WEFT_DISTRIBUTE_DFLT_DARG ? MPI_DISTRIBUTE_DFLT_DARG : darg;
}

int view_start_in(MPI_Offset start, const char *name, int64_t *result)
{
    if (start < 0 && start != MPI_DISPLACEMENT_CURRENT)
        return refuse_negative(WEFT_ERR_ARG, name, start, ", or MPI_DISPLACEMENT_CURRENT");
    *result = start < 0 ? WEFT_DISPLACEMENT_CURRENT : start;
    return 0;
}

const struct abi_constant *constant_by_core_value(const struct constant_family *family, int core)
{
    for (const struct abi_constant *constant = family->constants; constant < family->end;
         constant++)
        if (constant->core == core)
            return constant;
    return NULL;
}

static const struct abi_constant *constant_by_abi_value(const struct constant_family *family,
                                                        int abi)
{
    for (const struct abi_constant *constant = family->constants; constant < family->end;
         constant++)
        if (constant->abi == abi)
            return constant;
    return NULL;
}

static int refuse_choice(const struct constant_family *family, int value, const char *name,
                         const char *quantity)
{
    char names[ERROR_DETAIL_SIZE] = "";
    for (const struct abi_constant *constant = family->constants; constant < family->end;
         constant++) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", constant->name);
    }
    return fail(family->error_class, "%s is %d; it must be %s of %s", name, value, quantity, names);
}

int choice_in(const struct constant_family *family, int value, const char *name, int *result)
{
    const struct abi_constant *constant = constant_by_abi_value(family, value);
    if (!constant)
        return refuse_choice(family, value, name, "one");
    *result = constant->core;
    return 0;
}

int choice_out(const struct constant_family *family, int value)
{
    const struct abi_constant *constant = constant_by_core_value(family, value);
    return constant ? constant->abi : MPI_UNDEFINED;
}

int bits_in(const struct constant_family *family, int value, const char *name, int *result)
{
    int unknown = value;
    *result = 0;
    for (const struct abi_constant *constant = family->constants; unknown && constant < family->end;
         constant++) {
        if (value & constant->abi)
            *result |= constant->core;
        unknown &= ~constant->abi;
    }
    return unknown ? refuse_choice(family, value, name, "a union") : 0;
}

int bits_out(const struct constant_family *family, int value)
{
    int result = 0;
    for (const struct abi_constant *constant = family->constants; constant < family->end;
         constant++)
        if (value & constant->core)
            result |= constant->abi;
    return result;
}

/* The keys that programs make are clear of every ABI's predefined ones. */
enum { FIRST_USER_KEYVAL = 1024 };

int keyval_in(int keyval, const char *name, int *result)
{
    if (keyval == MPI_KEYVAL_INVALID)
        return fail(WEFT_ERR_KEYVAL, "%s is MPI_KEYVAL_INVALID; create a key first", name);
    const struct abi_constant *predefined = constant_by_abi_value(&keyval_family, keyval);
    if (!predefined && keyval < FIRST_USER_KEYVAL)
        return fail(WEFT_ERR_KEYVAL, "%s is %d, which is no attribute key; create a key first",
                    name, keyval);
    *result = predefined ? predefined->core : keyval;
    return 0;
}

int keyval_out(int keyval)
{
    return keyval < FIRST_USER_KEYVAL ? choice_out(&keyval_family, keyval) : keyval;
}

/* Codes that programs add count up from LASTCODE, in the ABI and in the core. Any other number,
 * such as a callback may return, travels through the core as its low 30 bits with the UNKNOWN_CODE
 * bit set. */
enum { ADDED_CODES = 1 << 28, UNKNOWN_CODE = 1 << 30 };

int errorcode_in(int code)
{
    const struct abi_constant *predefined = constant_by_abi_value(&error_family, code);
    if (predefined)
        return predefined->core;
    if (code >= MPI_ERR_LASTCODE && code - MPI_ERR_LASTCODE < ADDED_CODES)
        return code - MPI_ERR_LASTCODE + WEFT_ERR_LASTCODE;
    return UNKNOWN_CODE | (code & (UNKNOWN_CODE - 1));
}

int errorcode_out(int code)
{
    code = error_class(code);
    if (code >= UNKNOWN_CODE)
        return code & UNKNOWN_CODE / 2 ? code | INT_MIN : code & ~UNKNOWN_CODE;
    if (code >= WEFT_ERR_LASTCODE)
        return code - WEFT_ERR_LASTCODE + MPI_ERR_LASTCODE;
    const struct abi_constant *predefined = constant_by_core_value(&error_family, code);
    if (predefined)
        return predefined->abi;
    /* A class that is newer than this ABI. */
    return code >= WEFT_T_ERR_CANNOT_INIT ? MPI_T_ERR_INVALID : MPI_ERR_OTHER;
}

int check_key(const char *key, const char *name)
{
    if (!key)
        return fail(WEFT_ERR_INFO_KEY, "%s is a null pointer; it must be a string", name);
    if (strnlen(key, MPI_MAX_INFO_KEY) == MPI_MAX_INFO_KEY)
        return fail(WEFT_ERR_INFO_KEY, "%s '%.32s...' is too long; keys have at most %d characters",
                    name, key, MPI_MAX_INFO_KEY - 1);
    return 0;
}

int string_out(const char *text, char *result, int size)
{
    assert(size > 0);
    size_t length = strnlen(text, (size_t)size - 1);
    memcpy(result, text, length);
    result[length] = '\0';
    return (int)length;
}
