/* Checks of the conditions, keys and bodies of queries. Where the code does not show the class, as in
 * `rows where(...)`, a name may be that of any class. */
#include "core/lint/rules.h"
#include "core/query/parts.h"

#include <ctype.h>

/* One expression that is given to a query. */
typedef struct {
    ClauseKind kind;
    const Class *class;   /* NULL if the code does not show it */
    const LintSite *call; /* NULL in a stored Query */
} Clause;

static ClauseKind kind_of_call(const Outline *outline, const LintSite *call) {
    if (site_is(call, "where orderBy")) {
        if (outline_user_defines(outline, call->message->name) && !site_query_class(outline, call))
            return CLAUSE_NONE;
        return site_is(call, "where") ? CLAUSE_CONDITION : CLAUSE_KEY;
    }
    if (!site_is(call, "sum min max groupBy map select detect") || site_argument_count(call) != 1 ||
        site_sample(outline, call->receiver) != BUILTIN(outline->vm, QUERY))
        return CLAUSE_NONE;
    return site_is(call, "map select detect") ? CLAUSE_BODY : CLAUSE_KEY;
}

/* The clause whose own chain the site is in. */
static Clause clause_of(const Outline *outline, const LintSite *site) {
    if (!site->parent) return (Clause){outline->clause, outline->query_class, NULL};
    ClauseKind kind = kind_of_call(outline, site->parent);
    return (Clause){kind, kind ? site_query_class(outline, site->parent->receiver) : NULL, site->parent};
}

/* The innermost clause that the site is in, at any depth. */
static Clause clause_around(const Outline *outline, const LintSite *site) {
    Clause clause = clause_of(outline, site);
    while (!clause.kind && clause.call) clause = clause_of(outline, clause.call);
    return clause;
}

static bool starts_clause(const Outline *outline, const LintSite *site) {
    return site->parent ? site == site_argument(site->parent, site->argument) : site == outline->sites;
}

/* ---- Names of the row ---- */

typedef bool NameTest(Vm *vm, const Class *class, Symbol *name);

static bool is_method(Vm *vm, const Class *class, Symbol *name) {
    return class_has_name(vm, class, name) && !layout_find(class_layout(vm, class), name).name;
}

static bool may_be_unbound(Vm *vm, const Class *class, Symbol *name) {
    Row row = layout_find(class_layout(vm, class), name);
    return row.name && !(row.flags & (IS_REQUIRED | HAS_DEFAULT | IS_VIRTUAL));
}

static bool holds_for_class(Vm *vm, const Class *class, Symbol *name, NameTest *test) {
    if (class) return test(vm, class, name);
    for (Value cursor = VALUE_ABSENT; (class = next_class(vm, &cursor));)
        if (test(vm, class, name)) return true;
    return false;
}

static bool is_bare(const Outline *outline, const LintSite *site) {
    return !site->receiver && site->message->name && site_literal(outline, site) == VALUE_ABSENT;
}

static bool names_row(const Outline *outline, Clause clause, const LintSite *site, NameTest *test) {
    return is_bare(outline, site) && holds_for_class(outline->vm, clause.class, site->message->name, test);
}

static bool depends_on_row(const Outline *outline, Clause clause, const LintSite *first) {
    for (const LintSite *site = first, *end = site_last(first)->end; site < end; site++)
        if (site_is(site, "thisRow interpolate") || check_subject(outline, site) ||
            names_row(outline, clause, site, class_has_name))
            return true;
    return false;
}

const LintSite *check_row_method(const Outline *outline, const LintSite *site) {
    if (!is_bare(outline, site) || !outline_user_defines(outline, site->message->name)) return NULL;
    Clause clause = clause_around(outline, site);
    bool is_test_or_key = clause.kind == CLAUSE_CONDITION || clause.kind == CLAUSE_KEY;
    return is_test_or_key && names_row(outline, clause, site, is_method) ? site : NULL;
}

const LintSite *check_row_name_in_body(const Outline *outline, const LintSite *site) {
    if (!is_bare(outline, site) || !site->parent) return NULL;
    /* The first message of a loop's only argument is sent to the item. That rule has not changed. */
    if (site_is(site->parent, "map select detect") && site_argument_count(site->parent) == 1 &&
        starts_clause(outline, site))
        return NULL;
    Clause clause = clause_around(outline, site);
    return clause.kind == CLAUSE_BODY && names_row(outline, clause, site, class_has_name) ? site : NULL;
}

static bool code_names_row(Vm *vm, const Class *class, const char *at, const char *end) {
    for (const char *word = at; at <= end; at++) {
        if (at < end && (isalnum((unsigned char)*at) || *at == '_')) continue;
        if (at > word &&
            holds_for_class(vm, class, symbol_intern(vm, (Bytes){word, (size_t)(at - word)}), class_has_name))
            return true;
        word = at + 1;
    }
    return false;
}

const LintSite *check_row_name_in_template(const Outline *outline, const LintSite *site) {
    const Text *text =
        site_is(site->next, "interpolate") ? value_as(site_literal(outline, site), TAG_TEXT) : NULL;
    Clause clause = text ? clause_around(outline, site) : (Clause){0};
    if (!clause.kind) return NULL;
    for (const char *open, *close = text->bytes; (open = strstr(close, "#{")) && (close = strchr(open, '}'));)
        if (code_names_row(outline->vm, clause.class, open, close)) return site;
    return NULL;
}

const LintSite *check_subject(const Outline *outline, const LintSite *site) {
    if (site->receiver || !site_is(site, "? slotBound slotRef slotExists hasSlot getSlot isKindOf"))
        return NULL;
    const LintSite *test = site;
    while (site_is(test->parent, "and or && || not") ||
           (test->parent && message_name(test->parent->message).size == 0))
        test = test->parent;
    Clause clause = clause_of(outline, test);
    if (clause.kind != CLAUSE_CONDITION && clause.kind != CLAUSE_KEY) return NULL;
    const LintSite *asked = site_argument(site, 0);
    Symbol *name = !asked               ? NULL
                   : site_is(site, "?") ? asked->message->name
                                        : symbol_of(outline->vm, site_literal(outline, asked));
    return site_is(site, "isKindOf") || holds_for_class(outline->vm, clause.class, name, class_has_name)
               ? site
               : NULL;
}

/* ---- Unbound slots ---- */

/* The comparison that has the slot, and nothing more, on one side. `*other` is the other side's first site.
 */
static const LintSite *comparison_with(const LintSite *slot, const LintSite **other) {
    static const char comparisons[] = "== != < <= > >=";
    if (site_is(slot->next, comparisons)) {
        *other = site_argument(slot->next, 0);
        return slot->next;
    }
    if (slot->next || !site_is(slot->parent, comparisons)) return NULL;
    *other = slot->parent->receiver;
    return slot->parent;
}

static Value literal_operand(const Outline *outline, const LintSite *comparison, const LintSite *other) {
    return other == comparison->receiver ? site_literal(outline, other) : site_lone_literal(outline, other);
}

typedef enum { NIL_FAILS, NIL_PASSES, NIL_MAY_PASS } NilOutcome;

static NilOutcome outcome_for_nil(const Outline *outline, const LintSite *slot) {
    if (site_is(slot->next, "isNil")) return NIL_PASSES;
    if (site_is(slot->next, "in")) {
        for (const LintSite *item = slot->next + 1; item < slot->next->end; item++)
            if (site_literal(outline, item) == VALUE_NIL) return NIL_PASSES;
    }
    if (site_is(slot->next, "ifNil ifNilEval ifNonNil ifNonNilEval asString type") ||
        (!slot->next && site_is(slot->parent, "if")))
        return NIL_MAY_PASS;
    const LintSite *other = NULL, *comparison = comparison_with(slot, &other);
    if (!site_is(comparison, "== !=")) return NIL_FAILS;
    return (literal_operand(outline, comparison, other) == VALUE_NIL) == site_is(comparison, "==")
               ? NIL_PASSES
               : NIL_FAILS;
}

static bool is_negated(Clause clause, const LintSite *site) {
    bool negated = false;
    for (; site != clause.call; site = site->parent) {
        negated ^= site_is(site->parent, "not");
        for (const LintSite *after = site; !site_ends_statement(after); after = after->next)
            negated ^= site_is(after->next, "not");
    }
    return negated;
}

const LintSite *check_unbound_slot(const Outline *outline, const LintSite *site) {
    if (!is_bare(outline, site)) return NULL;
    Clause clause = clause_around(outline, site);
    if (clause.kind != CLAUSE_CONDITION || !names_row(outline, clause, site, may_be_unbound)) return NULL;
    NilOutcome outcome = outcome_for_nil(outline, site);
    return outcome == NIL_MAY_PASS || (outcome == NIL_PASSES) != is_negated(clause, site) ? site : NULL;
}

const LintSite *check_nil_in_find(const Outline *outline, const LintSite *site) {
    if (!site_is(site, "setSlot") || !site_is(site->parent, "find") ||
        site_lone_literal(outline, site_argument(site, 1)) != VALUE_NIL)
        return NULL;
    Symbol *name = symbol_of(outline->vm, site_lone_literal(outline, site_argument(site, 0)));
    const Class *class = site_query_class(outline, site->parent->receiver);
    return name && holds_for_class(outline->vm, class, name, may_be_unbound) ? site : NULL;
}

/* ---- What now raises ---- */

const LintSite *check_late_order(const Outline *outline, const LintSite *site) {
    if (!site_is(site, "orderBy")) return NULL;
    const LintSite *before = site->receiver;
    while (site_is(before, "where")) before = before->receiver;
    return site_is(before, "descending") ? site : NULL;
}

const LintSite *check_constant_condition(const Outline *outline, const LintSite *site) {
    Clause clause = site->receiver ? (Clause){0} : clause_of(outline, site);
    if (clause.kind != CLAUSE_CONDITION || !starts_clause(outline, site) ||
        depends_on_row(outline, clause, site))
        return NULL;
    Value literal = site_lone_literal(outline, site);
    if (literal == VALUE_TRUE || literal == VALUE_FALSE || literal == VALUE_NIL) return NULL;
    return site_is(site_last(site), "== != < <= > >= and or not isNil") ? NULL : site;
}

const LintSite *check_condition_statements(const Outline *outline, const LintSite *site) {
    if (!message_is_end_of_line(site->message) || clause_of(outline, site).kind != CLAUSE_CONDITION)
        return NULL;
    bool runs_alone =
        site_is(site->receiver, "setSlot setSlotWithType updateSlot print println write writeln");
    return runs_alone || check_wrapped_line(outline, site) ? NULL : site->next;
}

const LintSite *check_self_comparison(const Outline *outline, const LintSite *site) {
    const LintSite *other = NULL;
    if (!is_bare(outline, site) || !site->next || !comparison_with(site, &other) || !other || other->next ||
        other->message->name != site->message->name)
        return NULL;
    Clause clause = clause_around(outline, site);
    return clause.kind && names_row(outline, clause, site, class_has_name) ? site : NULL;
}

const LintSite *check_operand_kind(const Outline *outline, const LintSite *site) {
    Vm *vm = outline->vm;
    const LintSite *other = NULL, *comparison = is_bare(outline, site) ? comparison_with(site, &other) : NULL;
    Value operand = comparison ? literal_operand(outline, comparison, other) : VALUE_ABSENT;
    if (operand == VALUE_ABSENT || operand == VALUE_NIL) return NULL;
    Clause clause = clause_around(outline, site);
    if (clause.kind != CLAUSE_CONDITION || !clause.class) return NULL;
    Row row = layout_find(class_layout(vm, clause.class), site->message->name);
    bool has_type = row.name && (row.flags & HAS_TYPE);
    return has_type && !type_compares_with(vm, row_field(vm, row, SLOT_TYPE), operand) ? site : NULL;
}

const LintSite *check_constant_key(const Outline *outline, const LintSite *site) {
    Clause clause = site->receiver ? (Clause){0} : clause_of(outline, site);
    if (clause.kind != CLAUSE_KEY || !starts_clause(outline, site) || depends_on_row(outline, clause, site))
        return NULL;
    Value literal = site_lone_literal(outline, site);
    if (value_is_number(literal)) return !clause.call || site_is(clause.call, "orderBy") ? site : NULL;
    Symbol *name = symbol_of(outline->vm, literal);
    return name && holds_for_class(outline->vm, clause.class, name, class_has_name) ? NULL : site;
}
