/* A write to an object of many slots costs the same as one to an object of few, and is as exact. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/heap/check.h"
#include "core/heap/object.h"
#include "core/heap/undo.h"
#include "tests/lang/runner/sandbox.h"

enum { WIDTH = 100000, MODEL_SLOTS = 400, MODEL_DEPTH = 4, NONE = -1 };

static Symbol *slot_name(Vm *vm, size_t number) {
    char name[32];
    (void)snprintf(name, sizeof name, "s%zu", number);
    return symbol_intern(vm, bytes_of(name));
}

static Object *global(Vm *vm, const char *name) {
    return value_cell(object_get(vm, vm->builtins[BUILTIN_LOBBY], symbol_intern(vm, bytes_of(name))));
}

static Sandbox *sandbox_after(const char *source) {
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    sandbox_begin(sandbox);
    assert_int_not_equal(sandbox_exec(sandbox, source), VALUE_RAISED);
    sandbox_commit(sandbox);
    return sandbox;
}

static void assert_sound(Vm *vm) {
    Error error;
    if (heap_check(vm, &error) != STATUS_OK) fail_msg("%s", error.message);
}

/* ---- Cost ---- */

/* With PROT_NONE, any pass over the slots crashes. */
static void protect_middle(const Object *object, int protection) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t middle = (uintptr_t)(object_slots(object) + WIDTH / 2) / page * page;
    assert_int_equal(mprotect(value_cell(middle), page, protection), 0);
}

static void a_write_does_not_cost_the_width(void **state) {
    enum { ROUNDS = 20, MOST_BYTES_A_ROUND = 2048, MOST_LOGGED_BYTES = 32 };
    Sandbox *sandbox = sandbox_after(*state);
    Vm *vm = sandbox->vm;
    sandbox_begin(sandbox);
    Object *wide = global(vm, "wide");
    for (size_t i = 0; i < WIDTH; i++) object_set(vm, wide, slot_name(vm, i), value_fixnum(i));
    sandbox_commit(sandbox);
    sandbox_sweep(sandbox);
    collector_collect(vm, false);

    protect_middle(wide, PROT_NONE);
    size_t allocated = vm->heap->allocated;
    for (size_t round = 0; round < ROUNDS; round++) {
        vm_begin(vm, false);
        object_set(vm, wide, slot_name(vm, (size_t)2 * WIDTH + round), VALUE_TRUE);
        vm_rollback(vm);

        vm_begin(vm, false);
        for (size_t i = 0; i < 100; i++) {
            scope_begin(vm);
            object_set(vm, wide, slot_name(vm, WIDTH - 1), value_fixnum(round));
            (i % 2 ? scope_keep : scope_undo)(vm);
            allocated += cell_size(wide); /* undo's copy of the cell, which is freed at once */
        }
        object_remove(vm, wide, slot_name(vm, 1000 + round));
        object_set(vm, wide, slot_name(vm, WIDTH + round), VALUE_TRUE);
        assert_in_range(vm->transaction->slot_log.groups.count, 3, 4);
        sandbox_commit(sandbox);
        assert_int_equal(sandbox->log.count, round + 1);
        assert_in_range(sandbox->log.items[round].body.size, 1, MOST_LOGGED_BYTES);
    }
    protect_middle(wide, PROT_READ | PROT_WRITE);
    assert_in_range(vm->heap->allocated - allocated, 0, ROUNDS * MOST_BYTES_A_ROUND);
    sandbox_free(sandbox);
}

/* ---- Exactness ---- */

typedef struct {
    int values[MODEL_SLOTS];
} Slots;

typedef struct {
    Sandbox *sandbox;
    uint64_t dice;
    Slots at_depth[MODEL_DEPTH + 1]; /* the first is what is committed */
    size_t depth;
} Model;

static size_t roll(Model *model, size_t sides) {
    return (hash_word(hash_word(++model->dice)) >> 16) % sides;
}

/* An odd number is held in an object, which only the slot keeps alive. */
static Value value_for(Vm *vm, int number) {
    if (number % 2 == 0) return value_fixnum(number);
    Object *box = object_new(vm, BUILTIN(vm, OBJECT));
    object_set(vm, box, SYMBOL(vm, self), value_fixnum(number));
    return cell_value(box);
}

static void assert_matches(const Model *model) {
    Vm *vm = model->sandbox->vm;
    Object *wide = global(vm, "wide");
    for (size_t i = 0; i < MODEL_SLOTS; i++) {
        Value value = object_get(vm, wide, slot_name(vm, i));
        if (value_is_object(value)) value = object_get(vm, value_cell(value), SYMBOL(vm, self));
        assert_int_equal(value == VALUE_ABSENT ? NONE : fixnum_of(value),
                         model->at_depth[model->depth].values[i]);
    }
}

static void write_some(Model *model) {
    Vm *vm = model->sandbox->vm;
    Object *wide = global(vm, "wide");
    size_t count = roll(model, 8) ? 1 : roll(model, MODEL_SLOTS);
    bool removes = roll(model, 3) == 0;
    for (size_t slot = roll(model, MODEL_SLOTS); count-- > 0; slot = (slot + 1) % MODEL_SLOTS) {
        int number = model->at_depth[model->depth].values[slot] = removes ? NONE : (int)roll(model, 1000);
        if (removes)
            object_remove(vm, wide, slot_name(vm, slot));
        else
            object_set(vm, wide, slot_name(vm, slot), value_for(vm, number));
    }
}

/* Starts a cycle if there is none, and takes it a little further. */
static void collect_a_little(Model *model) {
    Vm *vm = model->sandbox->vm;
    vm->heap->next_cycle_at = 0;
    vm->stats.work_per_byte = 0;
    for (size_t steps = roll(model, 100); steps > 0; steps--) collector_step(vm);
}

static void take_step(Model *model) {
    Vm *vm = model->sandbox->vm;
    Slots *slots = &model->at_depth[model->depth];
    size_t choice = roll(model, 100);
    if (choice < 55) {
        write_some(model);
    } else if (choice < 70 && model->depth < MODEL_DEPTH) {
        scope_begin(vm);
        slots[1] = *slots;
        model->depth++;
    } else if (choice < 85 && model->depth > 1) {
        if (choice % 2) slots[-1] = *slots;
        (choice % 2 ? scope_keep : scope_undo)(vm);
        model->depth--;
    } else if (choice == 98) {
        object_set_protos(vm, global(vm, "wide"), &(Value){BUILTIN(vm, OBJECT)}, 1);
    } else if (choice == 99 && roll(model, 4) == 0) {
        object_remove_all(vm, global(vm, "wide"));
        memset(slots, NONE, sizeof *slots);
    } else {
        collect_a_little(model);
    }
}

static void scopes_commits_and_restarts_match_a_model(void **state) {
    Model model = {.sandbox = sandbox_after("wide := Object clone")};
    memset(model.at_depth, NONE, sizeof(Slots));
    for (size_t round = 0; round < 600; round++) {
        sandbox_begin(model.sandbox);
        model.at_depth[model.depth = 1] = model.at_depth[0];
        assert_matches(&model);
        for (size_t steps = roll(&model, 20); steps > 0; steps--) take_step(&model);
        assert_matches(&model);
        if (round % 8 == 0) assert_sound(model.sandbox->vm);
        if (roll(&model, 3)) {
            model.at_depth[0] = model.at_depth[model.depth];
            sandbox_commit(model.sandbox);
        } else {
            vm_rollback(model.sandbox->vm);
        }
        if (roll(&model, 20) == 0) sandbox_sweep(model.sandbox);
        if (roll(&model, 20) == 0) collector_collect(model.sandbox->vm, true);
        if (roll(&model, 20) == 0) sandbox_restart(model.sandbox);
    }
    sandbox_free(model.sandbox);
}

static void undoing_a_new_slot_leaves_it_to_an_object_of_the_same_shape(void **state) {
    Sandbox *sandbox = sandbox_after("fill := method(o, for(i, 1, 100, o setSlot(\"s\" .. i, i)); o);"
                                     "wide := fill(Object clone)");
    sandbox_begin(sandbox);
    Value result =
        sandbox_exec(sandbox, "twin := try(atomic(wide a := 1; t := fill(Object clone);"
                              "t a := 2; e := Exception clone; e t := t; e pass)) t;"
                              "wide b := 3; list(twin a, twin hasSlot(\"b\"), wide hasSlot(\"a\"), wide b)");
    assert_int_not_equal(result, VALUE_RAISED);
    assert_string_equal(show(sandbox->vm, result), "list(2, false, false, 3)");
    sandbox_commit(sandbox);
    assert_sound(sandbox->vm);
    sandbox_free(sandbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_write_does_not_cost_the_width, "wide := Object clone"),
        cmocka_unit_test_prestate(a_write_does_not_cost_the_width, "wide := Lobby"),
        cmocka_unit_test_prestate(a_write_does_not_cost_the_width, "wide := list(1)"),
        cmocka_unit_test(scopes_commits_and_restarts_match_a_model),
        cmocka_unit_test(undoing_a_new_slot_leaves_it_to_an_object_of_the_same_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
