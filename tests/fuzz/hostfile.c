/* Lists of hosts. The first byte says how the rest is given: f in a hostfile, l on the command
 * line, or s in Slurm's variables, one a line. */
#include "bootstrap/launcher_protocol.h"
#include "fuzz/support/fuzz.h"
#include "launcher/frontend/hosts.h"

#include <ctype.h>
#include <unistd.h>

void fuzz_start(void)
{
    fuzz_seed_text(
        "f\xef\xbb\xbf# hosts\r\na slots = 2 max_slots=4\r\n\r\nb:3\nB\t# again\nc cpu=1");
    fuzz_seed_text("fn[08-10,12]-[1-2]:2\nuser@fe80.example max-slots=2\n[::1]:2\nfe80::1%eth0\n");
    fuzz_seed_text("la,b:2, node[01-16]:4,[2001:db8::1]:2,10.0.0.1");
    fuzz_seed_text("sn[1-4]\n2(x3),1");
    fuzz_seed_text("sn[1-4]\n3(x2)\nn[2-3]");
}

static int read_slurm(struct host_list *list, char *text)
{
    static const char *const variables[] = {"SLURM_JOB_NODELIST", "SLURM_TASKS_PER_NODE",
                                            "SLURM_STEP_NODELIST"};
    /* Unlike setenv, this keeps no copy of each value. */
    char *settings[COUNT_OF(variables) + 1] = {0}, **usual = environ;
    for (size_t i = 0; i < COUNT_OF(variables) && text; i++)
        settings[i] = xasprintf("%s=%s", variables[i], strsep(&text, "\n"));
    environ = settings;
    int error = hosts_from_slurm(list);
    environ = usual;
    for (size_t i = 0; settings[i]; i++)
        free(settings[i]);
    return error;
}

/* A name becomes an argument of ssh, and so must mean nothing to it or to a shell. */
static void check_list(const struct host_list *list)
{
    CHECK(list->names.count > 0 && list->names.count <= HOST_ENTRY_LIMIT);
    for (int i = 0; i < list->names.count; i++) {
        const char *name = list->names.items[i];
        CHECK(*name && *name != '-' && strlen(name) <= HOST_NAME_LIMIT);
        for (; *name; name++)
            CHECK(isalnum((unsigned char)*name) || strchr(".-_@:%", *name));
        CHECK(list->slots[i] >= 0 && list->slots[i] <= JOB_RANK_LIMIT);
    }
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    if (size-- == 0)
        return false;
    struct host_list list = {0};
    char *text = fuzz_text(bytes + 1, size);
    int error = *bytes == 'f'   ? hosts_read_file(&list, fuzz_file(text, size))
                : *bytes == 's' ? read_slurm(&list, text)
                                : hosts_parse(&list, text, "--host");
    if (!error)
        check_list(&list);
    string_list_clear(&list.names);
    free(list.slots);
    free(text);
    return !error;
}
