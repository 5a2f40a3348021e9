#include "transport/plugin.h"

#include "base/parameter.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* After a call on `path` has failed. That there is no such folder is no failure. */
static void note_failure(const char *path, struct plugin_search_failure *failure)
{
    if (errno == ENOENT || errno == ENOTDIR || failure->cause != 0)
        return;
    failure->cause = errno;
    snprintf(failure->text, sizeof failure->text, "cannot look for plug-ins at %.180s (%m)", path);
}

static bool list_folder(const char *folder, plugin_visitor *found,
                        struct plugin_search_failure *failure)
{
    DIR *listing = opendir(folder);
    if (!listing) {
        note_failure(folder, failure);
        return false;
    }
    for (const struct dirent *file; (file = readdir(listing));) {
        char name[TRANSPORT_NAME_SIZE], path[PATH_MAX];
        int end = 0;
        if (sscanf(file->d_name, "libweft_%31[a-z0-9_].so%n", name, &end) == 1 && end > 0 &&
            file->d_name[end] == '\0' &&
            snprintf(path, sizeof path, "%s/%s", folder, file->d_name) < (int)sizeof path)
            found(name, path);
    }
    closedir(listing);
    return true;
}

/* This code is in lib/, lib/weft/ABI/, bin/ or a folder of tests, and the tree may have moved. */
static void list_own_folder(plugin_visitor *found, struct plugin_search_failure *failure)
{
    static const char *const candidates[] = {"weft", "..", "../lib/weft", "../../lib/weft"};
    Dl_info self;
    char home[PATH_MAX], folder[PATH_MAX + 32];
    if (!dladdr(candidates, &self))
        return;
    const char *file = strstr(self.dli_fname, ".so") ? self.dli_fname : "/proc/self/exe";
    if (!realpath(file, home)) {
        note_failure(file, failure);
        return;
    }
    *strrchr(home, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        snprintf(folder, sizeof folder, "%s/%s/transports", home, candidates[i]);
        if (list_folder(folder, found, failure))
            return;
    }
}

void plugins_list(plugin_visitor *found, struct plugin_search_failure *failure)
{
    for (const char *rest = parameters.transport_path; *rest; rest += *rest == ':') {
        char folder[PATH_MAX];
        int length = (int)strcspn(rest, ":");
        snprintf(folder, sizeof folder, "%.*s", length, rest);
        list_folder(folder, found, failure);
        rest += length;
    }
    list_own_folder(found, failure);
}

void plugin_load(struct transport_entry *entry, const char *path)
{
    /* It stays loaded: the libraries behind a transport may leave threads and exit handlers. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct weft_transport *transport = library ? dlsym(library, "weft_transport") : NULL;
    if (!transport)
        snprintf(entry->reason, sizeof entry->reason, "%s", dlerror());
    else if (transport->version != WEFT_TRANSPORT_VERSION)
        snprintf(entry->reason, sizeof entry->reason,
                 "it was built for version %u of the transport interface, and this Weft has %d",
                 transport->version, WEFT_TRANSPORT_VERSION);
    else
        entry->transport = transport;
}
