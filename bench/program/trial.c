/* The memory and the objects of a trial. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>

void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory) {
        perror("bench");
        exit(1);
    }
    return memory;
}

void free_objects(struct trial *trial)
{
    for (int index = 0; index < 2; index++)
        if (trial->requests[index] != MPI_REQUEST_NULL)
            MPI_Request_free(&trial->requests[index]);
    if (trial->file != MPI_FILE_NULL)
        MPI_File_close(&trial->file);
    if (trial->window != MPI_WIN_NULL)
        MPI_Win_free(&trial->window);
    if (trial->origins != MPI_GROUP_NULL) {
        MPI_Group_free(&trial->origins);
        MPI_Group_free(&trial->targets);
    }
    if (trial->own_comm != MPI_COMM_NULL)
        MPI_Comm_free(&trial->own_comm);
    if (trial->op != MPI_OP_NULL)
        MPI_Op_free(&trial->op);
    if (trial->type != MPI_DATATYPE_NULL)
        MPI_Type_free(&trial->type);
    free(trial->indices);
    trial->indices = NULL;
    trial->comm = MPI_COMM_WORLD;
}
