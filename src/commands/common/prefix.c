#include "commands/common/prefix.h"

#include "base/error.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int prefix_path(const char *relative, char path[PATH_MAX])
{
    char command[PATH_MAX];
    if (!realpath("/proc/self/exe", command))
        return fail(WEFT_ERR_OTHER, "cannot read /proc/self/exe: %s; check that /proc is mounted",
                    strerror(errno));
    if (snprintf(path, PATH_MAX, "%s/%s", dirname(dirname(command)), relative) >= PATH_MAX)
        return fail(WEFT_ERR_OTHER, "the path of Weft's folder is too long; move the folder");
    return 0;
}
