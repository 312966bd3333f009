#include "core/types/tree/spans.h"

#include "core/types/tree/node_keys.h"
#include "core/types/tree/tree.h"

static size_t child_for(Vm *vm, const Node *branch, Bytes key) {
    bool found;
    size_t index = node_search(vm, branch, key, &found);
    return found ? index : index - 1;
}

bool tree_visit_holders(Vm *vm, const Entity *holder, KeySpan span, bool (*visit)(void *context, Oid holder),
                        void *context) {
    const Node *node = node_of(holder);
    if (!visit(context, holder->oid)) return false;
    if (node->height == 0) return true;
    size_t last = span.to.size > 0 || span.includes_to ? child_for(vm, node, span.to) : node->count - 1;
    for (size_t i = child_for(vm, node, span.from); i <= last; i++) {
        Value held = node->values->items[i];
        if (node->height == 1 && value_is_id(held)) {
            if (!visit(context, value_id(held))) return false;
            continue;
        }
        const Part *child = tree_child(vm, holder, i);
        if (!child || !tree_visit_holders(vm, &child->entity, span, visit, context)) return false;
    }
    return !vm_faulted(vm);
}

void node_report_entries(Vm *vm, const void *holder, const Node *node, size_t at, size_t end) {
    if (at == end) return;
    bool is_leaf = node->height == 0;
    KeyRoom low, high;
    KeySpan span = {.from = node_key(node, at, &low)};
    size_t last = is_leaf ? end - 1 : end;
    /* The node has only the start of a long key, which is no upper bound. */
    if (last < node->count && node_key_size(node, last) < NODE_LONG_KEY) {
        span.to = node_key(node, last, &high);
        span.includes_to = is_leaf;
    }
    observer_tell_keys(vm->writes, holder, span);
}
