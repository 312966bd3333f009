/* The methods of a class body that ask for indexes. */
#include "core/class/definition.h"
#include "core/class/index_columns.h"
#include "core/class/library.h"
#include "core/class/stems.h"
#include "core/types/sequence.h"

/* NULL, having raised. */
static Symbol *column_from(Vm *vm, Value argument, ColumnForm form) {
    Symbol *name = symbol_of(vm, argument);
    if (name && symbol_form(name) == COLUMN_CASELESS) {
        if (form == COLUMN_PLAIN) return name;
        vm_raise(vm, "caseless belongs directly in index or uniqueIndex");
        return NULL;
    }
    name = checked_name(vm, argument);
    return name && form != COLUMN_PLAIN
               ? column_new(vm, form, name, form == COLUMN_WORDS ? DEFAULT_LANGUAGE : NULL)
               : name;
}

/* NULL, having raised. */
static Tuple *request_index(Vm *vm, Value self, const Value *args, size_t count, ColumnForm form) {
    Tuple *definition = open_definition(vm, self), *columns = tuple_new(vm, 0);
    if (!definition) return NULL;
    if (count == 0 || count > MAX_INDEX_COLUMNS) {
        vm_raise(vm, "an index is on 1 to %d slots", MAX_INDEX_COLUMNS);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        Symbol *column = column_from(vm, args[i], form);
        if (!column) return NULL;
        bool is_repeated = tuple_contains(vm, columns, cell_value(column));
        tuple_append(vm, columns, cell_value(column));
        if (!is_repeated) continue;
        vm_raise(vm, "an index names '%s' twice", column_slot(vm, columns, i)->bytes);
        return NULL;
    }
    Tuple *spec = tuple_new(vm, INDEX_SPEC_FIELDS);
    tuple_set_part(vm, spec, INDEX_SPEC_COLUMNS, columns);
    tuple_set(vm, spec, INDEX_SPEC_UNIQUE, VALUE_FALSE);
    tuple_append(vm, tuple_part(vm, definition, DEFINITION_INDEXES), cell_value(spec));
    return spec;
}

static Value body_index(Vm *vm, Value self, const Value *args, size_t count) {
    return request_index(vm, self, args, count, COLUMN_PLAIN) ? VALUE_NIL : VALUE_RAISED;
}

static Value body_unique_index(Vm *vm, Value self, const Value *args, size_t count) {
    Tuple *spec = request_index(vm, self, args, count, COLUMN_PLAIN);
    if (spec) tuple_set(vm, spec, INDEX_SPEC_UNIQUE, VALUE_TRUE);
    return spec ? VALUE_NIL : VALUE_RAISED;
}

static Value body_caseless(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *column = column_from(vm, args[0], COLUMN_CASELESS);
    return column ? cell_value(column) : VALUE_RAISED;
}

static Value body_index_each(Vm *vm, Value self, const Value *args, size_t count) {
    if (count != 1) return vm_raise(vm, "indexEach is on one slot, which holds a List");
    return request_index(vm, self, args, count, COLUMN_EACH) ? VALUE_NIL : VALUE_RAISED;
}

static Value body_text_index(Vm *vm, Value self, const Value *args, size_t count) {
    FOR_EACH_PART(vm, other, tuple_part(vm, open_definition(vm, self), DEFINITION_INDEXES))
        if (column_form(vm, tuple_part(vm, other, INDEX_SPEC_COLUMNS), 0) == COLUMN_WORDS)
            return vm_raise(vm, "a class has one textIndex, which `search` uses; give that all the slots");
    Tuple *spec = request_index(vm, self, args, count, COLUMN_WORDS);
    if (!spec) return VALUE_RAISED;
    Tuple *options = tuple_new_tagged(vm, TAG_TUPLE, BUILTIN(vm, TEXT_INDEX_DEFINITION), 1);
    tuple_set_part(vm, options, 0, spec);
    return cell_value(options);
}

static Value text_index_language(Vm *vm, Value self, const Value *args, size_t count) {
    bool is_options = value_proto_at(vm, self, 0) == BUILTIN(vm, TEXT_INDEX_DEFINITION);
    Tuple *options = is_options ? value_as(self, TAG_TUPLE) : NULL, *spec = tuple_part(vm, options, 0);
    if (!spec) return vm_raise(vm, "language follows textIndex, once, in the body of a Class define");
    const Symbol *name = checked_name(vm, args[0]);
    if (!name) return VALUE_RAISED;
    if (!language_is_known(name->bytes)) {
        TextBuilder known = {.vm = vm};
        languages_list(&known);
        return vm_raise(vm, "'%s' is not a language of textIndex; give %.*s", name->bytes, (int)known.size,
                        builder_bytes(&known).data);
    }
    /* A copy, as an index may have these columns if the body has ended. */
    Tuple *columns = tuple_copy(vm, tuple_part(vm, spec, INDEX_SPEC_COLUMNS));
    for (size_t i = 0; i < columns->count; i++)
        tuple_set_part(vm, columns, i,
                       column_new(vm, COLUMN_WORDS, column_slot(vm, columns, i), name->bytes));
    tuple_set_part(vm, spec, INDEX_SPEC_COLUMNS, columns);
    tuple_set(vm, options, 0, VALUE_NIL);
    return self;
}

#define PET(body) "Class define(\"Pet\", " body "); "

const Primitive index_body_rows[INDEX_BODY_ROWS] = {
    {.name = "index",
     .run = body_index,
     .params = "names...",
     .help = "In a class body: keeps the instances in the order of these slots, for queries.",
     .example = PET("slot(\"age\"); index(\"age\")") "Pet where(age > 3) explain at(\"index\")",
     .answer = "\"age\""},
    {.name = "uniqueIndex",
     .run = body_unique_index,
     .params = "names...",
     .help = "In a class body: an index in which no two instances have the same values.",
     .example =
         PET("slot(\"tag\"); uniqueIndex(\"tag\")") "try(2 repeat(Pet make(tag := 7))) isKindOf(Constraint)",
     .answer = "true"},
    {.name = "caseless",
     .run = body_caseless,
     .params = "name",
     .help = "In index or uniqueIndex: the slot's text, as isEqualAnyCase compares it.",
     .example = PET(
         "slot(\"name\"); uniqueIndex(caseless(\"name\"))") "try(Pet make(name := \"Rex\"); "
                                                            "Pet make(name := \"REX\")) isKindOf(Constraint)",
     .answer = "true"},
    {.name = "indexEach",
     .run = body_index_each,
     .params = "names...",
     .help = "In a class body: an index of the items of the List in one slot, for `contains`.",
     .example =
         PET("slot(\"tricks\"); indexEach(\"tricks\")") "Pet make(tricks := list) tricks append(\"sit\"); "
                                                        "Pet where(tricks contains(\"sit\")) isEmpty",
     .answer = "false"},
    {.name = "textIndex",
     .run = body_text_index,
     .params = "names...",
     .help = "In a class body: an index of the words in these slots, for `search`.",
     .example = PET("slot(\"notes\"); textIndex(\"notes\")") "Pet make(notes := \"Chews shoes\"); "
                                                             "Pet search(\"chewing\") first notes",
     .answer = "\"Chews shoes\""},
};

const Primitive text_index_rows[TEXT_INDEX_ROWS] = {
    {.name = "language",
     .run = text_index_language,
     .params = "name",
     .help =
         "After textIndex: the language by which words are stemmed, in place of \"english\"; or \"none\".",
     .example = PET(
         "slot(\"notes\"); textIndex(\"notes\") language(\"german\")") "Pet make(notes := \"Katzen\"); "
                                                                       "Pet search(\"Katze\") first notes",
     .answer = "\"Katzen\""},
};
