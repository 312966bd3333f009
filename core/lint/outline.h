/* An outline is a message tree as rules see it: an array of sites in the order of the source, each of which
 * knows its receiver and the call that it is an argument of. Private to core/lint. */
#ifndef CORE_LINT_OUTLINE_H
#define CORE_LINT_OUTLINE_H

#include "core/class/model.h"
#include "core/lint/lint.h"
#include "core/syntax/operators.h"
#include "core/types/sequence.h"

/* What surrounds a site of a source file. core/lint/source fills it in. */
typedef struct {
    struct Scope *scope;
    struct Scope *opened; /* the scope of the site's own body, if it is a method, a block or a `do` */
    struct Holder *row;   /* in an expression of a query, its class */
    bool is_loose;        /* a bare name may go to an object that the code does not show */
    bool is_quoted;       /* it is data, or the name of a variable, and is not sent where it stands */
} Surroundings;

typedef struct LintSite LintSite;
struct LintSite {
    Message *message;
    const LintSite *receiver; /* the message before it in its statement; NULL if it is sent to the context */
    const LintSite *next;     /* the message after it, which may be an end of line */
    const LintSite *parent;   /* NULL at the top */
    size_t argument;          /* which of the parent's arguments it is in */
    const LintSite *end;      /* the sites after this one and before `end` are inside its arguments */
    Surroundings around;
};

/* What a query does with an expression. */
typedef enum { CLAUSE_NONE, CLAUSE_CONDITION, CLAUSE_KEY, CLAUSE_BODY } ClauseKind;

typedef struct {
    Linter *linter;
    Vm *vm;
    Message *root;
    const Block *block;       /* whose body it is; may be NULL */
    const Value *frame;       /* as in LintFinding */
    ClauseKind clause;        /* for an expression of a stored Query */
    const Class *query_class; /* the class of that Query */

    /* Set by outline_open. */
    LintSite *sites;
    size_t count;
    HashTable variables;
    Operators operators;
} Outline;

/* False if the tree contains itself, is damaged or is too large. outline_close follows either way. */
MUST_USE bool outline_open(Outline *outline);
void outline_close(Outline *outline);

/* Whether the code has a parameter or a variable of this name. */
bool outline_has_variable(const Outline *outline, const Symbol *name);
/* Whether the code has a variable of this name that is only ever assigned literals. */
bool outline_variable_is_literal(const Outline *outline, const Symbol *name);
/* Whether some object of the user's has a method of this name. */
bool outline_user_defines(const Outline *outline, const Symbol *name);

/* These take NULL as a site that matches nothing. `names` are divided by spaces. */
bool site_is(const LintSite *site, const char *names);
bool site_ends_statement(const LintSite *site);
/* The first site of an argument; NULL if there is no such argument. */
const LintSite *site_argument(const LintSite *site, size_t index);
/* The last site of the chain that goes on from this one. */
const LintSite *site_last(const LintSite *site);
/* The value of a literal; else VALUE_ABSENT. */
Value site_literal(const Outline *outline, const LintSite *site);
/* As site_literal, but only if the literal is the whole expression. */
Value site_lone_literal(const Outline *outline, const LintSite *site);
/* How many of a loop's or a method's first arguments must be names of variables. */
size_t site_variable_count(const LintSite *site);

static inline size_t site_argument_count(const LintSite *site) {
    return message_argument_count(site->message);
}

/* What a capitalised name that starts a statement means in Lobby; else VALUE_ABSENT. */
Value site_global(const Outline *outline, const LintSite *site);
/* The class that the chain ending at `site` names, or queries. NULL if the code does not show one. */
const Class *site_query_class(const Outline *outline, const LintSite *site);
/* A value that answers messages as the result of the chain ending at `site` does; VALUE_ABSENT if the code
 * does not show one. */
Value site_sample(const Outline *outline, const LintSite *site);

/* Gives the database's classes in turn. Start `*cursor` at VALUE_ABSENT. */
const Class *next_class(Vm *vm, Value *cursor);

#endif
