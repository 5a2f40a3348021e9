#include "commands/stack_reader/crash_server.h"

#include "base/clock.h"
#include "bootstrap/abstract_socket.h"
#include "commands/common/crash_list.h"
#include "commands/stack_reader/frame_names.h"
#include "commands/stack_reader/signal_cause.h"
#include "launcher/common/byte_queue.h"
#include "launcher/common/subprocess.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* Other launchers kill all ranks when one dies, so it is kept while more are coming. */
enum { STRAGGLER_MILLISECONDS = 100 };

/* For one rank: until only addresses are given, and until this process gives up. */
enum { NAMING_SECONDS = 5, SERVING_SECONDS = 15 };

static struct byte_queue message_hashes;
static struct crash_list unprinted;
static int kept_ranks, local_size;

static bool receive_record(int connection, struct crash_record *record,
                           int files[CRASH_DESCRIPTORS])
{
    size_t size = CRASH_DESCRIPTORS * sizeof *files;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(CRASH_DESCRIPTORS * sizeof *files)];
    struct msghdr message = {.msg_iov = &(struct iovec){record, sizeof *record},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(connection, &message, MSG_WAITALL) != sizeof *record)
        return false;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (!rights || rights->cmsg_type != SCM_RIGHTS || rights->cmsg_len != CMSG_LEN(size))
        return false;
    memcpy(files, CMSG_DATA(rights), size);
    text_sanitize(record->call, sizeof record->call);
    text_sanitize(record->error, sizeof record->error);
    return record->version == CRASH_PROTOCOL_VERSION;
}

static bool is_repeated_message(uint64_t hash)
{
    for (size_t offset = 0; offset < message_hashes.size; offset += sizeof hash)
        if (memcmp(message_hashes.memory + offset, &hash, sizeof hash) == 0)
            return true;
    byte_queue_append(&message_hashes, &hash, sizeof hash);
    return false;
}

/* Some calls do not note their name, so the latest one counts only if its caller is still there. */
static bool is_in_latest_call(const struct crash_record *record, const struct process_image *image,
                              const struct stack *stack)
{
    struct stack site = {0};
    bool is_found = false;
    if (stack_add_frame(&site, image, record->call_site - 1))
        for (int i = 0; i < stack->count; i++)
            is_found |= memcmp(&stack->frames[i], site.frames, sizeof *site.frames) == 0;
    free(site.frames);
    return is_found;
}

static struct stack_text read_stack(const struct crash_record *record, struct process_image *image)
{
    struct thread_start start = {.registers = record->registers,
                                 .is_in_handler = record->signal && !record->has_origin,
                                 .is_main_thread = record->is_main_thread,
                                 .python = {image->pid, record->python, record->current_call}};
    struct stack stack = stack_unwind(image, &start);
    if (stack.end == STACK_NEEDS_LIBDW && *record->error)
        stack_add_frame(&stack, image, record->call_site - 1);
    struct stack_text text =
        stack_describe(&stack, record->signal ? STACK_OF_SIGNAL : STACK_OF_ERROR,
                       is_in_latest_call(record, image, &stack) ? record->call : "");
    stack_free(&stack);
    return text;
}

static char *write_report(const struct crash_record *record, struct process_image *image)
{
    struct stack_text stack = read_stack(record, image);
    char *report;
    size_t size;
    FILE *stream = check_allocation(open_memstream(&report, &size));
    if (record->signal)
        fprintf(stream, "SIG%s", signal_name(record->signal));
    else
        fputs(*record->error ? record->error : "MPI_Abort", stream);
    if (stack.call && (record->signal || *record->error))
        fprintf(stream, " in %s", stack.call->name);
    fputc('\n', stream);
    signal_cause_print(stream, record, image, &stack);
    fputc('\n', stream);
    for (int i = 0; i < stack.lines.count; i++)
        fprintf(stream, "%s\n", stack.lines.items[i]);
    fclose(stream);
    string_list_clear(&stack.lines);
    return check_allocation(report);
}

/* False if the rank is to wait for this process's end. */
static bool serve(int connection)
{
    struct ucred peer = socket_peer_credentials(connection);
    struct crash_record record;
    int files[CRASH_DESCRIPTORS];
    if (peer.uid != geteuid() || !receive_record(connection, &record, files))
        return true;
    send(connection, &(uint8_t){is_repeated_message(record.message_hash)}, 1, MSG_NOSIGNAL);
    struct process_image image;
    process_image_open(&image, peer.pid, files[CRASH_MAPS], files[CRASH_MEMORY]);
    char *report = write_report(&record, &image);
    process_image_close(&image);
    if (record.has_agent)
        send(connection, report, strlen(report), MSG_NOSIGNAL);
    else
        crash_list_add(&unprinted, record.rank, report, strlen(report));
    free(report);
    local_size = record.local_size;
    return record.has_agent;
}

static bool has_caller(int listener)
{
    bool expects_more = kept_ranks > 0 && kept_ranks < local_size;
    return poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1,
                expects_more ? STRAGGLER_MILLISECONDS : 0) > 0;
}

void crash_server_run(int listener)
{
    for (int connection;
         has_caller(listener) && (connection = accept(listener, NULL, NULL)) >= 0;) {
        alarm(SERVING_SECONDS);
        frame_names_deadline = clock_now() + (int64_t)NAMING_SECONDS * SECOND;
        if (serve(connection))
            close(connection);
        else
            kept_ranks++;
    }
    close(listener);
    char *text = crash_list_take_text(&unprinted);
    fputs(text, stderr);
    free(text);
}
