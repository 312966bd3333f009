/* What `explain` says of a run. */
#include "core/class/report.h"
#include "core/query/parts.h"

static void add_index(Vm *vm, List *names, const Class *class, const Tuple *columns) {
    Value name = index_name(vm, class_index_on(vm, class, columns));
    for (size_t i = 0; i < list_size(names) && vm_spend(vm, 1); i++)
        if (bytes_compare(text_bytes(value_cell(list_at(vm, names, i))), text_bytes(value_cell(name))) == 0)
            return;
    list_append(vm, names, name);
}

static List *index_names(Vm *vm, const Tuple *run) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    const Tuple *branches = tuple_part(vm, run, RUN_BRANCHES);
    List *names = list_new(vm);
    if (tuple_has(run, RUN_COLUMNS)) add_index(vm, names, class, tuple_part(vm, run, RUN_COLUMNS));
    for (size_t at = 0; at < tuple_count(branches); at += BRANCH_FIELDS)
        add_index(vm, names, class, tuple_part(vm, branches, at));
    return names;
}

static Value joined(Vm *vm, List *names) {
    if (list_size(names) == 0) return VALUE_NIL;
    TextBuilder text = {.vm = vm};
    for (size_t i = 0; i < list_size(names); i++)
        builder_format(&text, "%s%s", i ? " or " : "",
                       ((const Text *)value_cell(list_at(vm, names, i)))->bytes);
    return text_new(vm, builder_bytes(&text));
}

Value plan_describe(Vm *vm, Tuple *run, size_t chosen, size_t examined) {
    size_t filters = 0;
    Map *plan = map_new(vm), *through = map_new(vm);
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        filters += !node_is(test, NODE_COVERED);
        if (tuple_has(test, NODE_INNER_PLAN))
            report_put(vm, through, tuple_name(vm, test, NODE_SLOTS)->bytes,
                       tuple_held(test, NODE_INNER_PLAN));
    }
    report_put(vm, plan, "index",
               tuple_has(run, RUN_SEARCH) ? search_index_name(vm, run) : joined(vm, index_names(vm, run)));
    report_put_count(vm, plan, "filters", filters);
    report_put(vm, plan, "sorts", tuple_held(run, RUN_SORTS));
    report_put(vm, plan, "scan",
               tuple_has(run, RUN_COLUMNS)
                   ? VALUE_NIL
                   : text_new(vm, bytes_of(scan_is_possible(vm, run) ? "records" : "objects")));
    report_put(vm, plan, "through", map_size(vm, through) > 0 ? cell_value(through) : VALUE_NIL);
    report_put_count(vm, plan, "examined", examined);
    report_put_count(vm, plan, "rows", chosen);
    return cell_value(plan);
}
