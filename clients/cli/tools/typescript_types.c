/* Writes a Schema as a TypeScript module. Each interface lists what it inherits too: a class may replace that
 * with something of another type, which `extends` would refuse. */
#include "clients/cli/tools/schema.h"

#include <string.h>

#define KEYWORDS                                                                                             \
    " arguments await break case catch class const continue debugger default delete do else enum eval "      \
    "export "                                                                                                \
    "extends false finally for function if implements import in instanceof interface let new null package "  \
    "private protected public return static super switch this throw true try typeof var void while with "    \
    "yield "

static const char preamble[] =
    "// Written by `slotdb types --typescript`. Run that again in place of editing this file.\n"
    "/* eslint-disable */\n"
    "import type * as $ from \"slotdb\";\n";

static const struct {
    const char *stored, *written;
} builtin_types[] = {
    {"Number", "number"},
    {"Integer", "number"},
    {"Decimal", "$.Decimal"},
    {"Sequence", "string"},
    {"Date", "Date"},
    {"List", "$.Dynamic[]"},
    {"Map", "Map<$.Dynamic, $.Dynamic>"},
    {"SortedMap", "Map<$.Dynamic, $.Dynamic>"},
};

/* As an argument, an instance is a proxy or a path, and a Map may be a plain object. */
static void print_type(const Member *slot, bool is_argument) {
    if (slot->is_inverse) {
        const char *row = slot->class->instance_type;
        printf("{ count(): number; isEmpty(): boolean; first(): %s | null; asList(): %s[] }", row, row);
        return;
    }
    const char *written = slot->class ? slot->class->instance_type : NULL;
    for (size_t i = 0; i < LENGTH_OF(builtin_types); i++)
        if (strcmp(slot->type, builtin_types[i].stored) == 0) written = builtin_types[i].written;
    if (!written) {
        fputs("$.Dynamic", stdout);
        return;
    }
    if (!is_argument || !slot->class) fputs(written, stdout);
    if (is_argument && (slot->class || strstr(written, "$.Dynamic")))
        printf("%s$.Stored<%s>", slot->class ? "" : " | ", written);
    if (is_argument && strstr(slot->type, "Map")) fputs(" | { [key: string]: $.Dynamic }", stdout);
    if (!slot->is_required) fputs(" | null", stdout);
}

static void print_name(SlotdbValue name) {
    if (is_identifier(name) && !is_among(name, " new "))
        fputs(name.via.str.ptr, stdout);
    else
        print_string(name);
}

static void print_parameters(const Member *method) {
    uint32_t count = slotdb_count(method->parameters);
    putchar('(');
    for (uint32_t i = 0; i < count; i++) {
        const SlotdbValue *name = slotdb_item(method->parameters, i);
        if (is_identifier(*name) && !is_among(*name, KEYWORDS) && !repeats_parameter(method, i))
            printf("%s%s: $.Dynamic", i ? ", " : "", name->via.str.ptr);
        else
            printf("%s_%u: $.Dynamic", i ? ", " : "", i + 1);
    }
    if (method->takes_more) printf("%s..._more: $.Dynamic[]", count ? ", " : "");
    putchar(')');
}

/* A path cannot reach `then` and `toJSON`. */
static bool is_property(SlotdbValue name) {
    return !is_among(name, " then toJSON ");
}

static void print_member(const Member *member) {
    if (!is_property(member->name)) return;
    if (member->is_hidden) puts("  /** Hidden from the role `call`. */");
    fputs(member->is_read_only && !member->parameters ? "  readonly " : "  ", stdout);
    print_name(member->name);
    if (member->parameters) print_parameters(member);
    fputs(": ", stdout);
    print_type(member, false);
    puts(";");
}

static void print_instance_type(const SchemaClass *class) {
    static const char *const builtin_methods[][2] = {{"delete", "(): $.Dynamic"},
                                                     {"isDeleted", "(): boolean"},
                                                     {"slotBound", "(name: string): boolean"},
                                                     {"changeClass", "(target: $.Dynamic): $.Dynamic"}};
    printf("\nexport interface %s {\n", class->instance_type);
    for (size_t i = 0; i < class->member_count; i++) print_member(&class->members[i]);
    for (size_t i = 0; i < LENGTH_OF(builtin_methods); i++)
        if (!class_has_member(class, builtin_methods[i][0]))
            printf("  %s%s;\n", builtin_methods[i][0], builtin_methods[i][1]);
    puts("}");
}

static void print_keywords(const SchemaClass *class, KeywordCall call) {
    bool makes = call != CALL_FIND;
    const Member *end = class->members + class->member_count;
    bool needs_slots = call != CALL_MAKE;
    for (const Member *slot = class->members; slot < end; slot++)
        needs_slots |= !slotdb_is_nil(&slot->keyword) && is_mandatory(class, slot);
    printf("  %s(slots%s: {\n", keyword_call_names[call], needs_slots ? "" : "?");
    for (const Member *slot = class->members; slot < end; slot++) {
        if (slotdb_is_nil(&slot->keyword)) continue;
        fputs("    ", stdout);
        print_name(makes ? slot->keyword : slot->name);
        fputs(call == CALL_MAKE && is_mandatory(class, slot) ? ": " : "?: ", stdout);
        print_type(slot, true);
        puts(";");
    }
    if (makes && class->has_own_keywords) puts("    [keyword: string]: $.Dynamic;");
    printf("  }): %s%s;\n", class->instance_type, makes ? "" : " | null");
}

static void print_class_type(const SchemaClass *class) {
    printf("\nexport interface %s {\n", class->class_type);
    for (KeywordCall call = 0; call < CALL_COUNT; call++) print_keywords(class, call);
    for (const Member *member = class->members; member < class->members + class->member_count; member++)
        if (member->is_of_class && !is_among(member->name, " make upsert find ")) print_member(member);
    puts("}");
}

static void write_typescript(const Schema *schema) {
    fputs(preamble, stdout);
    for (size_t i = 0; i < schema->class_count; i++) {
        print_instance_type(schema->classes[i]);
        print_class_type(schema->classes[i]);
    }
    puts("\n/** The globals, for `connect<Root>()`. */\nexport interface Root {");
    for (const Member *global = schema->globals; global < schema->globals + schema->global_count; global++) {
        if (!global->class || !is_property(global->name)) {
            print_member(global);
            continue;
        }
        fputs("  ", stdout);
        print_name(global->name);
        printf(": %s;\n", global->class->class_type);
    }
    puts("}");
}

const Language typescript_language = {
    KEYWORDS
    "Root Date Map Array Object Function any as asserts bigint boolean infer intrinsic keyof never number "
    "object readonly string symbol type undefined unique unknown ",
    write_typescript};
