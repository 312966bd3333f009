/* Writes the upgrade notes of a class that was stored in format 1. */
#include "core/class/upgrade.h"

#include <stdarg.h>

#include "core/class/code_walk.h"
#include "core/class/defaults.h"
#include "core/class/transition.h"

typedef struct {
    Vm *vm;
    const Class *class;
    Oid below;
    List *lines;
} UpgradeReview;

PRINTF_LIKE(2) static void note(const UpgradeReview *review, const char *format, ...) {
    TextBuilder line = {.vm = review->vm};
    builder_format(&line, "%s: ", class_name(review->vm, review->class));
    va_list arguments;
    va_start(arguments, format);
    builder_format_list(&line, format, arguments);
    va_end(arguments);
    list_append(review->vm, review->lines, text_new(review->vm, builder_bytes(&line)));
}

static void review_default(const UpgradeReview *review, const Tuple *slot) {
    Vm *vm = review->vm;
    int64_t flags = tuple_int(slot, SLOT_FLAGS), source = tuple_int(slot, SLOT_VALUE_SOURCE);
    if (source == SOURCE_DEFINITION || (flags & IS_CLASS_SLOT)) return;
    const char *name = tuple_name(vm, slot, SLOT_NAME)->bytes;
    Value value = tuple_at(vm, slot, SLOT_VALUE);
    bool is_collection = value_is_collection(value);
    if (value_tag(value) == TAG_DATE && !(flags & IS_SHARED))
        note(review,
             "the initValue of '%s' is a Date. If it came from `Date now`, every instance has the time of a "
             "deploy, and the definition is now refused: use initThunk(block(Date now)).",
             name);
    if (source == SOURCE_FORMAT_1 && !default_was_shared(vm, slot)) return;
    bool is_refused = source == SOURCE_FORMAT_1 && default_recover(vm, slot) == VALUE_ABSENT;
    const char *refusal = "New instances cannot take this default until the class is defined again.";
    if (is_collection)
        note(review,
             "the initValue of '%s' is one %s that existing %s share, so each may show the others' data. %s "
             "Run the definition again, and give each a copy of its own, as with a migrate step of `%s = %s "
             "clone`.",
             name, value_type_name(vm, value), flags & IS_SHARED ? "subclasses" : "instances",
             is_refused ? refusal : "New ones get a copy of what the definition said.", name, name);
    else if (!(flags & IS_SHARED))
        note(review,
             "the initValue of '%s' is one %s that existing instances share. %s If the expression makes the "
             "object, the "
             "definition is now refused: use initThunk, and give existing instances their own in a migrate "
             "step.",
             name, value_type_name(vm, value), is_refused ? refusal : "New ones refer to it too.");
}

static bool is_old_code(const UpgradeReview *review, Value value) {
    const Block *block = value_as(value, TAG_BLOCK);
    const Entity *body = block ? (const Entity *)block_body(review->vm, block) : NULL;
    return body && body->oid < review->below;
}

static void review_overrides(const UpgradeReview *review) {
    Vm *vm = review->vm;
    Object *class = (Object *)&review->class->object;
    Symbol *const senders[] = {SYMBOL(vm, changeClass), SYMBOL(vm, changeObjectClass)};
    for (size_t i = 0; i < COUNT_OF(senders); i++)
        if (is_old_code(review, object_get(vm, class, senders[i])))
            note(review,
                 "its %s will also run when an instance is updated to any later version, under a step's "
                 "limits. To "
                 "leave updates alone, begin it with `if(currentClass != self class, return resend)`.",
                 senders[i]->bytes);
    if (is_old_code(review, object_get(vm, class, SYMBOL(vm, allocateInstance))))
        note(review,
             "its allocateInstance is now given the initargs, and also runs when an instance changes to this "
             "class, with an empty Map. Move what only `make` should do into initialize.");
}

static bool is_slot_with_arguments(const UpgradeReview *review, const Message *message) {
    return message && message->name && message_argument_count(message) > 0 &&
           layout_find(class_layout(review->vm, review->class), message->name).name;
}

/* Finds arguments that are sent to a slot. Only sends to `self` or the context are checked, since the source
 * shows no other receiver's class. */
static void review_method(const UpgradeReview *review, const char *name, Value value) {
    Vm *vm = review->vm;
    const Block *method = value_as(value, TAG_BLOCK);
    if (!is_old_code(review, value) || method->scope != VALUE_NIL) return;
    CodeWalk walk = code_walk_start(vm, block_body(vm, method), NULL);
    while (code_walk_next(&walk)) {
        const Message *sent =
            message_is(walk.message, "self", 0) ? message_next(vm, walk.message) : walk.message;
        if (walk.is_first && is_slot_with_arguments(review, sent))
            note(review,
                 "%s, in line %u, sends arguments to the slot '%s', which now raises. Write the slot with =, "
                 "or "
                 "keep a block in it and use `call`.",
                 name, (unsigned)sent->line, sent->name->bytes);
    }
}

static void review_methods(const UpgradeReview *review) {
    Vm *vm = review->vm;
    Symbol *name;
    Value held, number = VALUE_ABSENT;
    for (size_t cursor = 0; object_next_slot(vm, &review->class->object, &cursor, &name, &held);)
        review_method(review, name->bytes, vm_resolve(vm, held));
    while (map_next(vm, tuple_map(vm, review->class, CLASS_STEPS), &number, &held)) {
        const Text *step = value_cell(text_format(vm, "step %lld", (long long)fixnum_of(number)));
        review_method(review, step->bytes, held);
    }
    FOR_EACH_PART(vm, slot, tuple_part(vm, review->class, CLASS_SLOTS)) {
        static const size_t code[] = {SLOT_THUNK, SLOT_VALIDATOR, SLOT_GETTER, SLOT_SETTER};
        for (size_t i = 0; i < COUNT_OF(code); i++)
            review_method(review, tuple_name(vm, slot, SLOT_NAME)->bytes, tuple_at(vm, slot, code[i]));
    }
}

static bool gave_one_collection(Vm *vm, Row before, Row after) {
    Value value = before.flags & IS_SHARED ? shared_get(vm, before) : VALUE_ABSENT;
    if (value == VALUE_ABSENT && row_brings_default(vm, before, after))
        value = row_field(vm, after, SLOT_VALUE);
    return !(after.flags & (IS_SHARED | IS_VIRTUAL)) && value_is_collection(value);
}

static void review_transition(const UpgradeReview *review, const Layout *from, const Layout *to,
                              size_t waiting) {
    Vm *vm = review->vm;
    long long version = tuple_int(to, LAYOUT_VERSION);
    for (size_t i = 0; i < layout_row_count(to) && vm_spend(vm, 4); i++) {
        Row after = layout_row(to, i), before = layout_find(from, after.name);
        if (transition_loses(vm, before, after))
            note(review,
                 "%zu instances await version %lld, which loses their own values of '%s', as it did for the "
                 "others. "
                 "To keep those, read `old %s` in that version's migrate step.",
                 waiting, version, after.name->bytes, after.name->bytes);
        else if (gave_one_collection(vm, before, after))
            note(review,
                 "%zu instances await version %lld, which now gives each its own collection in '%s', where "
                 "the "
                 "others share one. Run the definition again.",
                 waiting, version, after.name->bytes);
    }
}

static void review_pending(const UpgradeReview *review) {
    Vm *vm = review->vm;
    Tuple *pending = tuple_part(vm, review->class, CLASS_PENDING);
    size_t waiting = 0;
    Layout *from = layout_field(vm, pending, 0);
    for (Layout *to; from && (to = layout_successor(vm, from)) && vm_spend(vm, 10); from = to) {
        waiting += map_size(vm, tuple_map(vm, from, LAYOUT_EXTENT));
        if (!tuple_has(to, LAYOUT_TRANSITION)) review_transition(review, from, to, waiting);
    }
}

void class_upgrade_notes(Vm *vm, const Class *class, Oid below, List *lines) {
    UpgradeReview review = {vm, class, below, lines};
    FOR_EACH_PART(vm, slot, tuple_part(vm, class, CLASS_SLOTS)) review_default(&review, slot);
    review_overrides(&review);
    review_methods(&review);
    review_pending(&review);
}
