/* What is to run, and where. The launcher works it out, and every agent gets a copy. */
#pragma once

#include "base/mac.h"
#include "launcher/tree/link.h"

enum binding { BIND_AUTO, BIND_NONE, BIND_THREAD, BIND_CORE, BIND_CACHE, BIND_NUMA, BIND_PACKAGE };

/* One of the programs of "a : b". Its ranks follow those of the one before. */
struct application {
    int size;
    bool inherits; /* the job's environment, which -envlist and its kin withhold */
    struct strings arguments;
    struct strings settings; /* NAME=value, on top of the job's environment */
    char *directory;
};

struct job_options {
    uint64_t id;
    struct secret secret;
    int32_t size, universe_size;
    int32_t binding, cores_per_rank;
    int32_t scatter; /* bound ranks are spaced out, not packed */
    int32_t redirect_libraries;
    int32_t fan_out, host_timeout;
    int32_t kill_grace, filter_time;
    int32_t answerable; /* somebody could answer a prompt on the launcher's standard input */
    int32_t terminal;   /* the launcher's standard output is one */
    int32_t verbose;
    int32_t fault_tolerant;
    int32_t slurm; /* agents are started with srun */
};

extern struct job {
    struct job_options options;
    int application_count;
    struct application *applications;
    struct strings environment;
    struct strings hosts; /* the first is the launcher's, and the only one that may have no rank */
    int32_t *host_of;     /* by rank */
    struct strings remote_shell;
    char *agent_path;

    /* This process serves `host`, and answers for the later ones up to, not including, the end. */
    int host, hosts_end;
} job;

int job_application_of(int rank);

/* Ranks count only the hosts that have some, which the launcher's need not. */
int job_first_host_with_ranks(void);

static inline const char *job_host_name_of(int rank)
{
    return job.hosts.items[job.host_of[rank]];
}

/* The body of MESSAGE_JOB for the agent that answers for these hosts. */
void job_encode(struct buffer *body, int host, int hosts_end);

/* Fills `job`. False if the message is malformed. */
bool job_decode(const struct message *message);
