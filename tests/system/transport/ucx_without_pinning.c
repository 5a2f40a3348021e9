/* Stands before UCX, and acts as a NIC does on which rank 1 runs out of locked memory once it has
 * started, or with NO_LOCKED_MEMORY before. It also refuses a context that would cache
 * registrations. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static bool has_started;

static bool can_pin(void)
{
    const char *rank = getenv("PMI_RANK");
    if (!rank)
        abort();
    return strcmp(rank, "1") != 0 || !(has_started || getenv("NO_LOCKED_MEMORY"));
}

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *wanted,
                              const ucp_config_t *config, ucp_context_h *context)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    fclose(stream);
    bool caches = !strstr(text, "UCX_RCACHE_ENABLE=n");
    free(text);
    return caches ? UCS_ERR_INVALID_PARAM
                  : REAL(ucp_init_version)(major, minor, wanted, config, context);
}

void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    REAL(ucp_context_print_info)(context, stream);
    fputs("# resource 9 : md 9 dev 9 flags -- rc_verbs/test_0:1\n", stream);
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *wanted,
                               ucp_worker_h *worker)
{
    has_started = true;
    return REAL(ucp_worker_create)(context, wanted, worker);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *wanted,
                         ucp_mem_h *handle)
{
    return can_pin() ? REAL(ucp_mem_map)(context, wanted, handle) : UCS_ERR_IO_ERROR;
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *descriptor, void *buffer,
                                      size_t count, const ucp_request_param_t *parameters)
{
    bool is_copied = parameters->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE &&
                     (parameters->datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_GENERIC;
    if (!is_copied && !can_pin())
        return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
    return REAL(ucp_am_recv_data_nbx)(worker, descriptor, buffer, count, parameters);
}
