/* Every call that reads or writes a file, behind one pair of functions. */
#pragma once

#include "errors.h"

enum file_form {
    PLAIN_AT,
    PLAIN,
    PLAIN_SHARED,
    PLAIN_AT_ALL,
    PLAIN_ALL,
    PLAIN_ORDERED,
    I_AT,
    I_PLAIN,
    I_SHARED,
    I_AT_ALL,
    I_ALL,
    SPLIT_AT_ALL,
    SPLIT_ALL,
    SPLIT_ORDERED,
    FILE_FORMS
};

static inline bool uses_shared_pointer(enum file_form form)
{
    return form == PLAIN_SHARED || form == PLAIN_ORDERED || form == I_SHARED ||
           form == SPLIT_ORDERED;
}

/* An explicit offset is 0. */
struct file_access {
    MPI_File file;
    enum file_form form;
    bool writes;
    void *buffer;
    int count;
    MPI_Datatype type;
};

#define FILE_DATA access->buffer, access->count, access->type
#define FILE_FORM(wanted, prefix, suffix, ...)                                                     \
    if (access->form == (wanted))                                                                  \
    return access->writes ? MPI_File_##prefix##write##suffix(access->file, __VA_ARGS__)            \
                          : MPI_File_##prefix##read##suffix(access->file, __VA_ARGS__)

/* Does nothing for a blocking form. */
static inline int start_access(const struct file_access *access, MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
    FILE_FORM(I_AT, i, _at, 0, FILE_DATA, request);
    FILE_FORM(I_PLAIN, i, , FILE_DATA, request);
    FILE_FORM(I_SHARED, i, _shared, FILE_DATA, request);
    FILE_FORM(I_AT_ALL, i, _at_all, 0, FILE_DATA, request);
    FILE_FORM(I_ALL, i, _all, FILE_DATA, request);
    FILE_FORM(SPLIT_AT_ALL, , _at_all_begin, 0, FILE_DATA);
    FILE_FORM(SPLIT_ALL, , _all_begin, FILE_DATA);
    FILE_FORM(SPLIT_ORDERED, , _ordered_begin, FILE_DATA);
    return MPI_SUCCESS;
}

static inline int end_access(const struct file_access *access, MPI_Request *request,
                             MPI_Status *status)
{
    FILE_FORM(PLAIN_AT, , _at, 0, FILE_DATA, status);
    FILE_FORM(PLAIN, , , FILE_DATA, status);
    FILE_FORM(PLAIN_SHARED, , _shared, FILE_DATA, status);
    FILE_FORM(PLAIN_AT_ALL, , _at_all, 0, FILE_DATA, status);
    FILE_FORM(PLAIN_ALL, , _all, FILE_DATA, status);
    FILE_FORM(PLAIN_ORDERED, , _ordered, FILE_DATA, status);
    FILE_FORM(SPLIT_AT_ALL, , _at_all_end, access->buffer, status);
    FILE_FORM(SPLIT_ALL, , _all_end, access->buffer, status);
    FILE_FORM(SPLIT_ORDERED, , _ordered_end, access->buffer, status);
    return MPI_Wait(request, status);
}

/* For a file of all ranks, whose runs of `run` ints take turns. With a run of 0, each sees all. */
static inline void interleave_view(MPI_File file, int run, const char *representation)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Datatype block, spaced;
    MPI_Type_contiguous(run ? run : 1, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, (run ? run * size : 1) * (MPI_Aint)sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    CHECK_WORKS(MPI_File_set_view(file, (MPI_Offset)sizeof(int) * run * rank, MPI_INT, spaced,
                                  representation, MPI_INFO_NULL));
    MPI_Type_free(&spaced);
    MPI_Type_free(&block);
}
