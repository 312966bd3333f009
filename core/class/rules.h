/* Row rules: which instances the role `call` may see and change (docs/internals/rules.md).
 *
 * A class keeps the condition of each `allow` as a method, under a name that no source can write. So rules
 * are inherited, replaced, dumped and reverted as methods are. The checks here are plain C calls, which run
 * the condition at once if they must (vm_run_nested). They may update the instance, and may fault. */
#ifndef CORE_CLASS_RULES_H
#define CORE_CLASS_RULES_H

#include "core/class/held_parts.h"

typedef enum { RULE_READ, RULE_WRITE, RULE_KINDS } RuleKind;

/* ---- What a class declares (rule_slots.c) ---- */

const char *rule_kind_name(RuleKind kind);
/* The nearest class of the precedence list that has a rule of this kind, or NULL. Only its rules count. */
Class *rules_holder(Vm *vm, const Class *class, RuleKind kind);
/* One of the holder's conditions, any of which suffices. NULL past the last, and for a NULL holder. */
Message *rule_condition(Vm *vm, Class *holder, RuleKind kind, size_t index);
bool class_is_ruled(Vm *vm, const Class *class);
/* Whether rules_bind, and the class or a subclass has rules. */
bool rules_hide_rows_of(Vm *vm, const Class *class);
/* The kind of rule that a slot of a class holds, by its name. RULE_KINDS for any other slot. */
RuleKind rule_kind_of_slot(const Symbol *name);
/* A List with a Map of `action`, `condition` and `class` for each rule that holds for the class. */
Value rules_describe(Vm *vm, const Class *class);

/* Whether the class, or one that it inherits from, declares the slot `hidden`. */
bool class_hides(Vm *vm, const Class *class, const Symbol *slot);
/* Whether class_hides for the class or any subclass. */
bool family_hides(Vm *vm, const Class *class, const Symbol *slot);
/* Faults with `denied`. */
void rules_refuse_slot(Vm *vm, const Class *class, Bytes slot);

/* ---- Checks (rules.c) ---- */

bool rules_are_lifted(Vm *vm);

/* Whether rules hold for the code that is running: its caller has the role `call`, and it is in no `System
 * unrestricted`, no update of an instance and no rule. */
static inline bool rules_bind(Vm *vm) {
    return UNLIKELY(vm->restriction.has_caller) && !rules_are_lifted(vm);
}

/* For a class that the `query` request comes to, and a slot (or NULL) that it names there. False, with a
 * `denied` fault, if rules_bind and the class has no rule for reading, or it or a subclass hides the slot. */
MUST_USE bool rules_allow_naming(Vm *vm, const Class *class, const Symbol *slot);

bool rules_show_slowly(Vm *vm, Object *instance);

/* False for an instance that does not exist for the caller. One that was shown stays so until rules_forget.
 */
static inline bool rules_show(Vm *vm, Value value) {
    return LIKELY(!vm->restriction.has_caller) || value_tag(value) != TAG_INSTANCE ||
           rules_show_slowly(vm, value_cell(value));
}

/* Whether rules_show is true without running a rule. */
bool rules_have_shown(Vm *vm, Object *instance);
/* For a row that has just passed a rule for reading. */
void rules_note_shown(Vm *vm, Oid row);

/* That of the open transaction. */
Trail *rules_trail(Vm *vm);

bool rules_refuse_instance(Vm *vm);

/* As rules_show, but raises NotFound. */
MUST_USE static inline bool rules_admit(Vm *vm, Object *instance) {
    return rules_show(vm, cell_value(instance)) || rules_refuse_instance(vm);
}

/* For the exception of the instance's update, which is being raised. Catches it and gives true if the
 * instance is not the caller's to see. */
bool rules_hide_failed_update(Vm *vm, Object *instance);
/* What the caller is told in place of the cause. */
#define RULES_ASK_ADMIN "an admin finds the cause in the class's classInfo"

bool rules_admit_write_slowly(Vm *vm, Object *instance);

/* Call this before any change of an instance. False, having raised or faulted, unless the caller may see it
 * and write it as it is. rules_check_writes looks at what it has become. */
MUST_USE static inline bool rules_admit_write(Vm *vm, Object *instance) {
    return LIKELY(!vm->restriction.has_caller) || rules_admit_write_slowly(vm, instance);
}

/* Whether rules_admit_write would be true. It neither raises nor notes a write. */
bool rules_let_write(Vm *vm, Object *instance);

/* For an instance that is new to its class. The caller may read and write it until rules_check_writes. */
void rules_note_new(Vm *vm, Object *instance);

/* A write that a rule will refuse must not tell whether its values are taken in another tenant's rows. So if
 * the instance, with `value` in the slot `changed` (or NULL), is not the caller's to write, and its rival in
 * a unique index is not the caller's to see, this gives true. The duplicate is then let in, and
 * rules_check_writes refuses it for one reason or the other. */
bool rules_defer_rival(Vm *vm, Object *instance, Symbol *changed, Value value, Object *rival);

/* False, with a fault, unless all that was written since the last call still meets its rules. Each commit
 * calls it. */
MUST_USE bool rules_check_writes(Vm *vm);

/* After rules_check_writes: every instance is judged anew. */
static inline void rules_forget(Vm *vm) {
    vm->restriction.has_verdicts = false;
}

/* The caller never learns why a rule has denied, so the operator must. The listener hears of each class at
 * most once a minute, on the VM's thread. */
typedef void RuleListener(void *context, const char *class, const char *effect, const char *cause);
void rules_set_listener(Vm *vm, RuleListener *listener, void *context);
PRINTF_LIKE(3) void rules_report(Vm *vm, const Class *holder, const char *format, ...);
/* A taker has passed over an item of a queue, for a row of this class. */
void rules_report_item(Vm *vm, const Class *class);

extern const Library rules_library;

/* ---- For library.c and body.c ---- */

enum { RULE_BODY_ROWS = 1 };
extern const Primitive rule_body_rows[RULE_BODY_ROWS];

#endif
