/* What some source files and a database define between them, worked out without running anything. Private to
 * core/lint/source, which is behind `Compiler lint`:
 *
 *     files.c        parses the files, takes them through the steps below, and lists the findings
 *     scopes.c       finds each site's scope and variables, and what a chain of messages gives
 *     definitions.c  adds the files' slots and classes
 *     database.c     adds the built-ins and what is stored
 *     *_rules.c      examine one site at a time
 *
 * Io is dynamic, so all of this is an estimate. Where the code does not show an answer, the rules assume the
 * one that gives no finding. A Program points into the heap, and so lasts for one primitive. */
#ifndef CORE_LINT_SOURCE_PROGRAM_H
#define CORE_LINT_SOURCE_PROGRAM_H

#include "core/lint/outline.h"

typedef enum {
    NAME_DATA = 1 << 0,
    NAME_METHOD = 1 << 1,
    NAME_DECLARED = 1 << 2, /* by `slot` in a class */
    NAME_STORED = 1 << 3,   /* by the database or the library */
    NAME_IS_SLOT = NAME_DATA | NAME_METHOD | NAME_DECLARED | NAME_STORED,
    NAME_KEYWORD = 1 << 4,    /* `make` takes it */
    NAME_DROPPED = 1 << 5,    /* older instances may have it */
    NAME_QUOTES = 1 << 6,     /* a method that takes its arguments as code */
    NAME_BORROWED = 1 << 7,   /* a method of Lobby that another object sends to itself */
    NAME_MAYBE = 1 << 8,      /* from program_slot: the code does not show all that the object has */
    NAME_FORWARDED = 1 << 9,  /* from program_slot: the object answers any name */
    NAME_REFERENCE = 1 << 10, /* a declared slot with `references` */
    NAME_DECIMAL = 1 << 15,   /* declared `ofType(Decimal)` */
    NAME_REQUIRED = 1 << 16,  /* a keyword that `make` must be given */
    NAME_OPTIONAL = 1 << 17,  /* a keyword whose slot has a default */
} NameFlag;

typedef struct Holder Holder;

typedef struct {
    Symbol *symbol;
    unsigned flags;
    size_t assignments;
    const LintSite *assignment; /* the latest; NULL for a parameter */
    Holder *holder;             /* in Program.holders */
    uint32_t least, most;       /* in Program.builtins: the arguments that some method of this name takes */
} Name;

/* From a Symbol's address to its Name. */
typedef HashTable Names;

/* Something that has slots: a class, a global, a built-in, or the receiver of a `do`. */
struct Holder {
    Symbol *name; /* NULL if it has none */
    Value stored; /* an object whose slots it has too, or VALUE_ABSENT */
    Names slots;
    ARRAY_OF(Holder *) parents, children;
    bool is_class, is_defined, is_cloned;
    bool is_unknown; /* it may have further slots and protos */
    size_t visit;
};

typedef enum { SCOPE_FILE, SCOPE_METHOD, SCOPE_BLOCK, SCOPE_DO, SCOPE_CLASS } ScopeKind;

typedef struct Scope Scope;
struct Scope {
    ScopeKind kind;
    const LintSite *site; /* NULL for a file */
    Scope *enclosing;     /* in the source */
    bool is_closure;      /* whether it sees the variables of `enclosing` */
    Holder *self;         /* NULL if the code does not show it */
    Holder *owner;        /* of a file that is just a method: whose method it is */
    Names variables;
};

/* A file, or the code in one `#{}` of a template. */
typedef struct Unit Unit;
struct Unit {
    Outline outline;
    Bytes source;
    ARRAY_OF(size_t) line_starts;
    Surroundings around;
    const Unit *file;      /* itself, or the file that the template is in */
    uint32_t line, column; /* of a template's code in that file */
    Symbol *label;
    Holder *owner; /* as in Scope */
    size_t index;
};

typedef struct {
    const Unit *file;
    uint32_t line, column;
    const char *rule;
    Value message;
} Finding;

typedef struct {
    Vm *vm;
    Linter linter;
    Holder *lobby;
    Names holders;
    Names members;   /* the slots of all the user's objects, Lobby aside */
    Names builtins;  /* the slots of all built-in objects */
    Names assigned;  /* the slots that some code may give a clone of its own */
    Names optional;  /* the slots that code tests for, or makes, by their names as text */
    bool is_dynamic; /* some code makes slots with computed names, or answers any name */
    bool has_syntax_error;
    bool has_vectors, has_durations; /* whether the files name one */

    ARRAY_OF(Unit *) units;
    ARRAY_OF(Scope *) scopes;
    ARRAY_OF(Holder *) all_holders, relatives;
    ARRAY_OF(Name *) all_names;
    ARRAY_OF(Finding) findings;
    size_t visits;
} Program;

/* ---- program.c ---- */

void program_init(Program *program, Vm *vm);
void program_deinit(Program *program);

/* NULL if there is none, or `symbol` is NULL. */
Name *names_find(const Names *names, const Symbol *symbol);
unsigned names_flags(const Names *names, const Symbol *symbol);
Name *names_add(Program *program, Names *names, Symbol *symbol, unsigned flags);

Holder *holder_new(Program *program);
/* What a global of this name is, whether or not anything defines one. */
Holder *holder_named(Program *program, Symbol *name);
/* What stands for a stored object, before add_database has run. */
Holder *holder_of_object(Program *program, Value object);
/* A NULL `parent` stands for one that the code does not show. */
void holder_inherit(Holder *holder, Holder *parent);
/* `holder` is NULL if the code does not show whose slot it is. */
void program_add_slot(Program *program, Holder *holder, Symbol *name, unsigned flags);

/* A method may run on any descendant of its holder, and so see the slots of the whole family. */
typedef enum { WITH_ANCESTORS, WITH_FAMILY } Kin;

/* Fills `program->relatives`, starting with the holder itself. */
void program_gather(Program *program, Holder *holder, Kin kin);
/* The flags of the name in all of those, globals aside. NAME_MAYBE if `holder` is NULL. */
unsigned program_slot(Program *program, Holder *holder, Symbol *name, Kin kin);
bool program_has_global(Program *program, Symbol *name);

/* ---- scopes.c ---- */

void find_scopes(Program *program, Unit *unit);
/* Needs the definitions of all units. */
void find_arguments_that_are_code(Program *program, Unit *unit);

Name *scope_variable(const Scope *scope, const Symbol *name);
/* The method that the scope is, or is a block of; else NULL. */
const Scope *scope_method(const Scope *scope);

/* The text that an argument is, or NULL. */
Symbol *site_text(Program *program, const LintSite *site, size_t index);
/* Whether the site is `name := value` in any of its forms, or with `or_update` also `name = value`. */
bool site_assigns(const LintSite *site, bool or_update);
/* Whether the site is a `name := value` that stands for a keyword, as in `make`. */
bool site_is_keyword(const LintSite *site);
bool site_is_bare(const LintSite *site, const char *names);
/* Whether the site is sent to the context or to `self`. */
bool site_goes_to_self(const LintSite *site);
/* Whose slot an assignment writes, if not a variable. NULL if the code does not show it. */
Holder *assignment_holder(Program *program, const LintSite *site);
/* What the chain that ends at the site gives, or a proto of that. NULL if the code does not show it. */
Holder *site_holder(Program *program, const LintSite *site);
/* The class that the chain that ends at the site names or queries, or NULL. */
Holder *site_class(Program *program, const LintSite *site);
/* Whether the site is `descending(key)` among the keys of an `orderBy`. */
bool site_reverses_key(const LintSite *site);

/* ---- definitions.c and database.c ---- */

void add_definitions(Program *program, const Unit *unit);
void add_builtins(Program *program);
uint32_t entry_least_arguments(const LibraryEntry *entry);
/* After the files' definitions, since a class that they define replaces the stored one. */
void add_database(Program *program);

/* ---- files.c ---- */

PRINTF_LIKE(5)
void report_at(Program *program, const Unit *unit, const LintSite *site, const char *rule, const char *format,
               ...);
/* Whether the source has a `(` right before the site, which the tree does not show after an operator. */
bool site_follows_bracket(const Unit *unit, const LintSite *site);

/* ---- The rules ---- */

typedef void SourceCheck(Program *program, const Unit *unit, const LintSite *site);

/* argument_rules.c */
SourceCheck check_arguments;
/* name_rules.c */
SourceCheck check_defined, check_keyword, check_slot_names;
/* decimal_rules.c */
SourceCheck check_decimal_float, check_calendar;
/* relation_rules.c */
SourceCheck check_relation;
/* slip_rules.c */
SourceCheck check_assigned_condition, check_defined_twice, check_wait_in_atomic, check_slot_type,
    check_required_keywords;
/* state_rules.c */
SourceCheck check_hiding, check_global_update, check_shared_collection;
/* trap_rules.c */
SourceCheck check_precedence, check_compound_assignment, check_locals_slot, check_lost_stop, check_or_default,
    check_try_await, check_same_operands, check_what_raises;

#endif
