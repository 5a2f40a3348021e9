#include "tools/check/site.h"

#include "diagnostics/call_site.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct site *site_buckets[1 << SITE_BUCKET_BITS];

struct site *site_search(struct site **bucket, const char *name, const void *address)
{
    static struct site unknown = {.place.call = "a call"};
    for (struct site *site = *bucket; site; site = site->next)
        if (site->address == address && site->name == name)
            return site;

    struct site *site = malloc(sizeof *site);
    if (!site)
        return &unknown;
    struct code_address code = source_address(address);
    *site = (struct site){
        .name = name, .address = address, .next = *bucket, .place.offset = code.offset};
    snprintf(site->place.call, sizeof site->place.call, "%s", name);
    if (strlen(code.object) < sizeof site->place.object)
        memcpy(site->place.object, code.object, strlen(code.object));
    return *bucket = site;
}
