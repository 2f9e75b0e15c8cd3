/* An intrusive, circular, doubly linked list. One type serves as the head and as the link; a zeroed link is unlinked.
 */
#pragma once

#include <stdbool.h>

#include "base/check.h"

struct chain {
    struct chain *next, *previous;
};

/* The body may remove the current link, and no other. */
#define CHAIN_EACH(link, head)                                                              \
    for (struct chain *link = (head)->next, *link##_after = (link)->next; (link) != (head); \
         (link) = link##_after, link##_after = (link)->next)

static inline void chain_init(struct chain *head) {
    head->next = head->previous = head;
}

static inline bool chain_is_empty(const struct chain *head) {
    return head->next == head;
}

static inline bool chain_is_linked(const struct chain *link) {
    return link->next != NULL;
}

static inline void chain_insert_after(struct chain *place, struct chain *link) {
    link->previous = place;
    link->next = place->next;
    place->next->previous = link;
    place->next = link;
}

static inline void chain_append(struct chain *head, struct chain *link) {
    chain_insert_after(head->previous, link);
}

/* Does nothing to a link that is in no chain. */
static inline void chain_remove(struct chain *link) {
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = link->previous = NULL;
}

/* Unlinks and returns the first link, or NULL. */
static inline struct chain *chain_pop(struct chain *head) {
    struct chain *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->previous = head;
    first->next = first->previous = NULL;
    return first;
}
