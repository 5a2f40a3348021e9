#include "commands/common/stack_protocol.h"

#include "base/installation.h"
#include "diagnostics/crash_protocol.h"
#include "launcher/common/subprocess.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void stack_reader_start(struct stack_reader *reader, const pid_t *processes, int count,
                        bool all_threads)
{
    *reader = (struct stack_reader){.output = -1};
    char path[PATH_MAX];
    int ends[2];
    if (!installation_path(STACK_READER_PATH, path) || pipe2(ends, O_CLOEXEC) != 0)
        return;
    struct string_list arguments = {0};
    string_list_add(&arguments, path);
    if (all_threads)
        string_list_add(&arguments, STACK_READER_THREADS_FLAG);
    for (int i = 0; i < count; i++)
        string_list_add_formatted(&arguments, "%d", processes[i]);
    sigset_t all; /* a scheduler's signal is for the ranks */
    sigfillset(&all);
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    reader->process =
        subprocess_start(&(struct subprocess_spec){.path = path,
                                                   .arguments = arguments.items,
                                                   .environment = environ,
                                                   .streams = {nowhere, ends[1], nowhere},
                                                   .blocked = &all,
                                                   .orphan_signal = SIGKILL});
    string_list_clear(&arguments);
    if (nowhere >= 0)
        close(nowhere);
    close(ends[1]);
    if (reader->process > 0)
        reader->output = ends[0];
    else
        close(ends[0]);
}

/* The zero byte in front of each text stays in the queue until the next call. */
const char *stack_reader_next(struct stack_reader *reader)
{
    struct byte_queue *received = &reader->received;
    const char *text = received->size > 1 ? byte_queue_front(received) + 1 : NULL;
    const char *end = text ? memchr(text, '\0', received->size - 1) : NULL;
    if (!end)
        return STACK_UNSEEN "\n";
    byte_queue_consume(received, end - text + 1);
    return text;
}
