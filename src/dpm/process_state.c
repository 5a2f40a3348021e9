#include "dpm/process_state.h"

#include <assert.h>
#include <stdlib.h>

/* By process number, less the job's size. Connections outlive dpm_stop, so this does too. */
static struct dpm_process *table;
static int capacity;

struct dpm_process *dpm_process_of(int process)
{
    int index = process - this_job.size;
    return index >= 0 && index < capacity ? &table[index] : NULL;
}

/* Makes room for the highest number that process_add can give next. */
static int reserve(void)
{
    int needed = processes.count - this_job.size + 1;
    if (needed <= capacity)
        return 0;
    struct dpm_process *grown = reallocarray(table, needed, sizeof *table);
    if (!grown)
        return fail_no_memory("a process of another job");
    table = grown;
    while (capacity < needed)
        table[capacity++] = (struct dpm_process){0};
    return 0;
}

int dpm_process_add(const struct weft_name *name, const void *address, size_t address_size,
                    const struct job_public_key *key, const struct secret *secret, int *process)
{
    assert(process_find(name) < 0);
    TRY(reserve());
    TRY(process_add(name, address, address_size, secret, process));
    *dpm_process_of(*process) = (struct dpm_process){.key = *key};
    return 0;
}

void dpm_process_forget(int process)
{
    assert(remote_process_of(process)->references == 0);
    *dpm_process_of(process) = (struct dpm_process){0};
    process_forget(process);
}
