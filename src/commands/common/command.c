#include "commands/common/command.h"

#include "base/error.h"
#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

int command_status(int error)
{
    if (!error)
        return 0;
    char detail[ERROR_DETAIL_SIZE];
    error_detail(error, detail);
    log_line("%s", detail);
    return 1;
}

int command_execute(char *const words[], char *const environment[], const char *advice)
{
    execvpe(words[0], words, environment);
    log_line("cannot run %s: %s; %s", words[0], strerror(errno), advice);
    return errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}
