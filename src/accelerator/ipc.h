/* Lets the processes of a host copy into each other's device memory. The exporter describes a
 * range, and the importer maps the allocation that holds it and keeps it mapped.
 *
 * A mapping keeps memory allocated after its owner has freed it. So the exporter limits how much it
 * has exported, and recalls what it has freed or has not used for a while. */
#pragma once

#include "accelerator/device.h"

/* What goes to the importer. */
struct ipc_range {
    uint64_t allocation_id, offset, size;
    char handle[IPC_HANDLE_SIZE];
    uint64_t device_identity;
};

struct ipc_export;
struct ipc_mapping;

/* Whether `ipc_export_begin` is likely to succeed. */
bool ipc_can_export(const void *start, size_t size);

/* False if the memory has no handle, or is beyond the limit. Otherwise it is not recalled until
 * `ipc_export_end`. `process` is the importer. */
bool ipc_export_begin(const void *start, size_t size, int process, struct ipc_range *range,
                      struct ipc_export **export);
/* The same for a staging block on the device, which the limit does not hold back. */
bool ipc_export_staging(const void *start, size_t size, int process, struct ipc_range *range,
                        struct ipc_export **export);
void ipc_export_end(struct ipc_export *export);

/* Gives the range's address, with the device's tag, or NULL if the driver refuses. It stays mapped
 * until `ipc_mapping_end`. `process` is the exporter. */
void *ipc_mapping_begin(struct device *device, int process, const struct ipc_range *range,
                        struct ipc_mapping **mapping);
void ipc_mapping_end(struct ipc_mapping *mapping);

/* The layer that has messages sets the first, and calls the second when one arrives. */
extern void (*ipc_send_recall)(int process, uint64_t allocation_id);
void ipc_recall(int process, uint64_t allocation_id);

/* For an exporter that has died or disconnected, and so recalls nothing itself. */
void ipc_recall_all(int process);

/* The driver has freed the device's memory and mappings with its context. */
void ipc_forget_exports(const struct device *device);
void ipc_forget_mappings(const struct device *device);
