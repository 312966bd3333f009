/* What it means to compare a slot with a value, and which values a slot can be compared with. */
#include "core/class/references.h"
#include "core/class/words.h"
#include "core/query/parts.h"
#include "core/types/fold.h"
#include "core/types/number.h"
#include "core/types/order.h"
#include "core/types/sequence.h"

static unsigned kind_of(Value value) {
    KeyKind kind = key_kind(value);
    if (kind == KEY_TRUE) return KEY_FALSE;
    if (kind == KEY_BYTES && !value_is_vector(value)) return KEY_TEXT;
    return kind == KEY_REFERENCE ? KEY_LAST + value_tag(value) : kind;
}

bool values_are_one_kind(Value left, Value right) {
    return kind_of(left) == kind_of(right);
}

bool value_is_keyed(Value value) {
    Tag tag = value_tag(value);
    if (tag == TAG_BUFFER) return !value_is_vector(value);
    return !value_is_object(value) || tag == TAG_OBJECT || tag == TAG_INSTANCE || tag == TAG_CLASS ||
           tag == TAG_DATE;
}

Value slot_declared_type(Vm *vm, const Class *class, const Symbol *slot) {
    Row row = layout_find(class_layout(vm, class), slot);
    if (!(row.flags & HAS_TYPE)) return VALUE_ABSENT;
    if (row.flags & IS_REFERENCE) {
        const Class *target = reference_target(vm, row);
        return target ? cell_value(target) : VALUE_ABSENT;
    }
    Value type = row_field(vm, row, SLOT_TYPE);
    Symbol *name = value_tag(type) == TAG_TEXT ? symbol_of(vm, type) : NULL;
    return name ? object_lookup(vm, BUILTIN(vm, LOBBY), name, LOOKUP_ALL, NULL) : type;
}

/* A subclass may declare the slot again, with another type or none. */
static bool is_typed_throughout(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (slot_declared_type(vm, member, slot) == VALUE_ABSENT) return false;
    return true;
}

bool slot_is_decimal(Vm *vm, const Class *class, const Symbol *slot) {
    return slot_declared_type(vm, class, slot) == BUILTIN(vm, DECIMAL);
}

static bool is_numeric_type(Vm *vm, Value type) {
    return type == BUILTIN(vm, NUMBER) || type == BUILTIN(vm, INTEGER) || type == BUILTIN(vm, DECIMAL);
}

bool type_compares_with(Vm *vm, Value type, Value operand) {
    if (!value_is_numeric(operand) || !is_numeric_type(vm, type)) return value_is_kind_of(vm, operand, type);
    return type != BUILTIN(vm, DECIMAL) || !value_is_float(operand);
}

bool operand_fits_type(Vm *vm, const Class *class, Symbol *slot, Value operand) {
    Value type = operand == VALUE_NIL ? VALUE_ABSENT : slot_declared_type(vm, class, slot);
    if (type == VALUE_ABSENT || type_compares_with(vm, type, operand)) return true;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        Value theirs = slot_declared_type(vm, member, slot);
        if (theirs == VALUE_ABSENT || type_compares_with(vm, theirs, operand)) return true;
    }
    if (type == BUILTIN(vm, DECIMAL) && value_is_float(operand))
        vm_raise(vm,
                 "the slot '%s' of %s holds a Decimal, and cannot be compared with the float %s, which is "
                 "not exact; "
                 "give a Decimal, as in \"%s\" asDecimal",
                 slot->bytes, class_name(vm, class), value_label(vm, operand), value_label(vm, operand));
    else
        vm_raise(vm, "the slot '%s' of %s holds %s, and cannot be compared with %s", slot->bytes,
                 class_name(vm, class), type_label(vm, type), type_label(vm, operand));
    return false;
}

/* Whether something can be a kind of both. Two classes may have a subclass in common. */
static bool types_overlap(Vm *vm, Value one, Value other) {
    if (is_numeric_type(vm, one) && is_numeric_type(vm, other)) return true;
    if (value_is_kind_of(vm, one, other) || value_is_kind_of(vm, other, one)) return true;
    FOR_EACH_PART(vm, member, tuple_part(vm, value_as(one, TAG_CLASS), CLASS_FAMILY))
        if (value_is_kind_of(vm, cell_value(member), other)) return true;
    return false;
}

bool slot_types_agree(Vm *vm, const Class *class, Tuple *test) {
    Symbol *left = tuple_name(vm, test, NODE_SLOTS), *right = tuple_name(vm, test, NODE_SLOTS + 1);
    if (operator_orders(node_operator(test)) &&
        !(is_typed_throughout(vm, class, left) && is_typed_throughout(vm, class, right)))
        node_mark(vm, test, NODE_IN_DOUBT, true);
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        Value one = slot_declared_type(vm, member, left), other = slot_declared_type(vm, member, right);
        if (one == VALUE_ABSENT || other == VALUE_ABSENT || types_overlap(vm, one, other)) return true;
    }
    vm_raise(vm, "the slot '%s' of %s holds %s, and cannot be compared with '%s', which holds %s",
             left->bytes, class_name(vm, class), type_label(vm, slot_declared_type(vm, class, left)),
             right->bytes, type_label(vm, slot_declared_type(vm, class, right)));
    return false;
}

/* The operand of `in` as a SortedMap of keys, for fast lookup. If some item has no exact key, the List
 * itself. */
Value comparison_members(Vm *vm, List *list) {
    Map *keys = sorted_map_new(vm);
    for (size_t i = 0; i < list_size(list) && vm_spend(vm, 4); i++) {
        Value item = list_at(vm, list, i);
        if (!value_is_keyed(item)) return cell_value(list);
        KeyBuilder key;
        key_init(&key, vm);
        column_add_as_text(&key, item);
        map_put_encoded(vm, keys, key_bytes(&key), item);
    }
    return cell_value(keys);
}

/* NULL if the operand suits the operator. Otherwise the words that complete "the slot can be tested ...". */
static const char *operand_fault(Vm *vm, Operator op, Value operand) {
    if (op == OP_IN) return value_tag(operand) == TAG_LIST ? NULL : "with `in` only against a List";
    if (op == OP_PREFIX) return value_is_sequence(operand) ? NULL : "for a prefix only against text or bytes";
    if (op == OP_MENTIONS) return value_tag(operand) == TAG_TEXT ? NULL : "with `mentions` only against text";
    if (op == OP_ANY_CASE)
        return value_is_sequence(operand) || operand == VALUE_NIL ? NULL : "in any case only against text";
    bool has_order = !value_is_object(operand) || vm->types[value_tag(operand)]->compare;
    return !operator_orders(op) || has_order ? NULL : "for a range only against a value that has an order";
}

bool column_may_mix(const Tuple *index, size_t column, Value value) {
    unsigned other = value_is_float(value) ? HOLDS_DECIMAL : value_is_decimal(value) ? HOLDS_FLOAT : 0;
    return other && (column_contents(index, column) & other);
}

/* An index would pass over a float that is next to a Decimal operand, where a scan raises. A declared type
 * other than Number rules that out, whatever the index held before a migration. */
static bool indexes_may_mix(Vm *vm, const Class *class, const Symbol *slot, Value operand) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        FOR_EACH_PART(vm, index, tuple_part(vm, member, CLASS_INDEXES)) {
            const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
            for (size_t i = 0; i < tuple_count(columns); i++) {
                if (!column_may_mix(index, i, operand) || tuple_name(vm, columns, i) != slot) continue;
                Value type = slot_declared_type(vm, member, slot);
                if (type != BUILTIN(vm, INTEGER) &&
                    !(type == BUILTIN(vm, DECIMAL) && value_is_decimal(operand)))
                    return true;
            }
        }
    return false;
}

static void note_number(Vm *vm, const Class *class, Tuple *test, Value operand) {
    unsigned flag = value_is_float(operand)     ? NODE_HAS_FLOAT
                    : value_is_decimal(operand) ? NODE_HAS_DECIMAL
                                                : 0;
    if (!flag || node_is(test, flag)) return;
    node_mark(vm, test, flag, true);
    if (class && indexes_may_mix(vm, class, tuple_name(vm, test, test->count - 1), operand))
        node_mark(vm, test, NODE_MAY_MIX, true);
}

bool comparison_set_operand(Vm *vm, const Class *class, Tuple *test, Value operand) {
    Operator op = node_operator(test);
    Symbol *slot = tuple_name(vm, test, test->count - 1);
    class = path_last_class(vm, class, test);
    if (class && op != OP_IN && op != OP_CONTAINS && op != OP_MENTIONS &&
        !operand_fits_type(vm, class, slot, operand))
        return false;
    const char *fault = operand_fault(vm, op, operand);
    if (fault) {
        vm_raise(vm, "the slot '%s' can be tested %s, not %s", path_label(vm, test), fault,
                 value_label(vm, operand));
        return false;
    }
    List *items = op == OP_IN ? value_cell(operand) : NULL;
    bool is_range = (operator_orders(op) || op == OP_PREFIX) && operand != VALUE_NIL,
         is_typed = class && (items || is_range) && is_typed_throughout(vm, class, slot);
    for (size_t i = 0; items && is_typed && i < list_size(items) && vm_spend(vm, 4); i++)
        if (!operand_fits_type(vm, class, slot, list_at(vm, items, i))) return false;
    note_number(vm, class, test, operand);
    for (size_t i = 0; items && i < list_size(items) && vm_spend(vm, 1); i++)
        note_number(vm, class, test, list_at(vm, items, i));
    if (is_range && !is_typed) node_mark(vm, test, NODE_IN_DOUBT, true);
    tuple_set(vm, test, NODE_OPERAND, items ? comparison_members(vm, items) : operand);
    tuple_set(vm, test, NODE_MESSAGE, VALUE_NIL);
    return true;
}

void comparison_set_spellings(Vm *vm, Tuple *test, List *texts) {
    Map *keys = sorted_map_new(vm);
    for (size_t i = 0; i < list_size(texts) && vm_spend(vm, 4); i++) {
        KeyBuilder key;
        key_init(&key, vm);
        column_add_in_form(&key, COLUMN_CASELESS, list_at(vm, texts, i));
        map_put_encoded(vm, keys, key_bytes(&key), list_at(vm, texts, i));
    }
    tuple_set_part(vm, test, NODE_OPERAND, keys);
}

static Bytes plain_spelling(TextBuilder *spelling, Bytes text) {
    char plain[MOST_WORD_BYTES];
    for (size_t offset = 0; offset < text.size && vm_spend(spelling->vm, 4);)
        builder_add(spelling, text_next_plain(text, &offset, plain));
    return builder_bytes(spelling);
}

static bool mentions(Vm *vm, Value text, Value part) {
    TextBuilder one = {.vm = vm}, other = {.vm = vm};
    Bytes all = plain_spelling(&one, sequence_bytes(text)),
          wanted = plain_spelling(&other, sequence_bytes(part));
    return wanted.size == 0 ||
           (all.size >= wanted.size && memmem(all.data, all.size, wanted.data, wanted.size));
}

static bool equals_in_any_case(Vm *vm, Value value, Value operand) {
    if (kind_of(value) != KEY_TEXT) return false;
    if (value_tag(operand) != TAG_MAP)
        return kind_of(operand) == KEY_TEXT && texts_equal_any_case(vm, value, operand);
    KeyBuilder key;
    key_init(&key, vm);
    column_add_in_form(&key, COLUMN_CASELESS, value);
    return map_at_encoded(vm, value_cell(operand), key_bytes(&key)) != VALUE_ABSENT;
}

static bool is_member(Vm *vm, Value value, Value members) {
    List *list = value_as(members, TAG_LIST);
    for (size_t i = 0; list && i < list_size(list) && vm_spend(vm, 1); i++) {
        Value item = list_at(vm, list, i);
        if (values_are_one_kind(value, item) && value_equal(vm, value, item)) return true;
    }
    if (value_tag(members) != TAG_MAP || !value_is_keyed(value)) return false;
    KeyBuilder key;
    key_init(&key, vm);
    column_add_as_text(&key, value);
    return map_at_encoded(vm, value_cell(members), key_bytes(&key)) != VALUE_ABSENT;
}

static bool begins_with(Value value, Value start) {
    if (!value_is_sequence(value) || !value_is_sequence(start)) return false;
    Bytes all = sequence_bytes(value), first = sequence_bytes(start);
    return all.size >= first.size && bytes_compare((Bytes){all.data, first.size}, first) == 0;
}

static bool contains(Vm *vm, Value value, Value item) {
    if (value_tag(value) == TAG_LIST) return is_member(vm, item, value);
    if (!value_is_sequence(value) || !value_is_sequence(item)) return false;
    Bytes all = sequence_bytes(value), part = sequence_bytes(item);
    return vm_spend(vm, all.size / 16) &&
           (part.size == 0 || memmem(all.data, all.size, part.data, part.size));
}

bool comparison_can_tell(const Tuple *test, Value value) {
    if (LIKELY(node_operator(test) != OP_CONTAINS)) return true;
    Value item = tuple_held(test, NODE_OPERAND);
    return value == VALUE_ABSENT || value == VALUE_NIL || value_tag(value) == TAG_LIST ||
           (value_is_sequence(value) && value_is_sequence(item));
}

static void note_kind(Vm *vm, Tuple *test, Value value, Value operand) {
    tuple_set_int(vm, test, NODE_ROWS_SEEN, tuple_int(test, NODE_ROWS_SEEN) + 1);
    if (value == VALUE_NIL || operand == VALUE_NIL) return;
    if (values_are_one_kind(value, operand)) {
        node_mark(vm, test, NODE_IN_DOUBT, false);
    } else if (tuple_held(test, NODE_OTHER_KIND) == VALUE_NIL) {
        tuple_set(vm, test, NODE_OTHER_KIND, value);
        /* A comparison of two slots has no operand of its own to name in the message. */
        tuple_set(vm, test, NODE_OPERAND, operand);
    }
}

bool comparison_holds(Vm *vm, Tuple *test, Value value, Value operand) {
    Operator op = node_operator(test);
    if (value == VALUE_ABSENT) value = VALUE_NIL;
    if (operand == VALUE_ABSENT) operand = VALUE_NIL;
    if (op == OP_IN) {
        if (node_is(test, value_is_float(value)     ? NODE_HAS_DECIMAL
                          : value_is_decimal(value) ? NODE_HAS_FLOAT
                                                    : 0))
            node_mark(vm, test, NODE_HAS_MIXED, true);
        return is_member(vm, value, operand);
    }
    if (UNLIKELY(op == OP_CONTAINS)) return contains(vm, value, operand);
    if (UNLIKELY(op == OP_ANY_CASE)) return equals_in_any_case(vm, value, operand);
    if (UNLIKELY(op == OP_MENTIONS)) return kind_of(value) == KEY_TEXT && mentions(vm, value, operand);
    bool are_small = value_is_fixnum(value & operand),
         are_one_kind = are_small || values_are_one_kind(value, operand);
    if (UNLIKELY(node_is(test, NODE_IN_DOUBT))) note_kind(vm, test, value, operand);
    if (!are_one_kind) return op == OP_NOT_EQUAL;
    if (op == OP_PREFIX) return begins_with(value, operand);
    if (!are_small && operator_orders(op) &&
        (value == VALUE_NIL || value_is_nan(value) || value_is_nan(operand)))
        return false;
    if (UNLIKELY(mixes_decimal_and_float(value, operand))) node_mark(vm, test, NODE_HAS_MIXED, true);
    int order = are_small ? ((int64_t)value > (int64_t)operand) - ((int64_t)value < (int64_t)operand)
                          : value_compare(vm, value, operand);
    switch (op) {
    case OP_EQUAL: return order == 0;
    case OP_NOT_EQUAL: return order != 0;
    case OP_LESS: return order < 0;
    case OP_AT_MOST: return order <= 0;
    case OP_GREATER: return order > 0;
    default: return order >= 0;
    }
}
