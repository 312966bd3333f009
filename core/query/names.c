/* Which names in an expression mean the row, and the scopes in which they do.
 *
 * The code is never rewritten, since only running it shows where a name is sent: in `lines map(qty)` it goes
 * to each line. So the code runs in a scope, inside the caller's, that holds just the row's names. */
#include "core/class/code_walk.h"
#include "core/lib/collections/each.h"
#include "core/query/parts.h"
#include "core/syntax/parser.h"

/* Names that `map`, `select` and `detect` use. No source can spell them. */
#define ROW_VARIABLE "the row"
#define RUN_BODY "for the row"

/* At the start of an expression, `-` is negation, whatever the row has. */
static bool is_punctuation(const Symbol *name) {
    return text_size(name) == 0 || (text_size(name) == 1 && name->bytes[0] == '-');
}

static bool class_has_method(Vm *vm, const Class *class, Symbol *name) {
    if (is_punctuation(name)) return false;
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE)) {
        Value member = object_get(vm, &ancestor->object, name);
        if (member == VALUE_ABSENT) continue;
        return value_is_object(member) && (((const Cell *)value_cell(member))->flags & CELL_ACTIVE);
    }
    return false;
}

bool class_has_name(Vm *vm, const Class *class, Symbol *name) {
    if (!name || name == SYMBOL(vm, self)) return false;
    if (!class) return !is_punctuation(name);
    return layout_find(class_layout(vm, class), name).name || class_has_method(vm, class, name);
}

static Symbol *name_sent_to_context(Vm *vm, const CodeWalk *walk) {
    return walk->is_first && message_cached(vm, walk->message) == VALUE_ABSENT ? walk->message->name : NULL;
}

/* If the message is a literal text that is interpolated, a message whose arguments are its pieces of code. A
 * piece ends at the first brace, so none holds a further template. */
static Message *template_code(Vm *vm, const Message *message) {
    const Text *text =
        value_as(message->cached == VALUE_ABSENT ? VALUE_NIL : message_cached(vm, message), TAG_TEXT);
    const Message *next = text ? message_next(vm, message) : NULL;
    if (!message_is(next, "interpolate", 0) && !message_is(next, "interpolateCode", 0)) return NULL;
    Message *pieces = message_new(vm, symbol_named(vm, ""));
    const char *at = text->bytes, *end = at + text_size(text), *start;
    while ((start = memmem(at, (size_t)(end - at), "#{", 2)) &&
           (at = memchr(start, '}', (size_t)(end - start)))) {
        SyntaxError ignored; /* the error is raised later, when the text is interpolated */
        Message *piece =
            parse_source(vm, (Bytes){start + 2, (size_t)(at - start - 2)}, message->label, &ignored);
        if (piece) message_append_argument(vm, pieces, piece);
    }
    return pieces;
}

size_t span_row_names(Vm *vm, const Class *class, Span span, Tuple *names) {
    size_t count = 0;
    CodeWalk walk = code_walk_start(vm, span.first, span.end);
    while (code_walk_next(&walk)) {
        Message *template = template_code(vm, walk.message);
        if (template) count += span_row_names(vm, class, (Span){template, NULL}, names);
        Symbol *name = name_sent_to_context(vm, &walk);
        if (name != SYMBOL(vm, thisRow) && !class_has_name(vm, class, name)) continue;
        count++;
        if (!tuple_contains(vm, names, cell_value(name))) tuple_append(vm, names, cell_value(name));
    }
    return count;
}

Message *span_trim(Vm *vm, Span *span) {
    while (span->first && span->first != span->end && message_is_end_of_line(span->first) && vm_spend(vm, 1))
        span->first = message_next(vm, span->first);
    Message *last = NULL;
    bool broken = false, has_statements = false;
    for (Message *message = span->first; message != span->end && message && vm_spend(vm, 1);
         message = message_next(vm, message)) {
        if (message_is_end_of_line(message)) {
            broken = true;
            continue;
        }
        has_statements |= broken;
        last = message;
    }
    if (last) span->end = message_next(vm, last);
    return has_statements ? NULL : last;
}

Message *span_unwrap(Vm *vm, Span *span) {
    Message *last = span_trim(vm, span);
    while (last && last == span->first && last->arguments && message_is(last, "", 1) && vm_spend(vm, 1)) {
        *span = (Span){message_argument(vm, last, 0), NULL};
        last = span_trim(vm, span);
    }
    return last;
}

Symbol *message_assigned_name(Vm *vm, const Message *message) {
    const Symbol *name = message && message_argument_count(message) == 2 ? message->name : NULL;
    if (name != SYMBOL(vm, setSlot) && name != SYMBOL(vm, setSlotWithType) && name != SYMBOL(vm, updateSlot))
        return NULL;
    return message_literal_name(vm, message_argument(vm, message, 0));
}

bool name_is_variable(Vm *vm, Symbol *name, Value context) {
    for (Locals *locals = value_as(context, TAG_LOCALS); locals && vm_spend(vm, 1);
         locals = value_as(vm_resolve(vm, locals->outer), TAG_LOCALS)) {
        Value variable = object_get(vm, &locals->object, name);
        /* The scope of an outer query holds names of its row, which are not variables of the caller. */
        if (variable != VALUE_ABSENT && variable != row_relay(vm) &&
            object_get(vm, &locals->object, SYMBOL(vm, thisRow)) == VALUE_ABSENT)
            return true;
    }
    return false;
}

static bool no_variable_among(Vm *vm, const Class *class, const Tuple *names, Value context) {
    for (size_t i = 0; i < tuple_count(names); i++) {
        Symbol *name = tuple_name(vm, names, i);
        if (!name_is_variable(vm, name, context)) continue;
        vm_raise(vm, "in this query '%s' is both a %s of %s and a local variable; rename the variable",
                 name->bytes, class_has_method(vm, class, name) ? "method" : "slot", class_name(vm, class));
        return false;
    }
    return true;
}

bool names_are_clear(Vm *vm, const Class *class, Message *code, Value context) {
    if (value_tag(context) != TAG_LOCALS) return true;
    Tuple *names = tuple_new(vm, 0);
    span_row_names(vm, class, (Span){code, NULL}, names);
    return no_variable_among(vm, class, names, context);
}

/* `thisRow age` is `age`. */
static Span without_this_row(Vm *vm, Span span) {
    Message *next =
        span.first && span.first->name == SYMBOL(vm, thisRow) ? message_next(vm, span.first) : NULL;
    return next && next != span.end ? (Span){next, span.end} : span;
}

static bool spans_match(Vm *vm, Span left, Span right) {
    left = without_this_row(vm, left);
    right = without_this_row(vm, right);
    /* A shortcut: different first names settle it, unless one is a parenthesis or a line end. */
    const Symbol *names[] = {left.first->name, right.first ? right.first->name : NULL};
    if (!names[0] || !names[1] ||
        (names[0] != names[1] && text_size(names[0]) > 0 && text_size(names[1]) > 0 &&
         !message_is_end_of_line(right.first)))
        return false;
    if (!span_unwrap(vm, &left) || !span_unwrap(vm, &right) || left.first->name != right.first->name)
        return false;
    CodeWalk one = code_walk_start(vm, left.first, left.end),
             other = code_walk_start(vm, right.first, right.end);
    while (code_walk_next(&one))
        if (!code_walk_next(&other) || one.message->name != other.message->name ||
            one.is_first != other.is_first ||
            message_argument_count(one.message) != message_argument_count(other.message) ||
            !value_identical(message_cached(vm, one.message), message_cached(vm, other.message)))
            return false;
    return !code_walk_next(&other);
}

/* In `city == ("Paris" or "Rome")` the operand is true, which no city equals. */
static bool operand_is_clear(Vm *vm, const Message *comparison) {
    if (message_argument_count(comparison) != 1) return true;
    Span operand = {message_argument(vm, comparison, 0), NULL};
    const Message *last = span_unwrap(vm, &operand);
    if (!message_is(last, "or", 1) || message_operator(comparison) == OP_EXPRESSION) return true;
    const Message *choice = message_argument(vm, last, 0);
    Value literal = choice && !message_next(vm, choice) ? message_cached(vm, choice) : VALUE_ABSENT;
    if (literal == VALUE_ABSENT || !(value_is_number(literal) || value_tag(literal) == TAG_TEXT)) return true;
    vm_raise(vm,
             "`or` gives true or false, never %s; for one of several values write in(list(...)), and for a "
             "default ifNilEval(...)",
             value_label(vm, literal));
    return false;
}

bool comparisons_are_clear(Vm *vm, const Class *class, Message *code) {
    CodeWalk walk = code_walk_start(vm, code, NULL);
    for (Span left = {0}; code_walk_next(&walk);) {
        if (walk.is_first) left.first = walk.message;
        left.end = walk.message;
        if (!walk.is_first && !operand_is_clear(vm, walk.message)) return false;
        for (size_t i = 0; !walk.is_first && i < message_argument_count(walk.message); i++) {
            if (!spans_match(vm, left, (Span){message_argument(vm, walk.message, i), NULL})) continue;
            if (message_operator(walk.message) == OP_EXPRESSION && !message_is(walk.message, "between", 2))
                continue;
            Tuple *names = tuple_new(vm, 0);
            Span named = without_this_row(vm, left);
            if (span_row_names(vm, class, named, names) == 0 && span_row_names(vm, class, left, names) == 0)
                continue;
            const char *name = tuple_name(vm, names, 0)->bytes;
            if (vm->restriction.is_in_rule) {
                vm_raise(
                    vm,
                    "this rule compares '%s' with itself; to ask another class about the row, write `Other "
                    "find(%s := %s) != nil`, or call a method of %s, in which `self %s` is the row's",
                    name, name, name, class_name(vm, class), name);
                return false;
            }
            vm_raise(vm,
                     "this query compares '%s' with itself, since both mean the row of %s; for the caller's, "
                     "write `self %s` or use a variable of another name",
                     name, class_name(vm, class), name);
            return false;
        }
    }
    return true;
}

static bool family_has_name(Vm *vm, const Class *class, Symbol *name) {
    FOR_EACH_PART(vm, member, name ? tuple_part(vm, class, CLASS_FAMILY) : NULL)
        if (class_has_name(vm, member, name)) return true;
    return false;
}

static bool is_named_among(const Message *message, const char *const *names) {
    while (*names && !message_is(message, *names, message_argument_count(message))) names++;
    return *names != NULL;
}

/* Whether the message's arguments surely go to the context. Those of another, such as `select`, may go to
 * items. */
static bool evaluates_in_context(const Message *message) {
    static const char *const names[] = {"",        "if",  "then",    "else", "elseif",    "ifTrue",
                                        "ifFalse", "and", "or",      "not",  "ifNilEval", "list",
                                        "between", "in",  "setSlot", NULL};
    return is_named_among(message, names) ||
           (message->name && strchr("+-*/%<>=!&|.", message->name->bytes[0]));
}

/* Whether a message to the context asks what only the row could usefully answer. */
static bool is_meant_for_row(Vm *vm, const Class *class, const Message *message, Value context) {
    static const char *const about_slot[] = {"slotBound", "slotRef",      "slotExists", "hasSlot",
                                             "getSlot",   "hasLocalSlot", NULL};
    static const char *const about_itself[] = {"isKindOf", "hasProto", "type", "proto", "uniqueId", NULL};
    const Message *argument = message->arguments ? message_argument(vm, message, 0) : NULL;
    Symbol *named = argument && is_named_among(message, about_slot)    ? message_literal_name(vm, argument)
                    : argument && class && message_is(message, "?", 1) ? argument->name
                                                                       : NULL;
    if (named) return !class || family_has_name(vm, class, named);
    if (!is_named_among(message, about_itself)) return false;
    /* The caller may well have a variable or a slot called `type`. */
    Object *holder = NULL;
    vm_lookup(vm, &context, message->name, &holder);
    return holder == vm->builtins[BUILTIN_OBJECT] || holder == vm->builtins[BUILTIN_LOCALS];
}

bool subjects_are_clear(Vm *vm, const Class *class, Message *code, Value context, const Symbol *only) {
    for (CodeWalk walk = code_walk_start(vm, code, NULL); code_walk_next(&walk);) {
        if (!evaluates_in_context(walk.message)) code_walk_skip_arguments(&walk);
        Symbol *name = name_sent_to_context(vm, &walk);
        if (!name || (class ? class_has_name(vm, class, name) : name != only) ||
            !is_meant_for_row(vm, class, walk.message, context))
            continue;
        vm_raise(vm, "in this query '%s' would ask the caller, not the row; put thisRow or self before it",
                 name->bytes);
        return false;
    }
    return true;
}

Value row_relay(Vm *vm) {
    Value relay = object_get(vm, vm->builtins[BUILTIN_QUERY], symbol_named(vm, "relayToRow"));
    return relay == VALUE_ABSENT ? VALUE_NIL : relay;
}

/* Each row gets a copy of the scope, since a block or a task that the body makes may run after the loop. */
static Value run_body(Vm *vm, Locals *names, Message *body) {
    Symbol *variable = symbol_named(vm, ROW_VARIABLE), *name;
    Value row = object_get(vm, vm_sender(vm), variable), relay;
    if (row == VALUE_ABSENT || !body) return vm_raise(vm, "there is no row of a query here to run this for");
    Object *scope = &locals_new(vm, vm_resolve(vm, names->outer))->object;
    for (size_t at = 0; object_next_slot(vm, &names->object, &at, &name, &relay);)
        object_set(vm, scope, name, vm_resolve(vm, relay));
    object_set(vm, scope, variable, row);
    return vm_eval_on(vm, body, row, scope);
}

Value row_relay_run(Vm *vm, Value self, const Value *args, size_t count) {
    Locals *scope = value_as(self, TAG_LOCALS);
    Message *message = vm_message(vm);
    if (scope && message_is(message, RUN_BODY, 1))
        return run_body(vm, scope, message_argument(vm, message, 0));
    Value item = scope ? item_relay_target(vm, scope, message->name) : VALUE_PENDING;
    if (item != VALUE_PENDING)
        return item == VALUE_ABSENT ? VALUE_NIL : vm_perform(vm, message, item, vm_sender(vm));
    Value row = scope ? object_get(vm, &scope->object, SYMBOL(vm, thisRow)) : VALUE_NIL;
    if (row == VALUE_ABSENT) row = object_get(vm, &scope->object, symbol_named(vm, ROW_VARIABLE));
    if (value_tag(row) != TAG_INSTANCE)
        return vm_raise(vm, "there is no row of a query here to send this to");
    /* The name may belong to another subclass than this row's. Then it goes to the caller. */
    const Class *class = layout_class(vm, instance_place(vm, value_cell(row)).layout);
    return vm_perform(vm, message,
                      class_has_name(vm, class, message->name) ? row : vm_resolve(vm, scope->outer),
                      vm_sender(vm));
}

/* Adds to `names` the row's names that a body sends to its context. The body's first message is skipped,
 * since it goes to the row anyway. False, having raised, if the body assigns to such a name, which would
 * change only the scope. */
static bool add_body_names(Vm *vm, const Class *class, Message *body, Tuple *names) {
    CodeWalk walk = code_walk_start(vm, body, NULL);
    while (code_walk_next(&walk)) {
        Message *template = template_code(vm, walk.message);
        if (template && !add_body_names(vm, class, template, names)) return false;
        Symbol *name = walk.message == body ? NULL : name_sent_to_context(vm, &walk),
               *updated = name == SYMBOL(vm, updateSlot) ? message_assigned_name(vm, walk.message) : NULL;
        if (family_has_name(vm, class, updated)) {
            vm_raise(vm, "say whose '%s' to write: name the row, as in foreach(row, row %s = ...)",
                     updated->bytes, updated->bytes);
            return false;
        }
        if (family_has_name(vm, class, name) && !tuple_contains(vm, names, cell_value(name)))
            tuple_append(vm, names, cell_value(name));
    }
    return true;
}

Value rows_perform(Vm *vm, const Class *class, Message *message, Value rows, Object *sender) {
    Message *body = message_argument_count(message) == 1 ? message_argument(vm, message, 0) : NULL;
    Tuple *names = tuple_new(vm, 0);
    if (!add_body_names(vm, class, body, names)) return VALUE_RAISED;
    if (names->count == 0 || each_body_is_inert(vm, body, false)) return rows_send(vm, message, rows, sender);
    if (!no_variable_among(vm, class, names, cell_value(sender)) || !comparisons_are_clear(vm, class, body))
        return VALUE_RAISED;
    Object *scope = &locals_new(vm, cell_value(sender))->object;
    for (size_t i = 0; i < names->count; i++) object_set(vm, scope, tuple_name(vm, names, i), row_relay(vm));
    object_set(vm, scope, symbol_named(vm, RUN_BODY), row_relay(vm));

    /* `map(body)` becomes `map(ROW_VARIABLE, RUN_BODY(body))`. */
    Message *loop = message_copy_alone(vm, message), *step = message_new(vm, symbol_named(vm, RUN_BODY));
    message_append_argument(vm, step, body);
    loop->arguments = NULL;
    message_append_argument(vm, loop, message_new(vm, symbol_named(vm, ROW_VARIABLE)));
    message_append_argument(vm, loop, step);
    return rows_send(vm, loop, rows, scope);
}
