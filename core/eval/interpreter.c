/* The bytecode loop. It is one function so that the frame's registers and place stay in the processor's
 * registers. */
#include <math.h>

#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/types/list.h"

/* Whether a slot or a local that holds this gives it as it is, with no call and no loading. */
ALWAYS_INLINE bool is_data(Value held) {
    if (LIKELY(held & 3)) return true;
    return held & 4 ? !(held & 8) : !(((Cell *)value_cell(held))->flags & CELL_ACTIVE);
}

ALWAYS_INLINE bool site_hits(const Site *site, Value receiver) {
    return LIKELY(value_is_cell(receiver)) && LIKELY(((Object *)value_cell(receiver))->shape == site->shape);
}

/* The same for what a local holds, which may be a method to call first. */
ALWAYS_INLINE bool site_hits_data(const Site *site, Value held) {
    return site_hits(site, held) && LIKELY(!(((Cell *)value_cell(held))->flags & CELL_ACTIVE));
}

/* The same for a site whose receiver may be a Text or a Number, which have no shape in a cell. */
ALWAYS_INLINE bool send_site_hits(const Vm *vm, const Site *site, Value receiver) {
    if (receiver & 3) return site->shape == vm->tables->number_shape;
    return site_hits(site, receiver) ||
           (site->shape == vm->tables->text_shape && value_tag(receiver) == TAG_TEXT);
}

ALWAYS_INLINE Value site_slot(const Site *site, Value receiver) {
    return object_slots(site->holder ? site->holder : (Object *)value_cell(receiver))[site->index];
}

/* The assignment's cache, for an object that has passed the barrier already. */
ALWAYS_INLINE bool assign_cached(const Vm *vm, const Site *site, Value target, Value value) {
    Object *object = value_cell(target);
    uint32_t index = site->index;
    if (!site_hits(site, target) || UNLIKELY(object->cell.stamp != vm->stamp) ||
        UNLIKELY(index >= INLINE_MARKS) || UNLIKELY(object->cell.flags & CELL_FROZEN))
        return false;
    if (UNLIKELY(!kinds_have(site->kinds, value))) return false;
    Value *slots = object_slots(object);
    uint32_t marks = object->marks | 1U << index;
    if (UNLIKELY(site->grown != NULL)) {
        if (object->capacity <= index || (object->cell.flags & CELL_CACHED)) return false;
        object->shape = site->grown;
    } else if (UNLIKELY(slots[index] == VALUE_ABSENT)) {
        return false;
    }
    object->marks = marks;
    slots[index] = value;
    return true;
}

/* The common cases of List's `at`, `atPut` and `append`, for the call at `place`. 0 for the others. */
ALWAYS_INLINE Value list_shortcut(Vm *vm, const Evaluator *evaluator, Inlined which, const Value *place) {
    List *list = value_as(*place, TAG_LIST);
    if (UNLIKELY(!list)) return 0;
    size_t index = (size_t)fixnum_of(place[2]);
    bool is_index = value_is_fixnum(place[2]) && list->root.height == 0 && index < list->root.count;
    if (which == INLINE_LIST_AT)
        return LIKELY(is_index) ? vm_resolve(vm, node_values(&list->root)[index]) : 0;
    if (UNLIKELY(list->object.cell.flags & evaluator->checked_receivers)) return 0;
    bool is_done = which == INLINE_LIST_AT_PUT ? is_index && list_put_in_scratch(vm, list, index, place[3])
                                               : list_append_to_scratch(vm, list, place[2]);
    return LIKELY(is_done) ? cell_value(list) : 0;
}

Value interpret_lone_read(const Vm *vm, const Code *code, Value target, const Object *context) {
    bool is_targeted = code->key.kind == CODE_TARGETED;
    const Instruction *send = code->entry + is_targeted;
    if (send->op != (is_targeted ? OP_SEND : OP_SEND_SELF) || send[1].op != OP_END) return VALUE_ABSENT;
    Value receiver = is_targeted || !context ? target : cell_value(context);
    if (!site_hits(send->site, receiver) || send->site->argument_count > 0) return VALUE_ABSENT;
    Value held = site_slot(send->site, receiver);
    return is_data(held) ? held : VALUE_ABSENT;
}

/* Whether a site whose code evaluates `count` arguments can call the function itself. A literal may be
 * evaluated although the function does not want that, as the default in `at(key, 0)` is. */
ALWAYS_INLINE bool code_serves(const Site *site, size_t count, const CFunction *function) {
    if (LIKELY(function->wanted >= site->argument_count)) return count == site->argument_count;
    return site->argument_count <= function->most &&
           (count == 0 ? function->wanted == 0 : site->computed <= function->wanted);
}

/* `loop` is a `for` loop's counter, limit and step, all numbers. */
static bool for_is_over(const Value *loop) {
    int order = number_compare(loop[0], loop[1]);
    return double_of(loop[2]) < 0 ? order < 0 : order > 0;
}

static bool for_has_numbers(const Value *loop) {
    if (LIKELY(loop[0] & loop[1] & loop[2] & 1)) return true;
    for (size_t i = 0; i < 3; i++)
        if (!value_is_number(loop[i]) || isnan(double_of(loop[i]))) return false;
    return true;
}

/* False if the loop is over. */
static bool for_advance(Vm *vm, Value *loop) {
    int64_t sum;
    if (!for_has_numbers(loop)) return false;
    if (!value_is_integer(loop[0]) || !value_is_integer(loop[2]))
        loop[0] = value_float(vm, double_of(loop[0]) + double_of(loop[2]));
    else if (!__builtin_add_overflow(integer_of(loop[0]), integer_of(loop[2]), &sum))
        loop[0] = value_integer(vm, sum);
    else
        return false;
    return !for_is_over(loop);
}

#define NEXT() goto *handlers[pc->op] // NOLINT(bugprone-macro-parentheses)
#define STEP(distance)                                                                                       \
    do {                                                                                                     \
        pc += (distance);                                                                                    \
        NEXT();                                                                                              \
    } while (0)

// clang-format off
/* A comparison is usually followed by the test of an `if` or `while`, and a sum by an assignment. Each then does that too. */
#define ARITHMETIC_FORM(which, form, guard, left, right, length, otherwise)                               \
    op_##which##_##form : if (LIKELY(guard) && LIKELY(value = compute(vm, ARITHMETIC_##which, left, right, zero))) { \
        if (ARITHMETIC_##which >= ARITHMETIC_LESS && pc[length].op == OP_TEST) {                          \
            if (value == VALUE_TRUE) STEP((length) + 2);                                                     \
            STEP((length) + 1 + pc[(length) + 1].jump);                                                      \
        }                                                                                                    \
        R[pc->a] = value;                                                                                    \
        if (ARITHMETIC_##which < ARITHMETIC_LESS && pc[length].op == OP_UPDATE_LOCAL &&                      \
            LIKELY(R[pc[length].b] != VALUE_ABSENT)) {                                                       \
            R[pc[length].b] = value;                                                                         \
            STEP((length) + 1);                                                                              \
        }                                                                                                    \
        STEP(length);                                                                                        \
    }                                                                                                        \
    goto otherwise;

#define ARITHMETIC_HANDLERS(which, name)                                                                  \
    ARITHMETIC_FORM(which, CALL, R[pc->a + 1] == VALUE_TRUE, R[pc->a], R[pc->a + 2], 1, op_CALL)          \
    ARITHMETIC_FORM(which, LOCAL_CONSTANT, true, R[pc->b], pc[2].constant, 4, op_LOCAL)             \
    ARITHMETIC_FORM(which, LOCAL_LOCAL, true, R[pc->b], R[pc[2].b], 4, op_LOCAL)                          \
    ARITHMETIC_FORM(which, CONSTANT, true, R[pc->a], pc[1].constant, 3, op_OPERATOR)                \
    ARITHMETIC_FORM(which, LOCAL, true, R[pc->a], R[pc[1].b], 3, op_OPERATOR)

#define OPCODE_LABEL(name) &&op_##name,
#define ARITHMETIC_LABELS(which, name)                                                                    \
    &&op_##which##_CALL, &&op_##which##_LOCAL_CONSTANT, &&op_##which##_LOCAL_LOCAL,                 \
        &&op_##which##_CONSTANT, &&op_##which##_LOCAL,

// clang-format on

// NOLINTBEGIN(readability-function-size, readability-function-cognitive-complexity, clang-analyzer-*)
Value interpret(Vm *vm) {
    static const void *const handlers[] = {OPCODES(OPCODE_LABEL) ARITHMETIC(ARITHMETIC_LABELS)};
    Evaluator *const evaluator = vm->evaluator;
    const Value *const zero = (const Value *)&vm->tables->zero;
    Frame *frame = vm->frame;
    Value *R = frame->base;
    const Instruction *pc = frame->pc;
    Site *site;
    Value *place; /* of the send's receiver */
    Value value;
    size_t count; /* of the arguments that the code evaluates for the send */
    NEXT();

op_CONSTANT:
    R[pc->a] = pc->constant;
    STEP(1);

op_TARGET:
    R[pc->a] = R[-2];
    STEP(1);

op_CONTEXT:
    R[pc->a] = cell_value(frame_context(vm, frame));
    STEP(1);

op_SELF:
    value = R[-2];
    R[pc->a] =
        value_tag(value) == TAG_LOCALS || value_tag(value) == TAG_FORWARDER ? context_self(vm, value) : value;
    STEP(1);

op_MOVE:
    R[pc->a] = R[pc->b];
    STEP(1);

op_BOOLEAN:
    value = R[pc->a] = value_bool(value_is_true(R[pc->a]));
    if (pc[1].op != OP_TEST) STEP(1);
    if (value == VALUE_TRUE) STEP(3);
    STEP(2 + pc[2].jump);

op_JUMP:
    STEP(pc->jump);

op_JUMP_IF:
    STEP(value_is_true(R[pc->a]) ? pc->jump : 1);

op_JUMP_UNLESS:
    STEP(value_is_true(R[pc->a]) ? 1 : pc->jump);

op_TEST:
    value = R[pc->a];
    if (!value_is_true(value)) STEP(1 + pc[1].jump);
    site = pc->site;
    if (value == VALUE_TRUE || send_site_hits(vm, site, value) || site_is_plainly_true(vm, site, value))
        STEP(2);
    place = R + pc->a;
    evaluator->invocation = (Invocation){.place = place, .message = cell_value(site->name)};
    goto send_request;

op_GUARD:
    value = R[pc->a];
    /* A boolean's `and` or `or` goes on to the jump that follows the guarded send, and takes it or not. */
    if (LIKELY((value & 15) == 4 && pc->b >= INLINE_AND))
        STEP(value_is_true(value) == (pc->b == INLINE_OR) ? 3 + pc[3].jump : 4);
    goto guard;
op_GUARD_SELF:
    value = cell_value(frame->context);
guard:
    STEP(send_site_hits(vm, pc->site, value) || site_guard_holds(vm, pc->site, value, pc->b) ? 3 : 1);

op_NEGATE:
    place = R + pc->a;
    if ((value_is_fixnum(*place) || (value_is_number(*place) && double_of(*place) != 0x1p63)) &&
        LIKELY(value = compute(vm, ARITHMETIC_MULTIPLY, *place, value_fixnum(-1), zero))) {
        *place = value;
        STEP(1);
    }
    site = pc->site;
    place[2] = *place;
    *place = cell_value(frame_context(vm, frame));
    count = 1;
    goto send_evaluated;

op_LOCAL_OPERATOR:
    value = R[pc->b];
    if (UNLIKELY(!(value & 3))) goto op_LOCAL;
    R[pc->a] = value;
    R[pc->a + 1] = VALUE_TRUE;
    STEP(2);

op_LOCAL_PREPARE:
    value = R[pc->b];
    site = pc[1].site;
    if (site_hits_data(site, value)) {
        place = R + pc->a;
        Value held = site_slot(site, value);
        *place = value;
        if (LIKELY(held == site->callee)) {
            place[1] = held;
            STEP(2);
        }
        value = held;
        count = (++pc)->b;
        goto found;
    }
    if (UNLIKELY(!is_data(value))) goto local_is_no_data;
    R[pc->a] = value;
    pc++;
    goto op_PREPARE;

op_LOCAL_SEND:
    value = R[pc->b];
    site = pc[1].site;
    if (site_hits_data(site, value) && LIKELY(is_data(site_slot(site, value)))) {
        R[pc->a] = site_slot(site, value);
        STEP(2);
    }
    if (UNLIKELY(!is_data(value))) goto local_is_no_data;
    R[pc->a] = value;
    pc++;
    goto op_SEND;

op_LOCAL:
    value = R[pc->b];
    if (LIKELY(is_data(value))) {
        R[pc->a] = value;
        STEP(1);
    }
local_is_no_data:
    if (value != VALUE_ABSENT) frame_context(vm, frame);
    goto op_SEND_SELF;

op_DEFINE_LOCAL:
    if (UNLIKELY(frame->context != NULL)) goto op_ASSIGN_SELF;
    R[pc->b] = R[pc->a];
    STEP(1);

op_UPDATE_LOCAL:
    if (UNLIKELY(R[pc->b] == VALUE_ABSENT)) goto op_ASSIGN_SELF;
    R[pc->b] = R[pc->a];
    STEP(1);

op_ASSIGN_SELF:
    place = R + pc->a;
    site = pc->site;
    value = frame->context ? cell_value(frame->context) : R[-2];
    if (LIKELY(assign_cached(vm, site, value, *place))) STEP(1);
    place[1] = *place;
    *place = value;
    goto assign;

op_ASSIGN:
    place = R + pc->a;
    site = pc->site;
    value = place[1];
    if (LIKELY(assign_cached(vm, site, *place, value))) {
        *place = value;
        STEP(1);
    }
assign:
    if (site_assign(vm, site, place, place[1])) {
        value = place[1];
        goto outcome;
    }
    place[3] = place[1];
    place[2] = cell_value(site->slot);
    evaluator->invocation = (Invocation){.place = place, .message = cell_value(site->name), .count = 2};
    if (site->state == STATE_ASSIGN) evaluator->invocation.message = cell_value(site->message);
    goto send_request;

op_OPERATOR:
    if (LIKELY(value_is_number(R[pc->a]))) {
        R[pc->a + 1] = VALUE_TRUE;
        STEP(1);
    }
op_PREPARE:
    count = pc->b;
    goto send;

op_SEND:
    count = 0;
send:
    place = R + pc->a;
    site = pc->site;
    value = send_site_hits(vm, site, *place) ? site_slot(site, *place) : site_find(vm, site, place);
    goto found;

op_PREPARE_SELF:
    count = pc->b;
    goto send_self;

op_SEND_SELF:
    site = pc->site;
    value = frame->context ? cell_value(frame->context) : R[-2];
    if (site_hits(site, value) && LIKELY(is_data(site_slot(site, value))) &&
        LIKELY(site->argument_count == 0)) {
        R[pc->a] = site_slot(site, value);
        STEP(1);
    }
    count = 0;
send_self:
    place = R + pc->a;
    site = pc->site;
    *place = frame->context ? cell_value(frame->context) : R[-2];
    if (send_site_hits(vm, site, *place))
        value = site_slot(site, *place);
    else
        value = frame->context ? site_find(vm, site, place) : site_find_in_self(vm, site, place);

found:
    if (is_data(value)) {
        /* Some data slots refuse arguments. */
        if (UNLIKELY(site->argument_count > 0)) goto send_message;
        *place = value;
        STEP(1);
    }
    if (UNLIKELY(!value_is_cell(value))) {
        if (value != VALUE_ABSENT) value = site_find(vm, site, place);
        if (value != VALUE_ABSENT) goto found;
        goto send_message;
    }
    if (((Cell *)value_cell(value))->tag == TAG_CFUNCTION) {
        const CFunction *function = value_cell(value);
        const Block *block = function->inlined == INLINE_BLOCK_CALL ? value_as(*place, TAG_BLOCK) : NULL;
        if (UNLIKELY(block && block->scope != VALUE_NIL)) {
            value = *place;
        } else {
            if (UNLIKELY(!code_serves(site, count, function))) goto send_message;
            place[1] = value;
            if (count == 0) goto call_primitive;
            if (UNLIKELY(!site->callee) && function->inlined != INLINE_BLOCK_CALL)
                site_keep_callee(vm, site, function);
            STEP(1);
        }
    } else if (UNLIKELY(((Cell *)value_cell(value))->tag != TAG_BLOCK)) {
        goto send_message;
    }
    {
        const Block *block = value_cell(value);
        size_t wanted = block->code ? block->code->parameter_count : block_parameter_count(block);
        if (UNLIKELY(wanted < site->argument_count ? count + wanted > 0 || block->entry
                                                   : count != site->argument_count))
            goto send_message;
        place[1] = value;
        if (count > 0) STEP(1);
        goto call_block;
    }

op_CALL:
    place = R + pc->a;
    site = pc->site;
    count = pc->b;
    value = place[1];
    if (value == site->callee) {
        if (site->inlined < INLINE_LIST_AT) goto call_primitive;
        frame->pc = pc + 1;
        Value result = list_shortcut(vm, evaluator, site->inlined, place);
        if (UNLIKELY(!result)) goto call_primitive;
        *place++ = result;
        if (LIKELY(--vm->fuel > 0)) STEP(1);
        pc++;
        goto out_of_fuel;
    }
    if (value_tag(value) == TAG_CFUNCTION) goto call_primitive;
    if (UNLIKELY(value_tag(value) != TAG_BLOCK)) goto send_evaluated;

call_block : {
    const Block *block = value_cell(value);
    Code *code = block->code;
    frame->pc = pc + 1;
    if (UNLIKELY(!code || code->epoch != evaluator->epoch ||
                 place + code->register_count > evaluator->limit || count > code->parameter_count)) {
        evaluator->invocation =
            (Invocation){.place = place, .message = cell_value(site->message), .count = (int64_t)count};
        value = dispatch_invoke(vm);
        goto outcome;
    }
    if (block->scope != VALUE_NIL) *place = vm_resolve(vm, block->scope);
    R = place + 2;
    for (size_t i = count; i < code->local_count; i++)
        R[i] = i < code->parameter_count ? VALUE_NIL : VALUE_ABSENT;
    vm->frame = ++frame;
    frame->base = R;
    frame->code = code;
    frame->message = cell_value(site->message);
    frame->context = frame->sender = frame->holder = NULL;
    frame->native = NULL;
    pc = code->entry;
    if (LIKELY(--vm->fuel > 0)) NEXT();
    place = R + code->local_count;
    goto out_of_fuel;
}

call_primitive : {
    const CFunction *function = value_cell(value);
    count = MIN(count, function->wanted);
    frame->pc = pc + 1;
    evaluator->invocation =
        (Invocation){.place = place, .message = cell_value(site->message), .count = (int64_t)count};
    if (!cfunction_accepts(evaluator, function, place, count) && !cfunction_check(vm, function, place, count))
        return VALUE_RAISED;
    value = function->run(vm, *place, place + 2, count);
    goto outcome;
}

send_evaluated:
    evaluator->invocation =
        (Invocation){.place = place, .message = cell_value(site->message), .count = (int64_t)count};
    goto send_request;
send_message:
    evaluator->invocation =
        (Invocation){.place = place, .message = cell_value(site->message), .count = NOT_EVALUATED};
send_request:
    frame->pc = site->resume;
    value = dispatch_send(vm, site->name);

outcome:
    if (LIKELY(outcome_is_value(value))) {
        *place++ = value;
        pc = site->resume;
        if (LIKELY(--vm->fuel > 0)) NEXT();
        goto out_of_fuel;
    }
    return value;

op_LOOP:
    place = R + pc->a + 1;
    place[-1] = *place;
    pc += pc->jump;
    if (LIKELY(--vm->fuel > 0)) NEXT();
    goto out_of_fuel;

op_FOR_BEGIN:
    place = R + pc->a;
    if (UNLIKELY(!for_has_numbers(place + 1))) {
        frame->pc = pc + 1;
        evaluator->invocation = (Invocation){.place = place, .message = cell_value(pc->site->message)};
        return vm_raise(vm, "'for' needs Numbers for its start, end and step, and none may be NaN");
    }
    place[4] = place[1];
    STEP(for_is_over(place + 1) ? 1 : 2);

op_FOR_NEXT:
    place = R + pc->a;
    *place = place[4];
    if (LIKELY(place[1] & place[2] & place[3] & 1) &&
        LIKELY(value = compute_fixnums(vm, ARITHMETIC_ADD, place[1], place[3]))) {
        if ((int64_t)place[3] > 0 ? (int64_t)value > (int64_t)place[2] : (int64_t)value < (int64_t)place[2])
            STEP(1);
        place[1] = value;
    } else if (for_advance(vm, place + 1)) {
        value = place[1];
    } else {
        STEP(1);
    }
    place[4] = value;
    if (LIKELY(--vm->fuel > 0 && pc->b && !frame->context)) {
        R[pc->b - 1] = value;
        STEP(pc->jump + 1);
    }
    pc += pc->jump;
    place += 5;
    if (vm->fuel > 0) NEXT();

out_of_fuel:
    frame->pc = pc;
    evaluator->top = place;
    return VALUE_ABSENT;

op_RETURN:
    if (UNLIKELY(frame->context != NULL)) return frame_finish_method(vm, R[pc->a], pc->b);
op_END:
    value = R[-2] = R[pc->a];
    vm->frame = --frame;
    if (UNLIKELY(!frame->code)) return value;
    R = frame->base;
    pc = frame->pc;
    NEXT();

    ARITHMETIC(ARITHMETIC_HANDLERS)
}
// NOLINTEND(readability-function-size, readability-function-cognitive-complexity, clang-analyzer-*)
