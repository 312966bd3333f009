#include "core/deploy/referrers.h"

#include "core/class/references.h"
#include "core/deploy/plan.h"

enum { END_OF_CHAIN = 1 /* the id of no instance */ };

/* Where the chain goes on after `referrer`, or with 0 where it starts. References to one class share a chain.
 * The ledger's other digests do not end in two zero bits. */
static Oid *link_after(Vm *vm, const Trial *trial, Row reference, Oid target, Oid referrer) {
    uint64_t words[] = {trial_digest(trial, text_bytes(row_name_in(vm, reference, SLOT_TYPE))), target,
                        referrer};
    uint64_t digest = trial_digest(trial, (Bytes){(const char *)words, sizeof words});
    return ledger_place(vm, trial, digest << 2 | (uint64_t)1 << 63);
}

/* Sets a link, and gives what it was. A place is valid only until the next is asked for. */
static Oid swap_link(Vm *vm, const Trial *trial, Row reference, Oid target, Oid referrer, Oid next) {
    Oid *link = link_after(vm, trial, reference, target, referrer), old = link ? *link : 0;
    if (link) *link = next;
    return old;
}

static Row new_reference(Vm *vm, const Tuple *subject, size_t index) {
    Symbol *name = tuple_name(vm, tuple_part(vm, subject, SUBJECT_REFERENCES), index);
    return layout_find(class_layout(vm, subject_class(vm, subject)), name);
}

void trial_note_referrer(Vm *vm, const Trial *trial, const Tuple *subject, Object *row) {
    for (size_t i = 0; i < tuple_count(tuple_part(vm, subject, SUBJECT_REFERENCES)); i++) {
        Row reference = new_reference(vm, subject, i);
        const Object *target = value_as(object_get(vm, row, reference.name), TAG_INSTANCE);
        const Oid *link = target ? link_after(vm, trial, reference, target->oid, row->oid) : NULL;
        if (!link || *link) continue;
        Oid first = swap_link(vm, trial, reference, target->oid, 0, row->oid);
        swap_link(vm, trial, reference, target->oid, row->oid, first ? first : END_OF_CHAIN);
    }
}

void trial_recall_referrers(Vm *vm, Trial *trial, Tuple *subjects, Oid target) {
    FOR_EACH_PART(vm, subject, subjects)
        for (size_t i = 0; i < tuple_count(tuple_part(vm, subject, SUBJECT_REFERENCES)); i++) {
            Row reference = new_reference(vm, subject, i);
            const Oid *first = link_after(vm, trial, reference, target, 0);
            if (!first || !*first || reference_can_hold(vm, reference, vm_find(vm, target))) continue;
            for (Oid row = 0; (row = swap_link(vm, trial, reference, target, row, 0)) > END_OF_CHAIN;)
                vm_array_append(&trial->written, row);
        }
}
