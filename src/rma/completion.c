#include "rma/completion.h"

#include "p2p/request.h"
#include "rma/protocol.h"

int complete_locally(struct window *window, struct members members)
{
    int error = window->control ? window->failure : 0;
    fence_stores(window);
    for (int i = 0; i < members.count && !window->control; i++)
        KEEP_FIRST(error, origin_await(window, member_among(window, members, i)));
    return error;
}

int complete_remotely(struct window *window, struct members members)
{
    int error = 0;
    for (int i = 0; i < members.count && !window->control; i++)
        KEEP_FIRST(error, origin_ask_to_confirm(window, member_among(window, members, i)));
    KEEP_FIRST(error, complete_locally(window, members));
    return error;
}
