/* The queues of posted receives and unexpected messages.
 *
 * Both are lists in order of arrival, and a search takes the oldest entry that matches. When a
 * search has to pass many entries, the queue gets a hash index for that kind of search, which it
 * keeps until it is empty again. An index only speeds things up, so running out of memory just
 * drops it. */
#pragma once

#include "p2p/matching/context.h"
#include "p2p/request/request.h"

/* Which of source and tag a receive leaves open. */
enum wildcards { NO_WILDCARD, WILD_TAG, WILD_SOURCE, WILD_BOTH, WILDCARD_CLASSES };

/* Unexpected messages have an index for each class but the last, which takes the first message.
 * In its place is the one for cancelling. */
enum { BY_SEND_ID = WILD_BOTH, UNEXPECTED_INDICES };

/* The part of an unexpected message that matching knows. */
struct unexpected_entry {
    struct list link;
    int source, tag;
    uint64_t send_id; /* that it came with, or 0 */
    struct list key_links[UNEXPECTED_INDICES];
};

static inline bool match_accepts(int wanted_source, int wanted_tag, int source, int tag)
{
    return (wanted_source == source || wanted_source == WEFT_ANY_SOURCE) &&
           (wanted_tag == tag || wanted_tag == WEFT_ANY_TAG);
}

void match_index_posted(struct match_queues *queues, struct request *request);
struct request *match_search_posted(struct match_queues *queues, int source, int tag);
struct unexpected_entry *match_search_unexpected(struct match_queues *queues, int source, int tag);

static inline void match_post(struct match_queues *queues, struct request *request)
{
    list_append(&queues->posted, &request->link);
    if (UNLIKELY(queues->index))
        match_index_posted(queues, request);
}

void match_withdraw_posted(struct match_queues *queues, struct request *request);

/* Completes each posted receive for which `error_of` gives an error. */
typedef int posted_error(const struct request *request, const void *argument);
void match_fail_posted(struct match_queues *queues, posted_error *error_of, const void *argument);

/* The oldest receive, if it matches and no index has to be kept up; else NULL. */
static inline struct request *match_first_posted(struct match_queues *queues, int source, int tag)
{
    if (list_is_empty(&queues->posted) || UNLIKELY(queues->index))
        return NULL;
    struct request *first = CONTAINER_OF(queues->posted.next, struct request, link);
    return LIKELY(match_accepts(first->rank, first->tag, source, tag)) ? first : NULL;
}

static inline void match_take_first_posted(struct match_queues *queues)
{
    list_pop(&queues->posted)->next = NULL;
}

/* Removes and returns the receive that a message belongs to, or NULL. */
static inline struct request *match_take_posted(struct match_queues *queues, int source, int tag)
{
    struct request *first = match_first_posted(queues, source, tag);
    if (UNLIKELY(!first))
        return list_is_empty(&queues->posted) ? NULL : match_search_posted(queues, source, tag);
    match_take_first_posted(queues);
    return first;
}

void match_add_unexpected(struct match_queues *queues, struct unexpected_entry *entry);

/* The message that a receive would get, or NULL. It stays in the queue. */
static inline struct unexpected_entry *match_find_unexpected(struct match_queues *queues,
                                                             int source, int tag)
{
    return list_is_empty(&queues->unexpected) ? NULL : match_search_unexpected(queues, source, tag);
}

/* The message that its sender names in order to cancel it, or NULL. */
struct unexpected_entry *match_find_sent(struct match_queues *queues, int source, uint64_t send_id);

void match_remove_unexpected(struct match_queues *queues, struct unexpected_entry *entry);
