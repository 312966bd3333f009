/* An intrusive, circular, doubly linked list. A head and an unlisted link both point at themselves. */
#ifndef CORE_BASE_LIST_H
#define CORE_BASE_LIST_H

#include "core/base/status.h"

#include <stdbool.h>

typedef struct Link {
    struct Link *next, *previous;
} Link;

/* The body may remove the current link, and no other. */
#define FOR_EACH_LINK(link, head)                                                                            \
    for (Link * (link) = (head)->next, *link##_next = (link)->next; (link) != (head);                        \
         (link) = link##_next, link##_next = (link)->next)

static inline void link_init(Link *link) {
    link->next = link->previous = link;
}

/* Of a head: its list is empty. Of a link: it is in no list. */
static inline bool link_is_alone(const Link *link) {
    return link->next == link;
}

static inline void link_remove(Link *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link_init(link);
}

/* Does nothing if `link` is already in a list. */
static inline void link_append(Link *head, Link *link) {
    if (!link_is_alone(link)) return;
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

/* Moves all links of the list `from` to the end of the list `head`. */
static inline void link_append_all(Link *head, Link *from) {
    if (link_is_alone(from)) return;
    from->next->previous = head->previous;
    from->previous->next = head;
    head->previous->next = from->next;
    head->previous = from->previous;
    link_init(from);
}

#endif
