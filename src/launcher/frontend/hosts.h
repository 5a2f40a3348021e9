/* Lists of hosts, from the command line, a hostfile or Slurm. Bad input gives an error. */
#pragma once

#include "launcher/common/string_list.h"

enum { HOST_LIMIT = 4096, HOST_ENTRY_LIMIT = 65536, HOST_NAME_LIMIT = 255 };
enum { HOSTFILE_LIMIT = 16 * MIB };

/* A host may have several entries, but not two in a row: those are added up. */
struct host_list {
    struct string_list names;
    int *slots;
    int mentions; /* of names; one that repeats the last does not lengthen the list */
    bool counted; /* some entry says how many slots it has, or is repeated */
};

/* Adds "a,b:2,node[01-16]:4,[::1]:2". `place` leads the message of an error. */
int hosts_parse(struct host_list *list, const char *text, const char *place);

/* Lines are "host", "host:2" or "host slots=2". */
int hosts_read_file(struct host_list *list, const char *path);

bool hosts_in_slurm_job(void);
int hosts_from_slurm(struct host_list *list);

/* Whether the name plainly means this host. Asks no name server, which might not answer. */
bool hosts_is_local(const char *name);

const char *hosts_own_name(void);
