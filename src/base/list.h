/* Circular doubly linked lists whose links live inside their items. */
#pragma once

#include "base/compiler.h"

#include <assert.h>

/* Serves as a list's head and as an item's link. */
struct list {
    struct list *next, *previous;
};

#define LIST_EMPTY(head)                                                                           \
    {                                                                                              \
        &(head), &(head)                                                                           \
    }

#define LIST_FOR_EACH(link, head)                                                                  \
    for (struct list * (link) = (head)->next; (link) != (head); (link) = (link)->next)

/* The body may remove the current item, and no other. */
#define LIST_FOR_EACH_SAFE(link, head)                                                             \
    for (struct list * (link) = (head)->next, *link##_after = (link)->next; (link) != (head);      \
         (link) = link##_after, link##_after = (link)->next)

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *link)
{
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

/* Removes the first link of a list that is not empty. */
static inline struct list *list_pop(struct list *head)
{
    assert(!list_is_empty(head));
    struct list *first = head->next;
    head->next = first->next;
    head->next->previous = head;
    return first;
}
