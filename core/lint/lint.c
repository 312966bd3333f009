/* Applies the rules to each kind of thing that holds code. */
#include "core/class/code_walk.h"
#include "core/class/upgrade.h"
#include "core/heap/tables.h"
#include "core/lint/rules.h"
#include "core/query/parts.h"

/* Adds the key to the set. False if it was there already. */
static bool add_key(Linter *linter, HashTable *set, uint64_t key) {
    if (hash_table_get(set, key)) return false;
    if (!hash_table_put(set, key, linter)) linter->is_out_of_memory = true;
    return true;
}

void lint_declare_methods(Linter *linter, const Object *holder) {
    Vm *vm = linter->vm;
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, holder, &cursor, &name, &held);) {
        const Cell *value = value_is_object(held = vm_resolve(vm, held)) ? value_cell(held) : NULL;
        if (value && (value->flags & (CELL_ACTIVE | CELL_BUILTIN)) == CELL_ACTIVE)
            add_key(linter, &linter->method_names, symbol_hash(vm->tables, text_bytes(name)));
    }
}

void lint_deinit(Linter *linter) {
    hash_table_deinit(&linter->method_names);
    hash_table_deinit(&linter->examined);
}

/* ---- One tree ---- */

static void report_rule(const Outline *outline, const Rule *rule, const LintSite *place) {
    TextBuilder text = {.vm = outline->vm};
    const char *change = rule->change, *gap = strstr(change, "%s");
    if (gap) {
        Bytes name = message_name(place->message);
        builder_add(&text, (Bytes){change, (size_t)(gap - change)});
        builder_add(&text, name.size ? name : bytes_of("()"));
        change = gap + strlen("%s");
    }
    builder_format(&text, "%s %s", change, rule->remedy);
    outline->linter->report(outline->linter, &(LintFinding){rule->name, place->message, outline->root,
                                                            outline->frame, builder_bytes(&text)});
}

static Oid id_of(const Message *message) {
    return ((const Entity *)message)->oid;
}

/* Gives whether the message is yet to be examined. */
static bool claim(Linter *linter, const Message *message) {
    return id_of(message) == 0 || add_key(linter, &linter->examined, id_of(message));
}

static bool is_wanted(const Linter *linter, const Message *root) {
    return root && id_of(root) < linter->below && !(root->object.cell.flags & CELL_BUILTIN);
}

static void examine(Linter *linter, Outline outline) {
    if (hash_table_get(&linter->examined, id_of(outline.root))) return;
    outline.linter = linter;
    outline.vm = linter->vm;
    bool is_open = outline_open(&outline);
    for (const LintSite *site = outline.sites; is_open && site < outline.sites + outline.count; site++) {
        if (!claim(linter, site->message)) continue;
        for (const Rule *rule = lint_rules; rule->name; rule++) {
            const LintSite *place = rule->check(&outline, site);
            if (place) report_rule(&outline, rule, place);
        }
    }
    if (!is_open) {
        outline.vm->stop = STOP_NONE;
        const char *why = "This code cannot be examined: it contains itself, is damaged or is too large.";
        linter->report(linter,
                       &(LintFinding){"unreadable", NULL, outline.root, outline.frame, bytes_of(why)});
    }
    outline_close(&outline);
}

/* ---- What holds code ---- */

void lint_message(Linter *linter, Message *message) {
    if (is_wanted(linter, message)) examine(linter, (Outline){.root = message});
}

void lint_block(Linter *linter, const Block *block) {
    Message *body = block_body(linter->vm, block);
    if (is_wanted(linter, body)) examine(linter, (Outline){.root = body, .block = block});
}

static bool is_method_frame(Vm *vm, const Value *fields) {
    const Text *kind = value_as(vm_resolve(vm, fields[FRAME_KIND]), TAG_TEXT);
    return kind && strncmp(kind->bytes, "method", strlen("method")) == 0;
}

/* A frame runs a copy of its method's code. The copy may have a new id, so the method's own age counts
 * too. */
static void examine_method_frame(Linter *linter, const Value *fields, Message *code, const Value *named) {
    const Block *block = value_as(vm_resolve(linter->vm, fields[FRAME_ACTIVATED]), TAG_BLOCK);
    if (!block || (block->object.cell.flags & CELL_BUILTIN)) return;
    if (is_wanted(linter, code) || is_wanted(linter, block_body(linter->vm, block)))
        examine(linter, (Outline){.root = code, .block = block, .frame = named});
}

void lint_continuation(Linter *linter, const Continuation *continuation) {
    Vm *vm = linter->vm;
    HashTable labels = {0};
    const Value *named = NULL; /* the innermost method so far, whose name findings in blocks are given */
    for (size_t at = 0, next; (next = continuation_next_frame(continuation, at)) != 0; at = next) {
        const Value *fields = continuation->frames->items + at;
        Message *code = value_as(vm_resolve(vm, fields[FRAME_CODE]), TAG_MESSAGE);
        if (!code) continue;
        /* A frame that is not a method's runs part of an earlier frame's code, which was examined already,
         * unless it has another source label. */
        bool is_new_source = add_key(linter, &labels, (uintptr_t)code->label);
        if (is_method_frame(vm, fields)) {
            const Block *block = value_as(vm_resolve(vm, fields[FRAME_ACTIVATED]), TAG_BLOCK);
            if (block && block->scope == VALUE_NIL && !(block->object.cell.flags & CELL_BUILTIN))
                named = fields;
            examine_method_frame(linter, fields, code, named);
        } else if (is_new_source && is_wanted(linter, code)) {
            examine(linter, (Outline){.root = code, .frame = named});
        }
    }
    hash_table_deinit(&labels);
}

void lint_class(Linter *linter, Value class) {
    Vm *vm = linter->vm;
    const Entity *entity = value_as(class, TAG_CLASS);
    if (!entity || entity->oid >= linter->below) return;
    List *lines = list_new(vm);
    class_upgrade_notes(vm, value_cell(class), linter->below, lines);
    size_t prefix_size = strlen(class_name(vm, value_cell(class))) + strlen(": ");
    for (size_t i = 0; i < list_size(lines) && !vm_faulted(vm); i++) {
        Bytes line = text_bytes(value_cell(list_at(vm, lines, i)));
        linter->report(linter, &(LintFinding){.rule = "class", .message = bytes_after(line, prefix_size)});
    }
}

static void examine_clauses(Linter *linter, const Tuple *query, size_t field, ClauseKind kind) {
    Vm *vm = linter->vm;
    FOR_EACH_PART(vm, expression, tuple_part(vm, query, field)) {
        Message *root = value_as(tuple_at(vm, expression, EXPRESSION_MESSAGE), TAG_MESSAGE);
        if (is_wanted(linter, root))
            examine(
                linter,
                (Outline){.root = root, .clause = kind, .query_class = class_field(vm, query, QUERY_CLASS)});
    }
}

void lint_query(Linter *linter, Value query) {
    Vm *vm = linter->vm;
    if (value_tag(query) != TAG_TUPLE || value_proto_at(vm, query, 0) != BUILTIN(vm, QUERY)) return;
    examine_clauses(linter, value_cell(query), QUERY_FILTERS, CLAUSE_CONDITION);
    examine_clauses(linter, value_cell(query), QUERY_ORDER, CLAUSE_KEY);
}
