/* The host's InfiniBand and RoCE ports as the kernel lists them, and the devices that UCX took. */
#include "ucx.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RDMA_DEVICES "/sys/class/infiniband"

enum { NAME_SIZE = 64, DEVICE_LIMIT = 32 };

/* The network devices of instance 0. */
static struct device {
    char name[NAME_SIZE];       /* such as "mlx5_0:1" or "eth0" */
    char transports[NAME_SIZE]; /* UCX's, such as "rc_mlx5, ud_mlx5" */
} devices[DEVICE_LIMIT];
static int device_count;

/* Why a port is not one for UCX, or NULL. */
static const char *port_refusal(const char *folder)
{
    /* Omni-Path and True Scale have verbs too, but slow ones. */
    if (!ucx_file_has(folder, "../../node_type", ": CA") || strstr(folder, "/hfi1_") ||
        strstr(folder, "/qib"))
        return "it is neither InfiniBand nor RoCE";
    return ucx_file_has(folder, "state", "ACTIVE") ? NULL : "its port is not active";
}

static glob_t find_ports(void)
{
    glob_t found = {0};
    glob(RDMA_DEVICES "/*/ports/*", 0, NULL, &found);
    return found;
}

bool ucx_nics_are_present(char reason[WEFT_REASON_SIZE])
{
    glob_t ports = find_ports();
    bool present = false;
    for (size_t i = 0; i < ports.gl_pathc && !present; i++)
        present = !port_refusal(ports.gl_pathv[i]);
    snprintf(reason, WEFT_REASON_SIZE, "this host has no %s",
             ports.gl_pathc ? "active InfiniBand or RoCE port" : "InfiniBand or RoCE NIC");
    globfree(&ports);
    return present;
}

static struct device *find_device(const char *name)
{
    for (int i = 0; i < device_count; i++)
        if (strcmp(devices[i].name, name) == 0)
            return &devices[i];
    return NULL;
}

static void append(char *list, size_t room, const char *separator, const char *word)
{
    size_t used = strlen(list);
    snprintf(list + used, room - used, "%s%s", used ? separator : "", word);
}

static void note_resource(const char *transport, const char *name)
{
    struct device *device = find_device(name);
    if (!device && device_count < DEVICE_LIMIT) {
        device = &devices[device_count++];
        *device = (struct device){0};
        append(device->name, sizeof device->name, "", name);
        append(ucx.description, sizeof ucx.description, " ", name);
    }
    if (device)
        append(device->transports, sizeof device->transports, ", ", transport);
}

/* UCX tells these things only in print: of the worker if there is one, and else of the context.
 * NULL if memory has run out. */
static char *printed_info(const struct ucx_instance *instance)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    if (instance->worker)
        ucp.worker_print_info(instance->worker, stream);
    else
        ucp.context_print_info(instance->context, stream);
    fclose(stream);
    return text;
}

/* Each is like "# resource 0 : ... -- rc_verbs/mlx5_0:1". */
void ucx_nics_note(const struct ucx_instance *first)
{
    unsigned major, minor, patch;
    ucp.get_version(&major, &minor, &patch);
    snprintf(ucx.description, sizeof ucx.description, "UCX %u.%u.%u on", major, minor, patch);
    device_count = 0;
    char *text = printed_info(first);
    ucx.has_only_tcp = text != NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *name = strstr(line, " resource ") ? strrchr(line, ' ') + 1 : NULL;
        const char *transport = strsep(&name, "/");
        if (!transport || !name)
            continue;
        note_resource(transport, name);
        ucx.uses_rdma |= strchr(name, ':') != NULL;
        ucx.has_only_tcp &= strcmp(transport, "tcp") == 0;
    }
    free(text);
}

/* UCX takes a NIC's atomics only if it has all kinds, which rules out plain verbs. It then prints
 * "# atomics: 0:rc_mlx5/mlx5_0:1". */
uint32_t ucx_nics_offload_traits(const struct ucx_instance *first)
{
    char *text = ucx.uses_rdma ? printed_info(first) : NULL;
    const char *line = text ? strstr(text, " atomics: ") : NULL;
    bool has_atomics = line && line[strcspn(line, "/\n")] == '/';
    free(text);
    if (has_atomics)
        return 0;
    for (int i = 0; i < device_count; i++)
        if (strstr(devices[i].transports, "rc_"))
            return WEFT_SOFTWARE_ATOMICS | WEFT_NIC_ACCESSES;
    return WEFT_SOFTWARE_ATOMICS;
}

static void describe(struct weft_nic nic, weft_nic_visitor *visit, void *context)
{
    char path[PATH_MAX], device[PATH_MAX];
    const char *port = strrchr(nic.name, ':');
    snprintf(path, sizeof path, "%s/%.*s/device", port ? RDMA_DEVICES : "/sys/class/net",
             (int)(port ? (size_t)(port - nic.name) : strlen(nic.name)), nic.name);
    const char *last = realpath(path, device) ? strrchr(device, '/') + 1 : "";
    nic.pci_address = strchr(last, ':') ? last : NULL;
    nic.rail = -1;
    visit(&nic, context);
}

static void describe_unused_port(const char *folder, weft_nic_visitor *visit, void *context)
{
    char name[NAME_SIZE];
    const char *device = folder + strlen(RDMA_DEVICES "/"), *refusal = port_refusal(folder);
    snprintf(name, sizeof name, "%.*s:%s", (int)strcspn(device, "/"), device,
             strrchr(folder, '/') + 1);
    if (find_device(name))
        return;
    describe((struct weft_nic){.name = name,
                               .description = "verbs",
                               .refusal = refusal ? refusal
                                                  : "UCX has no transport for it, or UCX_TLS or "
                                                    "UCX_NET_DEVICES leaves it out"},
             visit, context);
}

void ucx_nics_list(struct weft_instance *first, bool all, weft_nic_visitor *visit, void *context)
{
    (void)first;
    for (int i = 0; i < device_count; i++)
        if (strchr(devices[i].name, ':') || strcmp(devices[i].transports, "tcp") == 0)
            describe(
                (struct weft_nic){.name = devices[i].name, .description = devices[i].transports},
                visit, context);
    if (!all)
        return;
    glob_t ports = find_ports();
    for (size_t i = 0; i < ports.gl_pathc; i++)
        describe_unused_port(ports.gl_pathv[i], visit, context);
    globfree(&ports);
}
