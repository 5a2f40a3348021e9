/* `weft info`: the parameters and the transports, or what its words ask for. */
#include "base/error.h"
#include "base/log.h"
#include "base/parameter_value.h"
#include "commands/common/command.h"
#include "commands/weft/commands.h"
#include "commands/weft/info_collectives.h"
#include "commands/weft/nic_table.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static void print_parameters(void)
{
    puts("Parameters (set one by WEFT_NAME, by mpiexec --set, or in ~/.config/weft/parameters)");
    plugins_load_parameters();
    for (size_t i = 0; parameter_at(i); i++) {
        const struct parameter *parameter = parameter_at(i);
        char allowed[PARAMETER_ALLOWED_SIZE];
        parameter_allowed(parameter, allowed);
        printf("  %s = %s (%s; takes %s)\n      %s\n", parameter->name,
               *parameter->text ? parameter->text : "\"\"", parameter->source, allowed,
               parameter->meaning);
    }
}

/* The CPUs that are nearest to a PCI device, as the kernel lists them. */
static void print_locality(const char *pci_address)
{
    char path[128], cpus[128];
    printf(", at PCI %s", pci_address);
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/local_cpulist", pci_address);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fscanf(file, "%127s", cpus) == 1)
        printf(", near CPUs %s", cpus);
    fclose(file);
}

static void print_nic(const struct weft_nic *nic, void *unused)
{
    (void)unused;
    printf("         %s (%s)", nic->name, nic->description);
    if (nic->pci_address)
        print_locality(nic->pci_address);
    if (nic->refusal)
        printf(": not used, as %s", nic->refusal);
    else if (nic->rail >= 0)
        printf(": rail %d", nic->rail);
    putchar('\n');
}

static int print_transports(void)
{
    open_transports();
    puts("\nTransports (for a job on several hosts like this one)");
    for (int i = 0; i < transports.entry_count; i++) {
        const struct transport_entry *entry = &transports.entries[i];
        if (entry->first)
            printf("  %-6s usable, with priority %d\n", entry->name, entry->transport->priority);
        else
            printf("  %-6s not used: %s\n", entry->name, entry->reason);
        if (entry->first && entry->transport->list_nics)
            entry->transport->list_nics(entry->first, true, print_nic, NULL);
    }
    print_nic_choices();
    int error = transports_check_requested();
    transports_close();
    return error;
}

static void print_gpus(void)
{
    puts("\nGPUs (a buffer may be in their memory, once the program has loaded their driver)");
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    struct link_map *file;
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &file) == 0)
        printf("  cuda   supported; the driver is %s\n", file->l_name);
    else
        printf("  cuda   supported, but this host has no driver: %s\n", dlerror());
}

int command_info(char **words)
{
    if (!words[0]) {
        puts("Weft " WEFT_VERSION "\n");
        print_parameters();
        print_gpus();
        return command_status(print_transports());
    }
    if (strcmp(words[0], "--collectives") == 0) {
        open_transports();
        struct cost_machine machine = cost_machine_of(transports_own_traits());
        transports_close();
        return print_collectives(words + 1, machine);
    }
    if (words[1]) {
        log_line("'%s' is one word too many: weft info [PROGRAM]", words[1]);
        return STATUS_USAGE;
    }
    if (strcmp(words[0], "--markdown") != 0)
        return describe_program(words[0]);
    print_parameters_page();
    return 0;
}
