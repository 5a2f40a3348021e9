/* The command line, in the spellings of both Open MPI and MPICH. */
#pragma once

#include "launcher/common/job.h"
#include "launcher/frontend/hosts.h"

/* Which of the launcher's variables a program gets. */
struct inheritance {
    enum { INHERIT_UNSAID, INHERIT_ALL, INHERIT_LISTED } kind;
    struct strings names;
};

/* What stands between two colons. */
struct section {
    int size;           /* 0 if not given */
    int argument_count; /* this many words are the program and its arguments, even colons */
    struct strings arguments, settings;
    struct inheritance inheritance;
    const char *directory;
    struct host_list hosts;
};

struct options {
    struct section *sections;
    int section_count;
    struct strings settings;        /* NAME=value, for all ranks */
    struct host_list hosts;         /* for the sections that name none */
    struct inheritance inheritance; /* likewise */
    int ranks_per_host;             /* 0 if not given */
    bool round_robin, scatter, tag_output, verbose;
    enum binding binding;
    int cores_per_rank, universe_size;
    int time_limit; /* in seconds, or 0 */
};

/* Exits on a mistake, and after --help or --version. Applies --set to `parameters` as well. */
void options_parse(struct options *options, char **words);

/* Sets a parameter here and for the ranks. `source` leads the message of a refusal. */
void options_set_parameter(struct options *options, const char *name, const char *value,
                           const char *source);
