/* The trees are held weakly, as the lookup caches hold shapes, and are forgotten with those. */
#include "core/eval/fragments.h"

#include "core/eval/evaluator.h"
#include "core/syntax/operators.h"
#include "core/syntax/walk.h"

static bool has_standard_operators(Vm *vm) {
    Operators operators;
    operators_init(&operators, vm);
    return !operators.levels && !operators.assignments;
}

/* With this flag, editing a message starts a new epoch, and freeing a stored one empties the caches. */
static bool flag_as_cached(Vm *vm, const Message *root) {
    MessageWalk walk = {.vm = vm, .upcoming = root};
    while (walk_next(&walk)) ((Message *)walk.message)->object.cell.flags |= CELL_CACHED;
    return walk_end(&walk);
}

Value parse_fragment(Vm *vm, Bytes source) {
    Evaluator *evaluator = vm->evaluator;
    bool is_cacheable = source.size <= FRAGMENT_BYTES_MAX && caches_are_on(vm) && has_standard_operators(vm);
    Fragment *entry =
        is_cacheable ? &evaluator->fragments[symbol_hash(vm->tables, source) % FRAGMENT_CACHE_SIZE] : NULL;
    if (entry && entry->lookup_epoch == evaluator->lookup_epoch && entry->epoch == evaluator->epoch &&
        bytes_compare((Bytes){entry->source, entry->size}, source) == 0)
        return cell_value(entry->tree);
    Value tree = parse_or_raise(vm, source, symbol_intern(vm, bytes_of("interpolate")));
    if (!entry || tree == VALUE_RAISED) return tree;
    if (!flag_as_cached(vm, value_cell(tree))) return VALUE_RAISED;
    young_leave_to_collector(vm->heap);
    *entry = (Fragment){.tree = value_cell(tree),
                        .epoch = evaluator->epoch,
                        .lookup_epoch = evaluator->lookup_epoch,
                        .size = (uint32_t)source.size};
    memcpy(entry->source, source.data, source.size);
    return tree;
}
