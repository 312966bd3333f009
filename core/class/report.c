/* Builds the Map that `classInfo` gives. */
#include "core/class/report.h"

#include "core/class/background.h"
#include "core/class/code_walk.h"
#include "core/class/index.h"
#include "core/class/references.h"
#include "core/class/rules.h"

void report_put(Vm *vm, Map *report, const char *key, Value value) {
    map_put_text(vm, report, bytes_of(key), value);
}

void report_put_count(Vm *vm, Map *report, const char *key, size_t count) {
    report_put(vm, report, key, value_fixnum((int64_t)count));
}

static Value describe_type(Vm *vm, Row row) {
    if (!(row.flags & HAS_TYPE)) return VALUE_NIL;
    Value type = row_field(vm, row, SLOT_TYPE);
    return value_tag(type) == TAG_TEXT ? type : cell_value(symbol_named(vm, value_type_name(vm, type)));
}

static Value describe_inverse(Vm *vm, Row row) {
    Map *inverse = map_new(vm);
    report_put(vm, inverse, "class", row_field(vm, row, SLOT_TYPE));
    report_put(vm, inverse, "slot", row_field(vm, row, SLOT_INVERSE_OF));
    return cell_value(inverse);
}

Value class_describe_slot(Vm *vm, Row row) {
    Map *slot = map_new(vm);
    Value allocation = row_field(vm, row, SLOT_ALLOCATION);
    if (allocation == VALUE_NIL)
        allocation = cell_value(symbol_named(vm, row.flags & IS_VIRTUAL ? "virtual" : "instance"));
    report_put(vm, slot, "name", cell_value(row.name));
    report_put(vm, slot, "keyword", tuple_held(row.layout, row.at + ROW_KEYWORD));
    report_put(vm, slot, "allocation", allocation);
    report_put(vm, slot, "stored", value_bool(row_is_stored(row)));
    report_put(vm, slot, "required", value_bool(row.flags & IS_REQUIRED));
    report_put(vm, slot, "hasDefault", value_bool(row.flags & HAS_DEFAULT));
    report_put(vm, slot, "readOnly", value_bool(row.flags & IS_READ_ONLY));
    report_put(vm, slot, "hidden", value_bool(class_hides(vm, layout_class(vm, row.layout), row.name)));
    report_put(vm, slot, "ofType", describe_type(vm, row));
    if (row.flags & IS_REFERENCE) {
        report_put(vm, slot, "references", row_field(vm, row, SLOT_TYPE));
        report_put(vm, slot, "onDelete", cell_value(symbol_named(vm, reference_on_delete(row))));
    }
    if (row.flags & IS_INVERSE)
        report_put(vm, slot, "inverse", describe_inverse(vm, row));
    else if (row.flags & IS_VIRTUAL)
        report_put(vm, slot, "hasSetter", value_bool(row_field(vm, row, SLOT_SETTER) != VALUE_NIL));
    return cell_value(slot);
}

static bool reads_call(Vm *vm, const Block *method) {
    for (CodeWalk walk = code_walk_start(vm, block_body(vm, method), NULL); code_walk_next(&walk);)
        if (walk.is_first && walk.message->name == SYMBOL(vm, call)) return true;
    return false;
}

/* The class's own methods and constants. A constant has nil for its parameters. */
Value class_describe_members(Vm *vm, const Class *class) {
    List *members = list_new(vm);
    Symbol *name;
    Value held;
    for (size_t cursor = 0; vm_spend(vm, 8) && object_next_slot(vm, &class->object, &cursor, &name, &held);) {
        if (name == SYMBOL(vm, type) || rule_kind_of_slot(name) != RULE_KINDS) continue;
        const Block *method = value_as(vm_resolve(vm, held), TAG_BLOCK);
        if (method && !(method->object.cell.flags & CELL_ACTIVE)) method = NULL;
        List *parameters = list_new(vm);
        for (size_t i = 0; method && i < block_parameter_count(method); i++)
            list_append(vm, parameters, method->parameters->items[i]);
        Map *member = map_new(vm);
        report_put(vm, member, "name", cell_value(name));
        report_put(vm, member, "parameters", method ? cell_value(parameters) : VALUE_NIL);
        report_put(vm, member, "takesMore", value_bool(method && reads_call(vm, method)));
        list_append(vm, members, cell_value(member));
    }
    return cell_value(members);
}

static Value describe_index(Vm *vm, const Tuple *index, bool has_counts) {
    Map *described = map_new(vm);
    report_put(vm, described, "name", index_name(vm, index));
    const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
    List *slots = list_new(vm);
    for (size_t i = 0; i < tuple_count(columns); i++)
        list_append(vm, slots, cell_value(column_slot(vm, columns, i)));
    report_put(vm, described, "slots", cell_value(slots));
    report_put(vm, described, "unique", value_bool(index_is_unique(vm, index)));
    report_put(vm, described, "ready", value_bool(index_is_built(vm, index)));
    if (has_counts)
        report_put_count(vm, described, "duplicates",
                         index_has_many_keys(vm, index) ? 0 : (size_t)tuple_int(index, INDEX_DUPLICATES));
    return cell_value(described);
}

Value class_describe(Vm *vm, Class *class) {
    Layout *layout = class_layout(vm, class);
    bool has_counts = !rules_hide_rows_of(vm, class); /* they are of every tenant's rows */
    List *supers = list_new(vm), *slots = list_new(vm), *indexes = list_new(vm);
    FOR_EACH_PART(vm, super, tuple_part(vm, class, CLASS_SUPERS))
        list_append(vm, supers, tuple_at(vm, super, CLASS_NAME));
    List *precedence = list_new(vm);
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        list_append(vm, precedence, tuple_at(vm, ancestor, CLASS_NAME));
    for (size_t i = 0; i < layout_row_count(layout); i++)
        list_append(vm, slots, class_describe_slot(vm, layout_row(layout, i)));
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        list_append(vm, indexes, describe_index(vm, index, has_counts));
    size_t count = 0;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) count += class_own_count(vm, member);
    Value error = VALUE_NIL;
    FOR_EACH_PART(vm, pending, tuple_part(vm, class, CLASS_PENDING))
        if (error == VALUE_NIL) error = tuple_at(vm, pending, LAYOUT_ERROR);
    ClassProgress progress = class_progress(vm, class);

    Map *described = map_new(vm);
    report_put(vm, described, "name", tuple_at(vm, class, CLASS_NAME));
    report_put(vm, described, "ref", cell_value(class));
    if (has_counts) report_put_count(vm, described, "count", count);
    report_put(vm, described, "version", tuple_held(layout, LAYOUT_VERSION));
    report_put_count(vm, described, "step", (size_t)layout_step(vm, layout, class));
    report_put(vm, described, "superclasses", cell_value(supers));
    report_put(vm, described, "precedence", cell_value(precedence));
    report_put(vm, described, "slots", cell_value(slots));
    report_put(vm, described, "members", class_describe_members(vm, class));
    report_put(vm, described, "indexes", cell_value(indexes));
    report_put(vm, described, "rules", rules_describe(vm, class));
    if (!has_counts) return cell_value(described);
    report_put_count(vm, described, "outdated", progress.outdated);
    report_put_count(vm, described, "failed", progress.failed);
    report_put(vm, described, "error", error);
    return cell_value(described);
}

Value classes_describe(Vm *vm) {
    List *all = list_new(vm);
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    Value name = VALUE_ABSENT, class;
    while (classes && map_next(vm, classes, &name, &class))
        if (value_tag(class) == TAG_CLASS) list_append(vm, all, class_describe(vm, value_cell(class)));
    return cell_value(all);
}
