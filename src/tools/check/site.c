#include "tools/check/site.h"

#include "diagnostics/call_site.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct check_site *site_buckets[1 << SITE_BUCKET_BITS];

struct check_site *site_search(struct check_site **bucket, const char *name, const void *address)
{
    static struct check_site unknown = {.location.call = "a call"};
    for (struct check_site *site = *bucket; site; site = site->next)
        if (site->address == address && site->name == name)
            return site;

    struct check_site *site = malloc(sizeof *site);
    if (!site)
        return &unknown;
    struct code_address code = source_address(address);
    *site = (struct check_site){
        .name = name, .address = address, .next = *bucket, .location.offset = code.offset};
    snprintf(site->location.call, sizeof site->location.call, "%s", name);
    if (strlen(code.object) < sizeof site->location.object)
        memcpy(site->location.object, code.object, strlen(code.object));
    return *bucket = site;
}
