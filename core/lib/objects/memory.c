/* The heap as Io code sees it: Collector and sizes. */
#include <math.h>
#include <stdlib.h>

#include "core/eval/class_hooks.h"
#include "core/heap/check.h"
#include "core/lib/heap_hooks.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"

/* Io's settings count allocations, while this collector counts bytes. This converts between them. */
enum { TYPICAL_CELL_BYTES = 64 };

typedef struct {
    Vm *vm;
    bool (*wanted)(Vm *vm, Object *object, const void *data);
    const void *data;
    ValueStack *objects;
} Gathering;

static bool gather_page(char *start, char *end, size_t stride, void *data) {
    Gathering *gathering = data;
    Vm *vm = gathering->vm;
    for (char *cell = start; cell < end; cell += stride) {
        Value value = cell_value(cell);
        if (value_is_object(value) && value_tag(value) != TAG_FORWARDER && value_tag(value) != TAG_LAYOUT &&
            heap_claim(vm, cell) && gathering->wanted(vm, (Object *)cell, gathering->data))
            value_stack_push(gathering->objects, value);
    }
    return vm_spend(vm, (size_t)(end - start) / stride);
}

bool heap_gather(Vm *vm, bool (*wanted)(Vm *vm, Object *object, const void *data), const void *data,
                 ValueStack *objects) {
    heap_walk(vm, gather_page, &(Gathering){vm, wanted, data, objects});
    return !vm_faulted(vm);
}

/* To Io code nil, true and false are values, so the objects that hold their slots are hidden. */
static bool is_visible(Vm *vm, Object *object, const void *data) {
    return object != vm->builtins[BUILTIN_NIL] && object != vm->builtins[BUILTIN_TRUE] &&
           object != vm->builtins[BUILTIN_FALSE];
}

static bool has_id(Vm *vm, Object *object, const void *oid) {
    return object->oid == *(const Oid *)oid;
}

static Value all_objects(Vm *vm, Value self, const Value *args, size_t count) {
    if (!rules_allow_heap_access(vm, "list objects")) return VALUE_RAISED;
    ValueStack objects = {0};
    if (!heap_gather(vm, is_visible, NULL, &objects)) objects.count = 0;
    return list_take(vm, &objects);
}

static Value find_object(Vm *vm, int64_t id) {
    Oid oid = (Oid)id;
    if (id <= 0 || oid >= vm->next_oid) return VALUE_NIL;
    if (oid == vm->builtins[BUILTIN_NIL]->oid) return VALUE_NIL;
    if (oid == vm->builtins[BUILTIN_TRUE]->oid) return VALUE_TRUE;
    if (oid == vm->builtins[BUILTIN_FALSE]->oid) return VALUE_FALSE;
    Value found = vm_find(vm, oid);
    if (value_is_object(found) && value_tag(found) != TAG_LAYOUT) return found;
    ValueStack unstored = {0};
    found = heap_gather(vm, has_id, &oid, &unstored) && unstored.count ? unstored.items[0] : VALUE_NIL;
    free(unstored.items);
    return found;
}

static Value object_with_id(Vm *vm, Value self, const Value *args, size_t count) {
    Value found = find_object(vm, fixnum_of(args[0]));
    if (value_tag(found) == TAG_INSTANCE) return instance_is_shown(vm, value_cell(found)) ? found : VALUE_NIL;
    if (!value_is_object(found)) return found;
    return rules_allow_heap_access(vm, "find anything but an instance") ? found : VALUE_RAISED;
}

/* The collector runs only between steps, so `collect` takes two steps. */
static Value collect_step(Vm *vm, Frame *frame, Value result) {
    int64_t bytes = (int64_t)vm->stats.bytes;
    if (frame->state++) {
        int64_t before = value_is_fixnum(frame->base[0]) ? fixnum_of(frame->base[0]) : 0;
        return value_fixnum(before > bytes ? before - bytes : 0);
    }
    frame->base[0] = value_fixnum(bytes);
    collector_request(vm);
    return frame_again(vm);
}

static const Native collect_native = {
    .name = "collect", .states = {"start", "collect"}, .operands = 1, .step = collect_step};

static Value collect(Vm *vm, Value self, const Value *args, size_t count) {
    return vm_start(vm, &collect_native, NULL, 0);
}

static Value check_memory(Vm *vm, Value self, const Value *args, size_t count) {
    Error error;
    Status status = heap_check(vm, &error);
    if (!vm_spend(vm, vm->stats.bytes / TYPICAL_CELL_BYTES)) return VALUE_RAISED;
    return status == STATUS_OK ? self : vm_raise(vm, "%s; restart the server", error.message);
}

static Value peak_bytes(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum(
        (int64_t)(vm->stats.peak_bytes > vm->stats.bytes ? vm->stats.peak_bytes : vm->stats.bytes));
}

static Value reset_peak_bytes(Vm *vm, Value self, const Value *args, size_t count) {
    vm->stats.peak_bytes = vm->stats.bytes;
    return self;
}

static Value time_used(Vm *vm, Value self, const Value *args, size_t count) {
    return value_float(vm, (double)vm->stats.collector_ns / 1e9);
}

/* Settings are bounded, so that no script can stop the collector or have it run all the time. */
static Value tune(Vm *vm, Value self, size_t *setting, Value wanted, double least, double most, double scale,
                  double offset) {
    double number = double_of(wanted);
    if (!(number >= least && number <= most))
        return vm_raise(vm, "this setting of the collector must be from %.10g to %.10g", least, most);
    *setting = (size_t)round((number - offset) * scale);
    return self;
}

static Value allocated_step(Vm *vm, Value self, const Value *args, size_t count) {
    return value_float(vm, (double)(100 + vm->stats.growth_percent) / 100);
}

static Value set_allocated_step(Vm *vm, Value self, const Value *args, size_t count) {
    return tune(vm, self, &vm->stats.growth_percent, args[0], 1.01, 10, 100, 1);
}

static Value allocs_per_sweep(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum((int64_t)(vm->stats.least_growth_bytes / TYPICAL_CELL_BYTES));
}

static Value set_allocs_per_sweep(Vm *vm, Value self, const Value *args, size_t count) {
    return tune(vm, self, &vm->stats.least_growth_bytes, args[0], 1, 1e7, TYPICAL_CELL_BYTES, 0);
}

static Value marks_per_alloc(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum((int64_t)vm->stats.work_per_byte);
}

static Value set_marks_per_alloc(Vm *vm, Value self, const Value *args, size_t count) {
    return tune(vm, self, &vm->stats.work_per_byte, args[0], 1, 10000, 1, 0);
}

static const Primitive collector_rows[] = {
    ROW("collect", collect, "", "Frees what nothing in memory refers to. Gives the number of bytes.",
        "Collector collect >= 0", "true"),
    ROW("allObjects", all_objects, "", "A List of the objects that are in memory.",
        "Collector allObjects containsIdenticalTo(Lobby)", "true"),
    ROW("objectWithUniqueId", object_with_id, "id: int",
        "The object with this id, in memory or stored; or nil.",
        "Collector objectWithUniqueId(List uniqueId) type", "\"List\""),
    ROW("checkMemory", check_memory, "",
        "Raises unless every reference in memory leads to a live object. Gives the receiver.",
        "Collector checkMemory", "Collector"),
    ROW("check", check_memory, "", "The same as `checkMemory`.", "Collector check", "Collector"),
    ROW("maxAllocatedBytes", peak_bytes, "", "The largest that the heap has been.",
        "Collector maxAllocatedBytes > 0", "true"),
    ROW("resetMaxAllocatedBytes", reset_peak_bytes, "", "Starts that record again from the heap's size now.",
        "Collector resetMaxAllocatedBytes", "Collector"),
    ROW("timeUsed", time_used, "", "The seconds spent collecting since the server started.",
        "Collector timeUsed >= 0", "true"),
    ROW("allocatedStep", allocated_step, "", "The factor by which the heap grows between collections.",
        "Collector allocatedStep > 1", "true"),
    ROW("setAllocatedStep", set_allocated_step, "factor: number",
        "Sets it, from 1.01 to 10. The three settings are not undone, and last until the server stops.",
        "Collector setAllocatedStep(2.5) allocatedStep", "2.5"),
    ROW("allocsPerSweep", allocs_per_sweep, "", "The least growth between collections, in units of 64 bytes.",
        "Collector allocsPerSweep > 0", "true"),
    ROW("setAllocsPerSweep", set_allocs_per_sweep, "count: number", "Sets it, from 1 to 10,000,000.",
        "Collector setAllocsPerSweep(50000) allocsPerSweep", "50000"),
    ROW("marksPerAlloc", marks_per_alloc, "",
        "How many bytes a collection visits for each one allocated meanwhile.",
        "Collector marksPerAlloc >= 1", "true"),
    ROW("setMarksPerAlloc", set_marks_per_alloc, "count: number", "Sets it, from 1 to 10,000.",
        "Collector setMarksPerAlloc(4) marksPerAlloc", "4"),
    SOURCE_ROW(
        "showStats",
        "method(List with(\"allocatedStep\", \"allocsPerSweep\", \"marksPerAlloc\", \"maxAllocatedBytes\",\n"
        "\"timeUsed\") foreach(figure, writeln(figure alignLeft(20), self perform(figure))); self)",
        "", "Prints these figures. Gives the receiver.", "Collector showStats", "Collector"),
};

typedef struct {
    Tracer tracer;
    size_t bytes;
} Measure;

static void skip_value(Tracer *tracer, Value *location) {
}

static void skip_cache(Tracer *tracer, void *cell) {
}

static void measure_owned(Tracer *tracer, void *cell) {
    if (cell && (((Cell *)cell)->tag == TAG_VALUES || ((Cell *)cell)->tag == TAG_BLOB))
        ((Measure *)tracer)->bytes += cell_size(cell);
}

static Value memory_size(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_INSTANCE && !instance_admit(vm, value_cell(self))) return VALUE_RAISED;
    void *cell = value_is_cell(self) ? value_cell(self) : object_of(vm, self);
    if (!cell) return value_fixnum(sizeof(Value));
    Measure measure = {{skip_value, measure_owned, skip_cache}, cell_size(cell)};
    cell_trace(vm, cell, &measure.tracer);
    return value_fixnum((int64_t)measure.bytes);
}

static Value colour_name(Vm *vm, Value self, const Value *args, size_t count) {
    const void *cell = value_is_cell(self) ? value_cell(self) : object_of(vm, self);
    return cell ? text_new(vm, bytes_of(heap_colour_name(vm, cell))) : VALUE_NIL;
}

static const Primitive object_rows[] = {
    ROW("memorySize", memory_size, "",
        "The bytes that it takes in memory, without the objects that it refers to.",
        "Object clone memorySize > 0", "true"),
    ROW("markColorName", colour_name, "",
        "For debugging, how far the collector has got with it: \"white\", \"grey\" or \"black\". Nil "
        "for most "
        "numbers.",
        "list(\"white\", \"grey\", \"black\") contains(Lobby markColorName)", "true"),
};

const Library memory_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(COLLECTOR, NULL, collector_rows),
                                       PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       {0}},
    .natives = (const Native *const[]){&collect_native, NULL},
};
