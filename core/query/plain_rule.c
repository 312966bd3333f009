#include "core/query/plain_rule.h"

#include "core/lib/objects/access.h"
#include "core/lib/objects/claims.h"

/* ---- Recognising one ---- */

/* As message_is. Every request of an end user comes here, and inlined the comparison is a few instructions.
 */
static inline bool is_send(const Message *message, const char *name, size_t argument_count) {
    return message && message->name && text_size(message->name) == strlen(name) &&
           memcmp(message->name->bytes, name, strlen(name)) == 0 &&
           message_argument_count(message) == argument_count;
}

static inline bool take_word(Vm *vm, Message **message, const char *name) {
    if (!is_send(*message, name, 0)) return false;
    *message = message_next(vm, *message);
    return true;
}

/* False unless the messages are just `System caller name` or `System caller claims at("NAME")`. */
static bool read_claim(Vm *vm, Message *message, PlainRule *rule, Value *claim) {
    if (!take_word(vm, &message, "System") || !take_word(vm, &message, "caller")) return false;
    if (take_word(vm, &message, "name")) {
        *claim = access_caller_name(vm, access_caller(vm));
        return !message;
    }
    if (!take_word(vm, &message, "claims") || !is_send(message, "at", 1) || message_next(vm, message))
        return false;
    Message *argument = message_argument(vm, message, 0);
    if (!argument) return false; /* it could not be read */
    const Text *name = message_next(vm, argument) ? NULL : value_as(message_cached(vm, argument), TAG_TEXT);
    if (!name) return false;
    *claim = claims_at(vm, access_caller(vm).claims, text_bytes(name));
    if (*claim == VALUE_ABSENT) rule->missing_claim = name;
    return true;
}

/* Takes the slots before the operator. Gives the class that declares the last, or NULL. */
static const Class *read_path(Vm *vm, const Class *class, Message **message, PlainTest *test) {
    for (test->slot_count = 0; *message && message_argument_count(*message) == 0;
         *message = message_next(vm, *message)) {
        if (test->slot_count == MOST_PLAIN_SLOTS || message_cached(vm, *message) != VALUE_ABSENT) return NULL;
        if (test->slot_count > 0) {
            const Symbol *reference = test->slots[test->slot_count - 1];
            if (!(layout_find(class_layout(vm, class), reference).flags & IS_REFERENCE)) return NULL;
            class = slot_target(vm, class, reference);
        }
        if (!class || !slot_is_stored_throughout(vm, class, (*message)->name)) return NULL;
        test->slots[test->slot_count++] = (*message)->name;
    }
    return test->slot_count > 0 ? class : NULL;
}

/* Whether comparing a slot of this declared type with the value cannot raise. */
static bool is_plain_value(Vm *vm, Value type, Value value) {
    return !value_is_object(value) && !value_is_float(value) && value != VALUE_NIL &&
           (type == VALUE_ABSENT || type_compares_with(vm, type, value));
}

static bool claim_is_plain(Vm *vm, const Class *class, PlainTest *test) {
    Value type = slot_declared_type(vm, class, test->slots[test->slot_count - 1]);
    if (test->op == OP_EQUAL) return is_plain_value(vm, type, test->claim);
    List *members = value_as(test->claim, TAG_LIST);
    for (size_t i = 0; members && i < list_size(members); i++)
        if (!is_plain_value(vm, type, list_at(vm, members, i))) return false;
    if (members && list_size(members) == 1) {
        test->op = OP_EQUAL;
        test->claim = list_at(vm, members, 0);
    }
    return members != NULL;
}

/* `a == x and(b == y) and(c == z)`, which is how the parser leaves it. */
static bool read_tests(Vm *vm, const Class *holder, Message *message, PlainRule *rule) {
    if (rule->count == MOST_PLAIN_TESTS) return false;
    PlainTest *test = &rule->tests[rule->count++];
    const Class *class = read_path(vm, holder, &message, test);
    test->op = is_send(message, "==", 1) ? OP_EQUAL : is_send(message, "in", 1) ? OP_IN : OP_EXPRESSION;
    if (!class || test->op == OP_EXPRESSION ||
        !read_claim(vm, message_argument(vm, message, 0), rule, &test->claim) ||
        (test->claim != VALUE_ABSENT && !claim_is_plain(vm, class, test)))
        return false;
    for (Message *joint = message_next(vm, message); joint; joint = message_next(vm, joint))
        if (!is_send(joint, "and", 1) || !read_tests(vm, holder, message_argument(vm, joint, 0), rule))
            return false;
    return true;
}

bool plain_rule_read(Vm *vm, Class *holder, RuleKind kind, PlainRule *rule) {
    Message *condition = rule_condition(vm, holder, kind, 0);
    rule->count = 0;
    rule->missing_claim = NULL;
    if (!condition || rule_condition(vm, holder, kind, 1)) return false;
    if (is_send(condition, "true", 0) && !message_next(vm, condition)) return true;
    return read_tests(vm, holder, condition, rule);
}

/* ---- Applying one ---- */

static Value is_same(Value own, Value claim) {
    const Text *left = value_as(own, TAG_TEXT), *right = value_as(claim, TAG_TEXT);
    if (left && right && bytes_compare(text_bytes(left), text_bytes(right)) != 0) return VALUE_FALSE;
    return own != VALUE_ABSENT && value_identical(own, claim) ? VALUE_TRUE : VALUE_ABSENT;
}

static Value test_holds(Vm *vm, const PlainTest *test, Object *instance) {
    Value own = object_get(vm, instance, test->slots[0]);
    for (size_t i = 1; i < test->slot_count; i++) {
        Object *next = value_as(own, TAG_INSTANCE);
        if (!next) return VALUE_ABSENT;
        Place place = instance_place(vm, next);
        if (place.state != INSTANCE_LIVE || !place_is_current(place)) return VALUE_ABSENT;
        own = object_get(vm, next, test->slots[i]);
    }
    if (test->op == OP_EQUAL) return is_same(own, test->claim);
    List *members = value_cell(test->claim);
    Value verdict = VALUE_FALSE;
    for (size_t i = 0; i < list_size(members) && verdict != VALUE_TRUE; i++) {
        Value found = is_same(own, list_at(vm, members, i));
        if (found != VALUE_FALSE) verdict = found;
    }
    return verdict;
}

Value plain_rule_holds(Vm *vm, const PlainRule *rule, Object *instance) {
    Value verdict = value_bool(!rule->missing_claim);
    for (size_t i = 0; i < rule->count && verdict == VALUE_TRUE; i++)
        verdict = test_holds(vm, &rule->tests[i], instance);
    return verdict;
}

Tuple *plain_test_node(Vm *vm, const PlainTest *test) {
    Tuple *node = node_new(vm, test->op);
    for (size_t i = 0; i < test->slot_count; i++) tuple_append(vm, node, cell_value(test->slots[i]));
    tuple_set_int(vm, node, NODE_FLAGS, test->slot_count > 1 ? NODE_IS_PATH : 0);
    tuple_set(vm, node, NODE_OPERAND,
              test->op == OP_IN ? comparison_members(vm, value_cell(test->claim)) : test->claim);
    return node;
}
