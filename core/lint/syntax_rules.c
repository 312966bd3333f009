/* Checks of how code is written. */
#include "core/lint/rules.h"
#include "core/syntax/literal.h"

static bool is_binary(const Outline *outline, const LintSite *site) {
    return operators_is_binary(&outline->operators, message_name(site->message));
}

static bool takes_rest_of_line(const Outline *outline, const LintSite *site) {
    Bytes name = message_name(site->message);
    return operators_level(&outline->operators, name) != NOT_AN_OPERATOR || standard_assignment_for(name);
}

/* The binary operator with no operand that a statement's source ends with, given its last message. */
static const LintSite *trailing_operator(const Outline *outline, const LintSite *last) {
    while (last && site_argument_count(last) > 0 && takes_rest_of_line(outline, last))
        last = site_last(site_argument(last, site_argument_count(last) - 1));
    return last && site_argument_count(last) == 0 && is_binary(outline, last) ? last : NULL;
}

/* `-a` is still a statement of its own. */
static bool is_negation(const LintSite *site) {
    const LintSite *operand = site_is(site, "-") ? site_argument(site, 0) : NULL;
    return operand && operand->message->line == site->message->line &&
           operand->message->column <= site->message->column + 1;
}

/* A tree does not tell `;` from a newline, so any separator that ends its line counts as a line break. */
const LintSite *check_wrapped_line(const Outline *outline, const LintSite *site) {
    const LintSite *next = site->next;
    if (!message_is_end_of_line(site->message) || !next || next->message->line <= site->message->line)
        return NULL;
    return is_binary(outline, next) && !is_negation(next) ? next : trailing_operator(outline, site->receiver);
}

const LintSite *check_missing_operand(const Outline *outline, const LintSite *site) {
    if (!site_is(site, "and or && ||") || site_argument_count(site) > 0) return NULL;
    const LintSite *statement = site;
    while (!statement->next && statement->parent && takes_rest_of_line(outline, statement->parent))
        statement = statement->parent;
    return statement->next && check_wrapped_line(outline, statement->next) ? NULL : site;
}

const LintSite *check_not_with_argument(const Outline *outline, const LintSite *site) {
    return site_is(site, "not") && site_argument_count(site) == 1 ? site : NULL;
}

/* In `select(not isNil)` the first message goes to each item. */
const LintSite *check_not_as_prefix(const Outline *outline, const LintSite *site) {
    if (!site_is(site, "not") || site->receiver || site_argument_count(site) > 0 || site_ends_statement(site))
        return NULL;
    return site_is(site->parent, "map select detect") && site_argument_count(site->parent) == 1 ? NULL : site;
}

/* Only the parser gives a message a line. */
static bool is_written_literal(const Outline *outline, const LintSite *site) {
    return site && site->message->line > 0 && message_spells_literal(site->message) &&
           site_literal(outline, site) != VALUE_ABSENT;
}

const LintSite *check_literal(const Outline *outline, const LintSite *site) {
    if (!is_written_literal(outline, site)) return NULL;
    SyntaxError error;
    Lexer lexer;
    Token token;
    Value read;
    bool reads_the_same = lexer_init(&lexer, outline->vm, message_name(site->message), &error) &&
                          lexer_next(&lexer, &token) && token_value(outline->vm, &token, &read, &error) &&
                          value_identical(read, site_literal(outline, site));
    return reads_the_same ? NULL : site;
}

const LintSite *check_adjacent_literals(const Outline *outline, const LintSite *site) {
    return is_written_literal(outline, site) && is_written_literal(outline, site->receiver) ? site : NULL;
}

const LintSite *check_variable(const Outline *outline, const LintSite *site) {
    size_t count = site_variable_count(site);
    if (count == 0 || outline_user_defines(outline, site->message->name)) return NULL;
    for (const LintSite *inner = site + 1; inner < site->end && inner->argument < count; inner = inner->end)
        if (!message_is_variable(outline->vm, inner->message)) return inner;
    return NULL;
}

const LintSite *check_super(const Outline *outline, const LintSite *site) {
    const LintSite *sent = site_is(site, "super") ? site_argument(site, 0) : NULL;
    return sent && sent->next ? site : NULL;
}
