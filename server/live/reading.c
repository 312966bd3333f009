#include "server/live/reading.h"

#include "core/class/background.h"
#include "core/record/commit.h"
#include "server/engine/ops/op.h"

static void saw_read(Observer *observer, const Access *read) {
    footprint_add_read(&OWNER_OF(observer, Reading, observer)->reads, read);
}

static bool begin(Reading *reading, Request *request) {
    Vm *vm = request->vm;
    footprint_deinit(&reading->reads);
    *reading = (Reading){.is_follower = reading->is_follower,
                         .is_full = reading->is_full,
                         .reads = {.seed = reading->reads.seed},
                         .awaited_class = EVERY_CLASS,
                         .observer = {saw_read, .is_precise = true}};
    if (!op_parse(request, request->params.ptr, "a watch")) return false;
    request_begin(request);
    classes_allow_waiting(vm, !reading->is_full);
    reading->is_migrating = classes_are_migrating(vm);
    reading->volatile_reads = vm->volatile_reads;
    vm_observe_reads(vm, &reading->observer);
    return true;
}

/* A watch never fails because of a migration: it waits, as a request does for an index. It also waits if the
 * updates that it had to make have used up its budget, or have made an object that cannot be stored here. */
static Progress heed_migration(Reading *reading, Request *request, Progress progress) {
    Vm *vm = request->vm;
    bool may_commit = !reading->is_follower && !reading->is_full;
    if (progress == PROGRESS_FAILED) {
        Oid class = classes_take_must_wait(vm);
        if (class) reading->awaited_class = class;
        reading->must_wait = class || (reading->is_migrating && vm->fault.status == ERR_BUDGET);
    } else if (!may_commit && vm_has_changes(vm)) {
        request->run.is_dry = true;
        reading->must_wait = !vm_has_only_read(vm);
        if (reading->must_wait) return request_fail(request, ERR_BUDGET, "the watch waits for a migration");
    } else {
        reading->has_updated = vm_has_changes(vm);
    }
    return progress;
}

Progress reading_advance(Reading *reading, Request *request) {
    Vm *vm = request->vm;
    if (!request_has_begun(request) && !begin(reading, request)) return PROGRESS_FAILED;
    Progress progress = op_advance(request);
    if (progress == PROGRESS_DONE && !op_pack(request)) progress = PROGRESS_FAILED;
    if (progress == PROGRESS_PAUSED) return progress;

    if (reading->is_follower) {
        vm->reads = NULL;
        footprint_descend(&reading->reads, vm);
        vm->reads = &reading->observer; /* packing an exception reads more */
    }
    if (vm_faulted(vm)) progress = PROGRESS_FAILED;
    reading->is_volatile = vm->volatile_reads != reading->volatile_reads;
    reading->is_unreadable = request->error.status == ERR_STORAGE || vm->fault.status == ERR_STORAGE;
    return heed_migration(reading, request, progress);
}
