#include "commands/common/status_reader.h"

#include "diagnostics/python_stack.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_THREADS = 4096 };

static bool peek(const struct status_reader *reader, uint64_t address, void *bytes, size_t size)
{
    return process_vm_readv(reader->pid, &(struct iovec){bytes, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

/* 0 if it cannot be read. */
static uint64_t peek_word(const struct status_reader *reader, uint64_t address)
{
    uint64_t word;
    return peek(reader, address, &word, sizeof word) ? word : 0;
}

static const char *proc_path(pid_t pid, const char *name)
{
    static char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return path;
}

static uintptr_t find_status_page(DIR *descriptors)
{
    static const char prefix[] = "/memfd:" STATUS_PAGE_NAME;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        char target[128] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            strncmp(target, prefix, sizeof prefix - 1) == 0)
            return strtoull(target + sizeof prefix - 1, NULL, 16);
    }
    return 0;
}

/* Sums over the rank's VCIs, and returns the pending count. */
static int64_t read_counts(const struct status_reader *reader, const struct status_page *seen,
                           struct message_counts *sum)
{
    int64_t pending = 0;
    *sum = (struct message_counts){0};
    for (int vci = 0; vci < VCI_LIMIT; vci++) {
        struct message_counts part;
        int32_t count;
        int64_t offset = seen->vci_offsets[vci];
        if ((vci == 0 || offset) &&
            peek(reader, seen->counts_address + offset, &part, sizeof part) &&
            peek(reader, seen->pending_count_address + offset, &count, sizeof count)) {
            message_counts_add(sum, &part);
            pending += count;
        }
    }
    return MAX(pending, 0);
}

enum status_reader_start status_reader_start(struct status_reader *reader, pid_t pid)
{
    *reader = (struct status_reader){.pid = pid, .began = clock_now()};
    DIR *descriptors = opendir(proc_path(pid, "fd"));
    if (!descriptors)
        return errno == ENOENT ? STATUS_READER_NO_PAGE : STATUS_READER_REFUSED;
    reader->address = find_status_page(descriptors);
    closedir(descriptors);
    if (!reader->address)
        return STATUS_READER_NO_PAGE;
    const struct status_page *first = &reader->first;
    bool is_valid = peek(reader, reader->address, &reader->first, sizeof *first) &&
                    first->version == STATUS_PAGE_VERSION && first->rank >= 0 &&
                    first->rank < first->size;
    if (is_valid)
        read_counts(reader, first, &reader->first_counts);
    return is_valid ? STATUS_READER_READY : STATUS_READER_REFUSED;
}

/* The first thread that is in MPI, or 0. The list may change meanwhile, hence the limit. */
static uint64_t find_thread_inside(const struct status_reader *reader,
                                   const struct status_page *seen)
{
    uint64_t thread = seen->first_thread;
    for (int left = MOST_THREADS; thread && left > 0; left--) {
        uint64_t lock = 0, next = 0;
        uint32_t pauses = 0;
        struct iovec local[] = {
            {&lock, sizeof lock}, {&pauses, sizeof pauses}, {&next, sizeof next}};
        struct iovec remote[] = {{(void *)thread, sizeof lock},
                                 {(void *)(thread + seen->pauses_offset), sizeof pauses},
                                 {(void *)(thread + seen->next_offset), sizeof next}};
        process_vm_readv(reader->pid, local, COUNT_OF(local), remote, COUNT_OF(remote), 0);
        if (lock || pauses)
            return thread;
        thread = next;
    }
    return 0;
}

/* False once the rank has gone. Leaves in `seen` the thread that is of most interest. */
static bool sample(struct status_reader *reader, struct status_page *seen, bool *inside)
{
    if (!peek(reader, reader->address, seen, sizeof *seen) || seen->job != reader->first.job)
        return false;
    uint64_t thread = find_thread_inside(reader, seen);
    *inside = thread != 0;
    seen->thread = seen->waiting_thread ? seen->waiting_thread : thread ? thread : seen->thread;
    reader->samples++;
    reader->samples_inside += *inside;
    return true;
}

void status_reader_sample(struct status_reader *reader)
{
    struct status_page seen;
    bool inside;
    sample(reader, &seen, &inside);
}

static bool is_stopped(pid_t pid)
{
    char line[256] = "";
    FILE *file = fopen(proc_path(pid, "stat"), "re");
    const char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    return name_end && (strncmp(name_end, ") T", 3) == 0 || strncmp(name_end, ") t", 3) == 0);
}

/* Finds the file that is mapped at an address, and where its first byte is. */
static bool find_mapping(pid_t pid, uint64_t address, char path[PATH_MAX], uint64_t *base)
{
    FILE *maps = fopen(proc_path(pid, "maps"), "re");
    char line[PATH_MAX];
    bool found = false;
    while (maps && !found && fgets(line, sizeof line, maps)) {
        uint64_t start, end, offset;
        const char *name = strchr(line, '/');
        if (!name ||
            sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64, &start, &end, &offset) != 3)
            continue;
        line[strcspn(line, "\n")] = '\0';
        if (strcmp(name, path) != 0) {
            snprintf(path, PATH_MAX, "%s", name);
            *base = start - offset;
        }
        found = start <= address && address < end;
    }
    if (maps)
        fclose(maps);
    return found;
}

/* A site in Weft itself, where the call's name is, is what a Fortran call leaves behind. */
static void locate(const struct status_reader *reader, uint64_t site, uint64_t name,
                   const char *python_place, struct rank_status *where)
{
    char path[PATH_MAX] = "", library[PATH_MAX] = "", joined[PATH_MAX + SOURCE_TEXT_SIZE];
    uint64_t base = 0, library_base = 0;
    Elf64_Ehdr header;
    if (!find_mapping(reader->pid, site, path, &base) ||
        !find_mapping(reader->pid, name, library, &library_base) || base == library_base ||
        !peek(reader, base, &header, sizeof header))
        return;
    uint64_t offset = site - 1 - (header.e_type == ET_DYN ? base : 0);
    rank_status_set_place(where, python_join((struct code_address){path, offset}, python_place,
                                             joined, sizeof joined));
}

/* Python's frames show the call's line only until the call returns. */
static void read_call(const struct status_reader *reader, const struct status_page *seen,
                      bool is_in_call, struct rank_status *where)
{
    char python_place[SOURCE_TEXT_SIZE] = "";
    if (is_in_call)
        python_place_read(
            (struct python_thread){reader->pid, seen->python, seen->thread + seen->name_offset},
            python_place);
    uint64_t name = peek_word(reader, seen->thread + seen->name_offset);
    uint64_t site = peek_word(reader, seen->thread + seen->fortran_caller_offset);
    site = site ? site : peek_word(reader, seen->thread + seen->caller_offset);
    if (peek(reader, name, where->call, sizeof where->call) && strncmp(where->call, "MPI", 3) == 0)
        locate(reader, site, name, python_place, where);
    else /* the thread has ended */
        snprintf(where->call, sizeof where->call, "a call");
}

/* A VCI that merges while it is read may be missed. */
static struct message_totals traffic_since(struct message_totals before, struct message_totals now)
{
    if (now.messages < before.messages || now.bytes < before.bytes)
        return (struct message_totals){0, 0};
    return (struct message_totals){now.messages - before.messages, now.bytes - before.bytes};
}

void status_reader_finish(struct status_reader *reader, struct rank_snapshot *snapshot)
{
    struct rank_status *where = &snapshot->where;
    struct status_page seen;
    bool inside;
    where->state = RANK_ENDED;
    if (!sample(reader, &seen, &inside))
        return;
    read_call(reader, &seen, inside || seen.waiting_since, where);
    int64_t now = clock_now();
    bool polls = seen.polling_until > now;
    where->state = is_stopped(reader->pid) ? RANK_STOPPED
                   : seen.waiting_since    ? RANK_WAITING
                   : polls                 ? RANK_POLLING
                   : inside                ? RANK_INSIDE
                                           : RANK_OUTSIDE;
    if (where->state == RANK_WAITING || where->state == RANK_POLLING) {
        memcpy(where->reason, seen.reason, sizeof where->reason);
        snapshot->waited = now - (seen.waiting_since ? seen.waiting_since : seen.polling_since);
    }
    rank_status_sanitize(where);
    struct message_counts counts;
    snapshot->pending = read_counts(reader, &seen, &counts);
    snapshot->pid = reader->pid;
    snapshot->samples = reader->samples;
    snapshot->samples_inside = reader->samples_inside;
    snapshot->span = now - reader->began;
    snapshot->sent = counts.sent;
    snapshot->received = counts.received;
    snapshot->sent_in_span = traffic_since(reader->first_counts.sent, counts.sent);
    snapshot->received_in_span = traffic_since(reader->first_counts.received, counts.received);
    snapshot->unexpected = MAX(counts.unexpected, 0);
    snapshot->backlog = MAX(counts.backlog, 0);
}
