/* The rules. To add one, write its check, and give it a row in rules.c. Private to core/lint. */
#ifndef CORE_LINT_RULES_H
#define CORE_LINT_RULES_H

#include "core/lint/outline.h"

/* Asked about each site of a tree. Gives the site to show the user, or NULL if the rule is not touched. */
typedef const LintSite *Check(const Outline *outline, const LintSite *site);

typedef struct {
    const char *name; /* several rows may share one */
    Check *check;
    /* "%s" stands for the name of the message shown, never for a literal, since findings are logged. */
    const char *change;
    const char *remedy;
} Rule;

extern const Rule lint_rules[]; /* ends with a zeroed row */

/* syntax_rules.c */
Check check_wrapped_line, check_missing_operand, check_not_with_argument, check_not_as_prefix, check_literal,
    check_adjacent_literals, check_variable, check_super;

/* call_rules.c */
Check check_extra_arguments, check_literal_arguments, check_slot_arguments, check_fraction, check_interpolate,
    check_map_from_key, check_date_parsing, check_date_setter, check_date_text, check_rounding,
    check_changed_list, check_item_range, check_removed_override;

/* query_rules.c */
Check check_unbound_slot, check_row_method, check_row_name_in_body, check_constant_condition,
    check_condition_statements, check_self_comparison, check_operand_kind, check_constant_key,
    check_nil_in_find, check_row_name_in_template, check_subject, check_late_order;

#endif
