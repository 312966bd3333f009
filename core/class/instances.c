/* An instance's life: `make` and `delete`, and the library's rows for them and for `changeClass`. */
#include "core/class/defaults.h"
#include "core/class/delete.h"
#include "core/class/index.h"
#include "core/class/keywords.h"
#include "core/class/library.h"
#include "core/class/rules.h"
#include "core/class/slots.h"
#include "core/class/unfinished.h"
#include "core/class/update.h"
#include "core/class/upsert.h"

static Value keyword_value(Vm *vm, const Tuple *pairs, Row row) {
    Value keyword = tuple_held(row.layout, row.at + ROW_KEYWORD);
    for (size_t at = 0; at < tuple_count(pairs); at += 2)
        if (cell_value(tuple_name(vm, pairs, at)) == keyword) return tuple_at(vm, pairs, at + 1);
    return VALUE_ABSENT;
}

Value allocate_instance(Vm *vm, Value self, const Value *args, size_t count) {
    Layout *layout = class_layout(vm, receiver_class(vm, self));
    if (!layout) return VALUE_RAISED;
    Object *instance = object_new_tagged(vm, TAG_INSTANCE, cell_value(layout));
    unfinished_add(vm, instance, layout);
    return instance_enter(vm, instance, layout) ? cell_value(instance) : VALUE_RAISED;
}

enum { INITIALIZE_PAIRS, INITIALIZE_ROW, INITIALIZE_OPERANDS };
enum { INITIALIZE_START, INITIALIZE_THUNK, INITIALIZE_WRITE };

static Value initialize_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame_self(frame), TAG_INSTANCE);
    if (!instance) return frame_damaged(vm, frame);
    Layout *layout = instance_place(vm, instance).layout;
    size_t at = (size_t)fixnum_of(frame->base[INITIALIZE_ROW]) + (frame->state == INITIALIZE_WRITE);
    Value value = frame->state == INITIALIZE_THUNK ? result : VALUE_ABSENT;
    for (; at < layout_row_count(layout); at++, value = VALUE_ABSENT) {
        Row row = layout_row(layout, at);
        if (row.flags & (IS_SHARED | IS_VIRTUAL)) continue;
        frame->base[INITIALIZE_ROW] = value_fixnum((int64_t)at);
        if (value == VALUE_ABSENT) value = keyword_value(vm, as_tuple(frame->base[INITIALIZE_PAIRS]), row);
        if (value == VALUE_ABSENT) {
            if (!(row.flags & HAS_DEFAULT) || object_get(vm, instance, row.name) != VALUE_ABSENT) continue;
            frame->state = INITIALIZE_THUNK;
            if (!(row.flags & HAS_VALUE))
                return vm_call(vm, row_field(vm, row, SLOT_THUNK), cell_value(instance), NULL, 0);
            value = slot_default(vm, row);
            if (value == VALUE_RAISED) return value;
        }
        frame->state = INITIALIZE_WRITE;
        Value outcome = instance_write(vm, instance, row.name, value);
        if (must_return(outcome)) return outcome;
    }
    return cell_value(instance);
}

const Native initialize_native = {.name = "initialize",
                                  .states = {"start", "thunk", "write"},
                                  .operands = INITIALIZE_OPERANDS,
                                  .step = initialize_step};

static Value initialize(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = receiver_instance(vm, self);
    Tuple *pairs = tuple_new(vm, 0);
    if (!instance || (args[0] != VALUE_NIL && !keywords_from_map(vm, pairs, value_cell(args[0]))))
        return VALUE_RAISED;
    if (!keywords_are_known(vm, instance_place(vm, instance).layout, pairs)) return VALUE_RAISED;
    return vm_start(vm, &initialize_native, (Value[]){cell_value(pairs), value_fixnum(0)},
                    INITIALIZE_OPERANDS);
}

/* The fast path of `make`, with no frames and no scope: the instance is complete before anything refers to
 * it. It takes a third of the general path's instructions. VALUE_ABSENT if Io code would have to run. */
static Value make_at_once(Vm *vm, Class *class, const Tuple *pairs) {
    if (!runs_primitive(vm, cell_value(class), SYMBOL(vm, allocateInstance), allocate_instance) ||
        !runs_primitive(vm, cell_value(class), SYMBOL(vm, initialize), initialize) ||
        uniqueness_find_outdated(vm, class, NULL))
        return VALUE_ABSENT;
    Layout *layout = class_layout(vm, class);
    if (!layout || !keywords_are_known(vm, layout, pairs)) return VALUE_RAISED;
    Object *instance = object_new_tagged(vm, TAG_INSTANCE, cell_value(layout));
    for (size_t at = 0; at < layout_row_count(layout); at++) {
        Row row = layout_row(layout, at);
        if (row.flags & (IS_SHARED | IS_VIRTUAL)) continue;
        Value value = keyword_value(vm, pairs, row);
        if (value == VALUE_ABSENT && (row.flags & HAS_VALUE)) value = slot_default(vm, row);
        if (value == VALUE_RAISED) return value;
        if (row.flags & (value == VALUE_ABSENT ? HAS_THUNK : HAS_VALIDATOR | IS_CUSTOM)) return VALUE_ABSENT;
        value = slot_number_to_keep(vm, row, value);
        if (!slot_accepts(vm, row, value)) return VALUE_RAISED;
        if (value != VALUE_ABSENT) object_set(vm, instance, row.name, slot_value_to_keep(vm, value));
    }
    return instance_enter(vm, instance, layout) ? cell_value(instance) : VALUE_RAISED;
}

enum {
    MAKE_CLASS,
    MAKE_PAIRS,
    MAKE_HAS_ARGUMENTS,
    MAKE_ROW = MAKE_HAS_ARGUMENTS, /* after `initialize` */
    MAKE_INSTANCE,
    MAKE_INITARGS = MAKE_INSTANCE, /* until there is an instance */
    MAKE_OPERANDS
};
enum { MAKE_START, MAKE_ARGUMENT, MAKE_ALLOCATE, MAKE_INITIALIZE, MAKE_BOUND };

/* Checks that the required slots are bound. A slot with a custom allocation has to ask its getter; `is_bound`
 * is that answer for the row MAKE_ROW, or VALUE_ABSENT at the start. */
static Value check_required(Vm *vm, Frame *frame, Value is_bound) {
    Object *instance = value_as(frame->base[MAKE_INSTANCE], TAG_INSTANCE);
    Layout *layout = instance ? instance_place(vm, instance).layout : NULL;
    size_t at = is_bound == VALUE_ABSENT ? 0 : (size_t)fixnum_of(frame->base[MAKE_ROW]);
    for (frame->state = MAKE_BOUND; at < layout_row_count(layout); at++, is_bound = VALUE_ABSENT) {
        Row row = layout_row(layout, at);
        if (!(row.flags & IS_REQUIRED) || (row.flags & (IS_SHARED | IS_VIRTUAL))) continue;
        frame->base[MAKE_ROW] = value_fixnum((int64_t)at);
        if (is_bound == VALUE_ABSENT) is_bound = slot_bound(vm, instance, row.name);
        if (must_return(is_bound)) return is_bound;
        if (!value_is_true(is_bound) && !slot_accepts(vm, row, VALUE_ABSENT)) return VALUE_RAISED;
    }
    return frame->base[MAKE_INSTANCE];
}

static Value make_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    Class *class = value_as(operands[MAKE_CLASS], TAG_CLASS);
    Tuple *pairs = value_as(operands[MAKE_PAIRS], TAG_TUPLE);
    if (!class || !pairs) return frame_damaged(vm, frame);
    if (result == VALUE_RAISED) return frame->state < MAKE_ALLOCATE ? result : scope_finish(vm, result);
    if (frame->state >= MAKE_INITIALIZE)
        return scope_finish(vm,
                            check_required(vm, frame, frame->state == MAKE_BOUND ? result : VALUE_ABSENT));
    if (frame->state == MAKE_ALLOCATE) {
        Value initargs = operands[MAKE_INITARGS];
        operands[MAKE_INSTANCE] = result;
        frame->state = MAKE_INITIALIZE;
        return scope_finish(vm, vm_send(vm, result, SYMBOL(vm, initialize), &initargs, 1));
    }
    if (value_is_true(operands[MAKE_HAS_ARGUMENTS])) {
        frame->state = MAKE_ARGUMENT;
        Value outcome = keywords_evaluate(vm, pairs, result);
        if (!must_return(outcome)) outcome = make_at_once(vm, class, pairs);
        if (outcome != VALUE_ABSENT) return outcome;
    }
    scope_begin(vm);
    Value initargs = operands[MAKE_INITARGS] = cell_value(map_new(vm));
    for (size_t at = 0; at < pairs->count; at += 2)
        map_put_text(vm, value_cell(initargs), tuple_bytes(vm, pairs, at), tuple_at(vm, pairs, at + 1));
    frame->state = MAKE_ALLOCATE;
    return scope_finish(vm, vm_send(vm, cell_value(class), SYMBOL(vm, allocateInstance), &initargs, 1));
}

const Native make_native = {.name = "make",
                            .states = {"start", "argument", "allocate", "initialize", "bound"},
                            .operands = MAKE_OPERANDS,
                            .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                            .step = make_step};

static Value make(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    if (!class) return VALUE_RAISED;
    return vm_start(vm, &make_native, (Value[]){cell_value(class), cell_value(tuple_new(vm, 0)), VALUE_TRUE},
                    3);
}

bool class_has_usual_make(Vm *vm, Value class) {
    return runs_primitive(vm, class, SYMBOL(vm, make), make);
}

Value class_make_from_pairs(Vm *vm, Value class, Tuple *pairs) {
    Value made = make_at_once(vm, value_cell(class), pairs);
    return made != VALUE_ABSENT ? made : vm_start(vm, &make_native, (Value[]){class, cell_value(pairs)}, 2);
}

Value class_instantiate(Vm *vm, Value class, Value slots) {
    if (!class_has_usual_make(vm, class))
        return vm_send(vm, class, SYMBOL(vm, make), &slots, slots == VALUE_NIL ? 0 : 1);
    Tuple *pairs = tuple_new(vm, 0);
    if (value_tag(slots) == TAG_MAP && !keywords_from_map(vm, pairs, value_cell(slots))) return VALUE_RAISED;
    return class_make_from_pairs(vm, class, pairs);
}

/* Sending this message has already brought the instance up to date. */
static Value own_class(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    if (!class) return VALUE_RAISED;
    return value_tag(self) == TAG_CLASS ? BUILTIN(vm, CLASS) : cell_value(class);
}

static Value current_class(Vm *vm, Value self, const Value *args, size_t count) {
    Override override;
    if (value_tag(self) == TAG_INSTANCE && instance_in_override(vm, value_cell(self), &override))
        return cell_value(override.from);
    return own_class(vm, self, args, count);
}

static Value class_version(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) == TAG_INSTANCE && !rules_admit(vm, value_cell(self))) return VALUE_RAISED;
    Class *class = receiver_class(vm, self);
    if (!class) return VALUE_RAISED;
    Layout *layout = value_tag(self) == TAG_INSTANCE ? instance_place(vm, value_cell(self)).layout
                                                     : value_as(self, TAG_LAYOUT);
    return tuple_held(layout ? layout : class_layout(vm, class), LAYOUT_VERSION);
}

void instance_retire(Vm *vm, Object *instance) {
    Place place = instance_place(vm, instance);
    if (place.state != INSTANCE_LIVE) return;
    /* An update may have made the instance during a read-only request, so writes must be permitted. */
    scope_begin(vm);
    scope_permit_writes(vm);
    instance_move(vm, instance, (Place){place.layout, INSTANCE_DELETED});
    /* A class that was defined in the same scope still lists the instance. */
    instance_leave(vm, instance, place.layout);
    scope_keep(vm);
}

static Value is_deleted(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = receiver_instance(vm, self);
    if (!instance) return VALUE_RAISED;
    vm_observe(vm, instance, NULL);
    return value_bool(instance_place(vm, instance).state == INSTANCE_DELETED || !rules_show(vm, self));
}

#define PET "Class define(\"Pet\", slot(\"name\")); "

const Primitive instance_rows[INSTANCE_ROWS] = {
    {.name = "make",
     .run = make,
     .params = "~keywords...",
     .help = "A new instance, from `keyword := value` pairs or a Map: allocateInstance, then initialize.",
     .example = PET "Pet make(name := \"Rex\") name",
     .answer = "\"Rex\""},
    {.name = "upsert",
     .run = upsert,
     .params = "~keywords...",
     .help = "Writes these slots of the instance that has the given values in a unique index, or else makes "
             "one. Gives the instance.",
     .example = "Class define(\"Tag\", slot(\"name\"); slot(\"uses\"); uniqueIndex(\"name\")); "
                "Tag upsert(name := \"a\", uses := 1); Tag upsert(name := \"a\", uses := 2); "
                "Tag instances map(uses)",
     .answer = "list(2)"},
    {.name = "allocateInstance",
     .run = allocate_instance,
     .params = "initargs?: map",
     .help =
         "A new instance with every slot unbound. The Map is for overrides, which make gives its keywords.",
     .example = PET "Pet allocateInstance slotBound(\"name\")",
     .answer = "false"},
    {.name = "initialize",
     .run = initialize,
     .params = "initargs?: map",
     .help = "Gives each slot its keyword's value from the Map, or else its default.",
     .example = PET "Pet allocateInstance initialize(Map with(\"name\", \"Rex\")) name",
     .answer = "\"Rex\""},
    {.name = "class",
     .run = own_class,
     .params = "",
     .help = "The instance's class. Brings the instance up to date.",
     .example = PET "Pet make class == Pet",
     .answer = "true"},
    {.name = "currentClass",
     .run = current_class,
     .params = "",
     .help =
         "The instance's class, without updating the instance. In an update's changeClass, the old version.",
     .example = PET "Pet make currentClass == Pet",
     .answer = "true"},
    {.name = "classVersion",
     .run = class_version,
     .params = "",
     .help = "The class's version, or the one that an instance is at, which is not updated.",
     .example = PET "Pet make classVersion == Pet classVersion",
     .answer = "true"},
    {.name = "changeClass",
     .source = "method(target, atomic(self changeObjectClass(Class getSlot(\"class\") performOn(self), "
               "target)); self)",
     .params = "target",
     .help = "Makes the instance one of another class, keeping its identity and the slots that both have.",
     .example = PET "Pet make(name := \"Rex\") changeClass(Class define(\"Ship\", slot(\"name\"))) type",
     .answer = "\"Ship\""},
    {.name = "changeObjectClass",
     .run = change_object_class,
     .params = "from, to",
     .help = "What changeClass does unless it is overridden.",
     .example = PET "Pet make changeObjectClass(Pet, Class define(\"Ship\")) type",
     .answer = "\"Ship\""},
    {.name = "delete",
     .run = delete_instance,
     .params = "",
     .help = "Takes the instance out of its class and indexes, and does what the references to it ask for. "
             "It can still be read.",
     .example = PET "Pet make delete isDeleted",
     .answer = "true"},
    {.name = "explainDelete",
     .run = explain_delete,
     .params = "",
     .help =
         "A Map of what delete would do: whether it is `allowed` or `tooLarge`, what it also `deletes` and "
         "`clears`, and what `restricts` it.",
     .example = PET "Pet make explainDelete at(\"allowed\")",
     .answer = "true"},
    {.name = "isDeleted",
     .run = is_deleted,
     .params = "",
     .help = "Whether the instance was deleted.",
     .example = PET "Pet make isDeleted",
     .answer = "false"},
    {.name = "justSerialized",
     .source = "method(stream, kind := Class getSlot(\"class\") performOn(self)\n"
               "if(kind isIdenticalTo(Class), return stream write(self classInfo at(\"name\")))\n"
               "key := self uniqueHexId; open := stream getSlot(\"seen\") ifNilEval(Map clone)\n"
               "info := kind classInfo\n"
               "if(open hasKey(key), Exception raise(info at(\"name\") .. \" contains itself, so it cannot "
               "be serialized\"))\n"
               "open atPut(key, true); stream write(info at(\"name\"), \" allocateInstance do(\\n\")\n"
               "self slotNames foreach(held, stream write(\"\\tslotSet(\", held serialized, \", \")\n"
               "  self getSlot(held) serialized(stream); stream write(\")\\n\"))\n"
               "open removeAt(key); stream write(\")\\n\"))",
     .params = "stream",
     .help = "Writes source that makes another instance with the same stored slots, without `initialize`. "
             "For a class, writes its name.",
     .example = PET "doString(Pet make(name := \"Rex\") serialized) name",
     .answer = "\"Rex\""},
};
