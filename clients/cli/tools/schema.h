/* The classes and globals of a database, as the writers of declarations need them. All is in one zone. */
#ifndef CLIENTS_CLI_TOOLS_SCHEMA_H
#define CLIENTS_CLI_TOOLS_SCHEMA_H

#include "clients/cli/cli.h"

typedef struct SchemaClass SchemaClass;

/* A slot, a constant, a method or a global. */
typedef struct {
    SlotdbValue name;
    SlotdbValue keyword;           /* nil if `make` does not take it */
    const char *type;              /* the name of the built-in that its `ofType` is, or "" */
    const SchemaClass *class;      /* the class that its `ofType` is, or that a global holds; else NULL */
    const SlotdbValue *parameters; /* a list for a method, else NULL */
    bool takes_more, is_required, has_default, is_read_only, is_hidden;
    bool is_inverse;  /* it gives a Query for instances of `class` */
    bool is_of_class; /* a method or a constant, which the class answers too */
} Member;

struct SchemaClass {
    SlotdbValue name;
    const char *instance_type, *class_type; /* identifiers that nothing else in the declarations has */
    SchemaClass **supers;
    size_t super_count;
    Member *members; /* inherited ones too */
    size_t member_count;
    size_t rank;           /* the length of its precedence list */
    bool has_own_keywords; /* it overrides `make` or `initialize` */
};

typedef struct {
    SchemaClass **classes; /* each after its superclasses */
    size_t class_count;
    Member *globals;
    size_t global_count;
} Schema;

typedef struct {
    const char *reserved; /* the words that cannot name a type, with a space before and after each */
    void (*write)(const Schema *schema);
} Language;

extern const Language python_language, typescript_language;

bool schema_read(Cli *cli, const Language *language, msgpack_zone *zone, Schema *schema);

/* Whether the text is ASCII letters, digits and underscores, and starts with a letter. */
bool is_identifier(SlotdbValue text);
/* `words` has a space before and after each. */
bool is_among(SlotdbValue text, const char *words);
bool class_has_member(const SchemaClass *class, const char *name);
/* Whether an earlier parameter of the method has the same name. */
bool repeats_parameter(const Member *method, uint32_t index);
/* Whether `make` fails without the slot's keyword. */
bool is_mandatory(const SchemaClass *class, const Member *slot);

/* The built-in methods of a class that take keywords. */
typedef enum { CALL_MAKE, CALL_UPSERT, CALL_FIND, CALL_COUNT } KeywordCall;
extern const char *const keyword_call_names[CALL_COUNT];

/* Prints the text as a literal that both languages read. */
void print_string(SlotdbValue text);

#endif
