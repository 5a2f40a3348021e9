/* Plans a collective that has a buffer on a device at this rank. The other ranks cannot tell.
 *
 * Where the plan needs only messages, copies and reductions that a kernel can do, it runs on the
 * buffers themselves, with scratch memory on the device. Otherwise it runs on host copies, which
 * its first steps fill and its last ones store. Both give the host's bits, as the plan is the same.
 */
#pragma once

#include "accelerator/address.h"
#include "coll/schedule.h"

static ALWAYS_INLINE bool collective_has_device_buffer(const struct collective *call)
{
    return (int)is_on_device((void *)call->send.first.address) |
           is_on_device((void *)call->receive.first.address);
}

/* Whether the call may move enough to gain from device-to-device copies. All ranks agree. */
bool collective_may_be_long(const struct collective *call);

/* For a plan that has just been begun. Also reserves the schedule's memory. */
COLD int device_plan(struct schedule *schedule, const struct collective *call);

/* Frees what that has reserved beyond the usual. */
COLD void device_plan_release(struct schedule *schedule);
