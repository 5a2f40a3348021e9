/* Keeps hold of the profiles of this host's ranks (diagnostics/profile/record.h), and sends the
 * front end those of ranks that end before they have delivered them. */
#pragma once

#include "diagnostics/profile/record.h"
#include "launcher/agent/ranks.h"

/* The body of LAUNCHER_MSG_PROFILE_PART, without the zero bytes at its end. A rank's parts come in
 * the order of their kinds. Once rank 0 has written the files, it has only PART_DELIVERED, and the
 * parts of ranks that had not yet heard of it are void. */
struct profile_part {
    enum { PART_JOB, PART_SUMMARY, PART_SITE, PART_FILE, PART_EVENTS, PART_DELIVERED } kind;
    int32_t event_count;
    union {
        struct profile_request job; /* only of rank 0 */
        struct rank_summary summary;
        struct site_summary site;
        struct file_summary file;
        struct timeline_event events[128];
    };
};

bool profile_records_map(const struct local_rank *rank, const struct launcher_message *message);

/* The rank has ended. */
void profile_records_send(const struct local_rank *rank);
