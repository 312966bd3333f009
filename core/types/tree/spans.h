/* Spans of keys by the nodes that they lie in.
 *
 * A follower replays changes of nodes, and cannot tell to which Map a node belongs. So a watch there depends
 * on its span in each node that may hold or lead to a key of the span. It stays with those nodes until one of
 * them reports a change within the span. */
#ifndef CORE_TYPES_TREE_SPANS_H
#define CORE_TYPES_TREE_SPANS_H

#include "core/types/tree/node.h"

/* Calls `visit` with the id of each such node's holder, and loads only the branches. False if `visit` gave
 * false, or with a fault. */
bool tree_visit_holders(Vm *vm, const Entity *holder, KeySpan span, bool (*visit)(void *context, Oid holder),
                        void *context);

/* Tells vm->writes of the keys that the entries from `at` up to `end` hold or lead to. `node` is the
 * holder's, as it is or as it was. */
void node_report_entries(Vm *vm, const void *holder, const Node *node, size_t at, size_t end);

#endif
