#include "p2p/failure.h"

#include "base/log.h"
#include "boot/boot.h"
#include "boot/fate.h"
#include "p2p/credit.h"
#include "p2p/interrupt.h"
#include "p2p/message.h"
#include "p2p/stored_frame.h"
#include "p2p/transfer.h"

static struct list listeners = LIST_EMPTY(listeners);

void wire_listen_for_failures(struct failure_listener *listener)
{
    list_append(&listeners, &listener->link);
}

int wire_bad_frame(const struct weft_peer *peer, const char *what)
{
    return fail(WEFT_ERR_INTERN,
                "%s sent %s; check that all ranks use one version of Weft, and look for stray "
                "writes in the program",
                process_label(peer->process), what);
}

static bool matters_to_program(uint8_t kind)
{
    return frame_handlers[kind].ordered && !frame_handlers[kind].may_be_lost;
}

static bool has_unsent_messages(struct weft_peer *peer)
{
    LIST_FOR_EACH (link, &peer->backlog)
        if (matters_to_program(CONTAINER_OF(link, struct stored_frame, link)->kind))
            return true;
    return false;
}

/* Sends that were reported complete are lost, or a live peer is left waiting, and there is no call
 * to return that from. */
static _Noreturn void end_job(const struct weft_peer *peer)
{
    char detail[ERROR_DETAIL_SIZE];
    error_detail(peer->error, detail);
    log_line("messages to or from %s are lost, so the job ends: %s", process_label(peer->process),
             detail);
    boot_abort(1);
}

static enum task_outcome give_up(struct task *task)
{
    struct weft_peer *peer = CONTAINER_OF(task, struct weft_peer, funeral);
    if (error_class(peer->error) != failure_class() ||
        (has_unsent_messages(peer) && !boot_job.fault_tolerant))
        end_job(peer);
    fate_report_unreachable(peer->process);
    peer_cut_off(peer);
    wire_forget(peer);
    peer->following = NULL;
    transfers_fail(peer);
    receives_fail(peer);
    LIST_FOR_EACH (link, &listeners)
        CONTAINER_OF(link, struct failure_listener, link)->peer_failed(peer);
    return TASK_FINISHED;
}

void wire_fail_peer(struct weft_peer *peer, int error)
{
    if (peer->error)
        return;
    peer->error = error;
    peer->credit = 0; /* which keeps sends off the fast path */
    processes.failures++;
    peer->funeral.run = give_up;
    progress_defer(&peer->funeral);
    *(processes.last_failed ? &processes.last_failed->next_failed : &processes.first_failed) = peer;
    processes.last_failed = peer;
    interruptions_review();
}

void failure_from_transport(struct weft_peer *peer, const char *reason)
{
    if (!peer->error)
        wire_fail_peer(peer, fail(failure_class(), "no contact with %s: %s",
                                  process_label(peer->process), reason));
}

/* Some transports connect only for a frame. */
int process_watch(int process)
{
    if (process < boot_job.size || processes.peers[process])
        return 0;
    struct weft_peer *peer;
    TRY(peer_get(process, &peer));
    credit_report(peer);
    return 0;
}
