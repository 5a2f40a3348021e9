/* The cases and the buffers of the program for the host's memory. */
#include "bench.h"

#include <stdlib.h>

const struct family families[] = {
    {"messages", message_operations},
    {"datatypes", datatype_operations},
    {"reductions", reduction_operations},
    {"collectives", collective_operations},
    {"windows", window_operations},
    {"files", file_operations},
    {"objects", object_operations},
    {"threads", thread_operations},
    {NULL, NULL},
};

void prepare_process(void)
{
}

void make_buffers(struct trial *trial, enum memory memory, size_t bytes)
{
    (void)memory;
    trial->send = allocate(bytes);
    trial->receive = allocate(bytes);
}

void free_buffers(struct trial *trial, enum memory memory)
{
    (void)memory;
    free(trial->send);
    free(trial->receive);
}

/* Timed steps write and check their data too. */
void set_timing(bool is_timing)
{
    (void)is_timing;
}

void write_values(double *buffer, int count, double first)
{
    for (int index = 0; index < count; index++)
        buffer[index] = first + index;
}

void check_values(struct trial *trial, const double *buffer, int count, double first, int slope)
{
    long mistakes = 0;
    for (int index = 0; index < count; index++)
        mistakes += buffer[index] != first + slope * index;
    trial->wrong |= mistakes > 0;
}
