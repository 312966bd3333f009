/* `allow`, and the slots of a class that keep its conditions: "allow read", "allow read 2" and so on. */
#include "core/class/definition.h"
#include "core/class/report.h"
#include "core/class/rules.h"
#include "core/eval/block.h"
#include "core/eval/evaluator.h"

#include <stdio.h>

#define SLOT_PREFIX "allow "

const char *rule_kind_name(RuleKind kind) {
    return kind == RULE_READ ? "read" : "write";
}

static Symbol *slot_of_rule(Vm *vm, RuleKind kind, size_t index) {
    if (index == 0) return kind == RULE_READ ? SYMBOL(vm, allow_read) : SYMBOL(vm, allow_write);
    /* Every query asks for the second, to learn that there is none. */
    if (index == 1) return symbol_named(vm, kind == RULE_READ ? SLOT_PREFIX "read 2" : SLOT_PREFIX "write 2");
    char name[48];
    (void)snprintf(name, sizeof name, SLOT_PREFIX "%s %zu", rule_kind_name(kind), index + 1);
    return symbol_named(vm, name);
}

RuleKind rule_kind_of_slot(const Symbol *name) {
    if (strncmp(name->bytes, SLOT_PREFIX "read", strlen(SLOT_PREFIX "read")) == 0) return RULE_READ;
    return strncmp(name->bytes, SLOT_PREFIX "write", strlen(SLOT_PREFIX "write")) == 0 ? RULE_WRITE
                                                                                       : RULE_KINDS;
}

/* The lookup goes through the caches, so a class that gains or loses a rule empties them. */
Class *rules_holder(Vm *vm, const Class *class, RuleKind kind) {
    Object *holder = NULL;
    if (class) lookup_held(vm, cell_value(class), slot_of_rule(vm, kind, 0), &holder);
    return holder ? value_as(cell_value(holder), TAG_CLASS) : NULL;
}

Message *rule_condition(Vm *vm, Class *holder, RuleKind kind, size_t index) {
    const Block *method =
        holder ? value_as(object_get(vm, &holder->object, slot_of_rule(vm, kind, index)), TAG_BLOCK) : NULL;
    return method ? value_as(vm_resolve(vm, method->body), TAG_MESSAGE) : NULL;
}

bool class_is_ruled(Vm *vm, const Class *class) {
    return rules_holder(vm, class, RULE_READ) || rules_holder(vm, class, RULE_WRITE);
}

bool rules_hide_rows_of(Vm *vm, const Class *class) {
    FOR_EACH_PART(vm, member, rules_bind(vm) ? tuple_part(vm, class, CLASS_FAMILY) : NULL)
        if (class_is_ruled(vm, member)) return true;
    return false;
}

Value rules_describe(Vm *vm, const Class *class) {
    List *rules = list_new(vm);
    for (RuleKind kind = RULE_READ; kind < RULE_KINDS; kind++) {
        Class *holder = rules_holder(vm, class, kind);
        Message *condition;
        for (size_t i = 0; (condition = rule_condition(vm, holder, kind, i)) != NULL; i++) {
            Map *rule = map_new(vm);
            report_put(vm, rule, "action", cell_value(symbol_named(vm, rule_kind_name(kind))));
            TextBuilder source = {.vm = vm};
            if (!print_tree(&source, condition, PRINT_READABLE)) break;
            report_put(vm, rule, "condition", text_new(vm, builder_bytes(&source)));
            report_put(vm, rule, "class", tuple_at(vm, holder, CLASS_NAME));
            list_append(vm, rules, cell_value(rule));
        }
    }
    return cell_value(rules);
}

bool class_hides(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        if (layout_find(class_layout(vm, ancestor), slot).flags & IS_HIDDEN) return true;
    return false;
}

bool family_hides(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (class_hides(vm, member, slot)) return true;
    return false;
}

void rules_refuse_slot(Vm *vm, const Class *class, Bytes slot) {
    vm_fault(vm, ERR_DENIED, "'%.*s' is no slot of %s, or is hidden and so only for its methods",
             (int)slot.size, slot.data, class_name(vm, class));
}

static Value body_allow(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *definition = open_definition(vm, self);
    if (!definition) return VALUE_RAISED;
    RuleKind kind = RULE_READ;
    while (kind < RULE_KINDS && args[0] != cell_value(symbol_named(vm, rule_kind_name(kind)))) kind++;
    if (kind == RULE_KINDS)
        return vm_raise(vm, "allow takes \"read\" or \"write\", not %s", value_label(vm, args[0]));
    Message *condition = vm_argument_count(vm) == 2 ? vm_argument(vm, 1) : NULL;
    if (!condition) return vm_raise(vm, "allow needs a condition; to allow every instance, write true");
    const Message *after = message_next(vm, vm_message(vm));
    if (after && !message_is_end_of_line(after))
        return vm_raise(vm,
                        "'%.80s' follows allow(...) and would be no part of the rule; put the whole "
                        "condition inside the brackets",
                        after->name ? after->name->bytes : "");
    Object *body = definition_body(vm, definition);
    size_t index = 0;
    while (object_get(vm, body, slot_of_rule(vm, kind, index)) != VALUE_ABSENT && vm_spend(vm, 20)) index++;
    Block *method = block_new(vm, condition, NULL, VALUE_NIL);
    object_set(vm, body, slot_of_rule(vm, kind, index), cell_value(method));
    return VALUE_NIL;
}

const Primitive rule_body_rows[RULE_BODY_ROWS] = {
    {.name = "allow",
     .run = body_allow,
     .params = "action: name, ~condition",
     .help = "In a class body: lets the role `call` \"read\" or \"write\" the instances that meet a "
             "condition, as "
             "in `where`. No other instance exists for that role.",
     .example = "Class define(\"Pet\", slot(\"owner\"); allow(\"read\", owner == System caller name)) "
                "classInfo at(\"rules\") size",
     .answer = "1"},
};
