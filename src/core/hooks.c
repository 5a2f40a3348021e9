#include "core/hooks.h"

struct hooks *registered_hooks;

void hooks_register(struct hooks *hooks)
{
    hooks->next = registered_hooks;
    registered_hooks = hooks;
}
