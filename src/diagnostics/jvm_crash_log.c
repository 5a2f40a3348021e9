/* HotSpot exports tables of its own types and members for debuggers. They lead to its option
 * UseSignalChaining, which nothing else can change once it has started. */
#include "diagnostics/jvm_crash_log.h"

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

struct jvm_member {
    const char *type, *name, *declared_as;
    int32_t is_static;
    uint64_t offset;
    void *address;
};

struct jvm_type {
    const char *name, *base;
    int32_t is_object, is_integer, is_unsigned;
    uint64_t size;
};

/* NULL unless its entries have the expected size. */
static const void *find_table(void *jvm, const char *name, const char *stride_name, size_t size)
{
    const void *const *table = dlsym(jvm, name);
    const uint64_t *stride = dlsym(jvm, stride_name);
    return table && stride && *stride == size ? *table : NULL;
}

static const struct jvm_member *member_of_option(void *jvm, const char *name)
{
    const struct jvm_member *member =
        find_table(jvm, "gHotSpotVMStructs", "gHotSpotVMStructEntryArrayStride", sizeof *member);
    for (; member && member->type; member++)
        if (strcmp(member->type, "JVMFlag") == 0 && strcmp(member->name, name) == 0)
            return member;
    return NULL;
}

static size_t size_of_option(void *jvm)
{
    const struct jvm_type *type =
        find_table(jvm, "gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride", sizeof *type);
    for (; type && type->name; type++)
        if (strcmp(type->name, "JVMFlag") == 0)
            return type->size;
    return 0;
}

static void *pointer_at(const void *place)
{
    return *(void *const *)place;
}

static bool *find_option(void *jvm, const char *wanted)
{
    const struct jvm_member *all = member_of_option(jvm, "flags");
    const struct jvm_member *count = member_of_option(jvm, "numFlags");
    const struct jvm_member *name = member_of_option(jvm, "_name");
    const struct jvm_member *value = member_of_option(jvm, "_addr");
    size_t size = size_of_option(jvm);
    if (!all || !count || !name || !value || size == 0)
        return NULL;
    for (size_t i = 0; i < *(const size_t *)count->address; i++) {
        const char *option = (const char *)pointer_at(all->address) + i * size;
        const char *text = pointer_at(option + name->offset);
        if (text && strcmp(text, wanted) == 0)
            return pointer_at(option + value->offset);
    }
    return NULL;
}

/* dladdr takes the loader's lock, as it does when the JVM writes its log. The calls that may use
 * the heap are made only for a JVM. */
bool jvm_stop_chaining(const struct sigaction *handler)
{
    void *code;
    Dl_info owner;
    memcpy(&code, &handler->sa_handler, sizeof code);
    if (!dladdr(code, &owner) || strcmp(basename(owner.dli_fname), "libjvm.so") != 0)
        return false;
    void *jvm = dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    bool *is_chaining = jvm ? find_option(jvm, "UseSignalChaining") : NULL;
    if (is_chaining)
        *is_chaining = false;
    return is_chaining != NULL;
}
