#include "server/engine/settled.h"

#include "core/base/list.h"
#include "core/heap/observe.h"

static void saw_read(Observer *observer, const Access *access) {
    Oid oid = access->oid;
    Settled *settled = OWNER_OF(observer, Settled, on_read);
    uint64_t commit = oid == EVERY_ROW || oid >= settled->fresh_oid
                          ? UINT64_MAX
                          : settled->written_at[oid % SETTLED_BUCKETS];
    if (commit > settled->needed) settled->needed = commit;
}

void settled_reset(Settled *settled, const Vm *vm) {
    *settled = (Settled){.on_read = {.saw = saw_read}, .fresh_oid = vm->next_oid, .mark_oid = vm->next_oid};
}

void settled_advance(Settled *settled, Oid next_oid, uint64_t run, uint64_t durable) {
    if (durable < settled->mark_commit) return;
    settled->fresh_oid = durable == run ? next_oid : settled->mark_oid;
    settled->mark_commit = run;
    settled->mark_oid = next_oid;
}

void settled_observe(Settled *settled, Vm *vm) {
    settled->needed = 0;
    vm->reads = &settled->on_read;
}
