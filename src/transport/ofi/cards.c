#include "ofi.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct libfabric libfabric;

bool cards_seem_present(void)
{
    /* EFA and Omni-Path cards are listed with InfiniBand and RoCE ones; cxi is Slingshot. */
    glob_t found;
    bool present = glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE, NULL, &found) == 0;
    globfree(&found);
    return present;
}

static bool load(char reason[WEFT_REASON_SIZE])
{
    /* libfabric's cache patches libc, and on verbs opens every buffer to remote writes. It reads
     * the variable once, as it starts. */
    setenv("FI_MR_CACHE_MAX_COUNT", "0", false);
    void *library = dlopen(ofi.host->parameter("ofi_library"), RTLD_NOW | RTLD_LOCAL);
    if (library && (libfabric.getinfo = dlsym(library, "fi_getinfo")) &&
        (libfabric.dupinfo = dlsym(library, "fi_dupinfo")) &&
        (libfabric.freeinfo = dlsym(library, "fi_freeinfo")) &&
        (libfabric.fabric = dlsym(library, "fi_fabric")) &&
        (libfabric.strerror = dlsym(library, "fi_strerror")))
        return true;
    snprintf(reason, WEFT_REASON_SIZE, "%s; install libfabric, or set ofi_library", dlerror());
    return false;
}

static int list_offers(struct fi_info **offers)
{
    struct fi_info *hints = libfabric.dupinfo(NULL);
    if (!hints)
        return -FI_ENOMEM;
    bool basic = strcasecmp(ofi.host->parameter("ofi_registration"), "basic") == 0;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->ep_attr->max_msg_size = BUFFER_SIZE;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS; /* marks follow frames */
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        basic ? FI_MR_BASIC
              : FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    int error = libfabric.getinfo(FI_VERSION(1, 11), NULL, NULL, 0, hints, offers);
    libfabric.freeinfo(hints);
    return error;
}

static bool list_has(const char *list, const char *word, size_t length)
{
    static const char separators[] = ", \t";
    for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
        size_t item = strcspn(list, separators);
        if (item == length && strncasecmp(list, word, length) == 0)
            return true;
        list += item;
    }
    return false;
}

static bool is_hardware(const struct fi_info *offer)
{
    const char *provider = offer->fabric_attr->prov_name;
    return !list_has("tcp,net,sockets,udp,shm,sm2", provider, strcspn(provider, ";"));
}

/* These run on most cards in software, and libfabric lists psm3 before the card's own provider. */
static bool is_second_choice(const struct fi_info *offer)
{
    const char *provider = offer->fabric_attr->prov_name;
    return strcmp(provider, "psm3") == 0 || strstr(provider, "ofi_rxd");
}

static bool is_loopback(const struct fi_info *offer)
{
    return strcmp(offer->domain_attr->name, "lo") == 0;
}

/* Higher is better, and 0 is not to be used. */
static int merit(const struct fi_info *offer, bool requested)
{
    const char *named = ofi.host->parameter("ofi_cards"), *card = offer->domain_attr->name;
    if (*named && !list_has(named, card, strlen(card)))
        return 0;
    /* psm3 lists one of its cards a second time, under this name. */
    if (!*named && strncmp(card, "autoselect", strlen("autoselect")) == 0)
        return 0;
    if (is_hardware(offer))
        return is_second_choice(offer) ? 3 : 4;
    if (!requested)
        return 0;
    return *named || is_loopback(offer) == (ofi.host->host_count == 1) ? 2 : 1;
}

/* A provider lists a card once for each of its addresses and protocols. */
static const char *card_name(const struct fi_info *offer)
{
    const struct fi_device_attr *device = offer->nic ? offer->nic->device_attr : NULL;
    return device && device->name ? device->name : offer->domain_attr->name;
}

static bool is_another_card(const struct fi_info *offer)
{
    for (int i = 0; i < ofi.rail_count; i++) {
        const struct fi_info *taken = ofi.rails[i].info;
        if (strcmp(taken->fabric_attr->prov_name, offer->fabric_attr->prov_name) != 0 ||
            taken->addr_format != offer->addr_format || !strcmp(card_name(taken), card_name(offer)))
            return false;
    }
    return true;
}

static void take_best(const struct fi_info *offers, bool requested)
{
    int best = 1;
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        if (merit(offer, requested) > best)
            best = merit(offer, requested);
    for (const struct fi_info *offer = offers; offer; offer = offer->next)
        if (ofi.rail_count < WEFT_RAIL_LIMIT && merit(offer, requested) == best &&
            is_another_card(offer) && (ofi.rails[ofi.rail_count].info = libfabric.dupinfo(offer)))
            ofi.rail_count++;
}

bool cards_find(bool requested, char reason[WEFT_REASON_SIZE])
{
    if (!load(reason))
        return false;
    struct fi_info *offers;
    int error = list_offers(&offers);
    if (error) {
        snprintf(reason, WEFT_REASON_SIZE,
                 "libfabric has no provider of reliable datagrams with remote access (%s); check "
                 "FI_PROVIDER against the output of fi_info",
                 libfabric.strerror(-error));
        return false;
    }
    take_best(offers, requested);
    libfabric.freeinfo(offers);
    if (ofi.rail_count == 0)
        snprintf(reason, WEFT_REASON_SIZE, "libfabric offers no card%s",
                 *ofi.host->parameter("ofi_cards")
                     ? " that ofi_cards names; see the domains in the output of fi_info"
                     : ", only software providers");
    return ofi.rail_count > 0;
}
