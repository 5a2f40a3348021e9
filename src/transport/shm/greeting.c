#include "transport/shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROTOCOL_VERSION = 3, DESCRIPTORS = 2 };

/* Room for a greeting's descriptors in sendmsg and recvmsg. */
union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(DESCRIPTORS * sizeof(int))];
};

static struct msghdr message_of(struct iovec *text, union rights *rights)
{
    return (struct msghdr){
        .msg_iov = text, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof *rights};
}

bool greeting_check_user(int connection, pid_t *pid)
{
    struct ucred other;
    socklen_t size = sizeof other;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &size) != 0)
        return false;
    *pid = other.pid;
    errno = EACCES;
    return other.uid == geteuid();
}

static struct handshake_context context_of(const struct shm_greeting *greeting,
                                           const struct weft_name *other)
{
    static const struct handshake_protocol protocol = {.purpose = "shm",
                                                       .version = PROTOCOL_VERSION};
    _Static_assert(offsetof(struct shm_greeting, proof) <= HANDSHAKE_TERMS_LIMIT, "the terms fit");
    return (struct handshake_context){.protocol = &protocol,
                                      .terms = greeting,
                                      .terms_size = offsetof(struct shm_greeting, proof),
                                      .prove = shm.host->prove,
                                      .other = other};
}

void greeting_compose(const struct shm_endpoint *endpoint, struct shm_greeting *greeting)
{
    *greeting = (struct shm_greeting){.version = PROTOCOL_VERSION,
                                      .number = endpoint->number,
                                      .from = shm.host->name,
                                      .to_socket = endpoint->socket_id,
                                      .layout = shm.layout};
    greeting->layout.ring_offset = endpoint->ring_offset;
    struct handshake_context context = context_of(greeting, &endpoint->name);
    handshake_sign(&context, &greeting->proof);
}

bool greeting_is_genuine(const struct shm_greeting *greeting, uint64_t own_socket)
{
    struct handshake_context context = context_of(greeting, &greeting->from);
    return greeting->to_socket == own_socket && greeting->number < SHM_PEER_LIMIT &&
           handshake_verify(&context, &greeting->proof);
}

bool greeting_send(int connection, const struct shm_greeting *greeting)
{
    int own[DESCRIPTORS] = {shm.segment, shm.doorbell};
    union rights rights = {.bytes = {0}};
    rights.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof own), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), own, sizeof own);
    struct iovec text = {(void *)greeting, sizeof *greeting};
    struct msghdr message = message_of(&text, &rights);
    return sendmsg(connection, &message, MSG_NOSIGNAL) >= 0;
}

bool greeting_send_bare(int connection, struct shm_greeting *greeting)
{
    struct stat segment;
    if (fstat(shm.segment, &segment) != 0)
        return false;
    greeting->files =
        (struct open_files){shm.segment, shm.pipe_doorbell[0], segment.st_dev, segment.st_ino};
    return send(connection, greeting, sizeof *greeting, MSG_NOSIGNAL) >= 0;
}

enum shm_hearing greeting_hear(int connection, struct shm_visit *visit)
{
    union rights rights;
    struct iovec text = {&visit->greeting, sizeof visit->greeting};
    struct msghdr message = message_of(&text, &rights);
    if (!greeting_check_user(connection, &visit->pid))
        return SHM_HEARD_END;
    ssize_t size = recvmsg(connection, &message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno == EAGAIN ? SHM_HEARD_NOTHING : SHM_HEARD_END;
    int theirs[DESCRIPTORS] = {-1, -1};
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(theirs, CMSG_DATA(header), MIN(sizeof theirs, header->cmsg_len - CMSG_LEN(0)));
    visit->segment = theirs[0];
    visit->doorbell = theirs[1];
    visit->truncated = message.msg_flags & MSG_CTRUNC;
    if (size == sizeof visit->greeting && visit->greeting.version == PROTOCOL_VERSION)
        return SHM_HEARD_GREETING;
    greeting_close_files(visit);
    return SHM_HEARD_END;
}

/* The pid may be another process's by now, or in this /proc, so the segment is identified before
 * anything is opened. A pipe that is also open for reading never raises SIGPIPE. */
bool greeting_open_files(struct shm_visit *visit)
{
    const struct open_files *files = &visit->greeting.files;
    char segment[48], doorbell[48];
    struct stat status;
    snprintf(segment, sizeof segment, "/proc/%d/fd/%d", visit->pid, files->segment);
    snprintf(doorbell, sizeof doorbell, "/proc/%d/fd/%d", visit->pid, files->doorbell);
    if (stat(segment, &status) != 0 || status.st_dev != files->device ||
        status.st_ino != files->inode)
        return false;
    visit->segment = open(segment, O_RDWR | O_CLOEXEC);
    visit->doorbell = open(doorbell, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (visit->segment >= 0 && visit->doorbell >= 0)
        return true;
    greeting_close_files(visit);
    return false;
}

void greeting_close_files(struct shm_visit *visit)
{
    close(visit->segment);
    close(visit->doorbell);
    visit->segment = visit->doorbell = -1;
}
