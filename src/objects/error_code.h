/* Error classes and codes as the program sees them. Weft's own codes are bare classes. Those that
 * the program adds are above WEFT_ERR_LASTCODE. */
#pragma once

#include "base/callback.h"
#include "base/error.h"

/* The value of MPI_LASTUSEDCODE. */
extern struct attribute_value last_used_error_code;

/* -1 for a number that is no code. */
int error_code_class(int code);

/* Such as "MPI_ERR_RANK"; NULL unless the code is predefined. */
const char *error_code_name(int code);

/* What any error with this code means, or "". */
const char *error_code_meaning(int code);

/* Notes an error that the calling thread is about to give to the program, whether as a result or in
 * a status, so that error_code_describe can tell its detail. */
void error_code_remember(const char *call, int error);

/* MPI_Error_string, for a valid code. */
void error_code_describe(int code, char text[WEFT_MAX_ERROR_STRING]);

/* A code of the given class, or a new class if that is WEFT_UNDEFINED. */
int error_code_add(int class_of_code, int *code);
int error_code_remove(int code, bool is_class);

/* NULL removes the string. */
int error_code_set_string(int code, const char *string);
