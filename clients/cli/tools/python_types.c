/* Writes a Schema as a Python module, for the blocking client. The modules that it uses have private names,
 * which no slot's attribute can hide. */
#include "clients/cli/tools/schema.h"

#include <string.h>

#define KEYWORDS                                                                                             \
    " False None True and as assert async await break class continue def del elif else except finally for "  \
    "from "                                                                                                  \
    "global if import in is lambda nonlocal not or pass raise return try while with yield "

static const char preamble[] =
    "# Written by `slotdb types --python`. Run that again in place of editing this file.\n"
    "# A class may replace what it inherits with something of another type, so that is not checked.\n"
    "# mypy: disable-error-code=\"assignment, misc, override\"\n"
    "# flake8: noqa\n"
    "\"\"\"The types of a database's objects. They are for annotations: `root: Root = db.root`.\"\"\"\n"
    "from __future__ import annotations\n\n"
    "import builtins as _builtins\n"
    "import collections.abc as _abc\n"
    "import datetime as _datetime\n"
    "import decimal as _decimal\n"
    "import slotdb as _slotdb\n"
    "import typing as _typing\n\n"
    "_Row = _typing.TypeVar(\"_Row\")\n\n\n"
    "class _Query(_typing.Protocol[_Row]):\n"
    "    def count(_self, /) -> _builtins.int: ...\n"
    "    def isEmpty(_self, /) -> _builtins.bool: ...\n"
    "    def first(_self, /) -> _Row | None: ...\n"
    "    def asList(_self, /) -> _builtins.list[_Row]: ...\n";

static const struct {
    const char *stored, *written;
} builtin_types[] = {
    {"Number", "_builtins.float"},
    {"Integer", "_builtins.int"},
    {"Decimal", "_decimal.Decimal"},
    {"Sequence", "_builtins.str"},
    {"Date", "_datetime.datetime"},
    {"List", "_abc.MutableSequence[_typing.Any]"},
    {"Map", "_abc.MutableMapping[_typing.Any, _typing.Any]"},
    {"SortedMap", "_abc.MutableMapping[_typing.Any, _typing.Any]"},
};

static const char *builtin_type(const Member *slot) {
    for (size_t i = 0; i < LENGTH_OF(builtin_types); i++)
        if (strcmp(slot->type, builtin_types[i].stored) == 0) return builtin_types[i].written;
    return NULL;
}

/* An attribute could hide the name of a class from the annotations after it, so those use an alias. */
static void print_type(const Member *slot) {
    if (slot->is_inverse) {
        printf("_Query[_Of%s]", slot->class->instance_type);
        return;
    }
    const char *written = builtin_type(slot);
    if (slot->class)
        printf("_Of%s", slot->class->instance_type);
    else
        fputs(written ? written : "_typing.Any", stdout);
    if ((slot->class || written) && !slot->is_required) fputs(" | None", stdout);
}

static bool is_attribute(SlotdbValue name) {
    return is_identifier(name) && !is_among(name, KEYWORDS);
}

static void print_method(const Member *method) {
    printf("    def %s(_self", method->name.via.str.ptr);
    for (uint32_t i = 0; i < slotdb_count(method->parameters); i++) {
        const SlotdbValue *name = slotdb_item(method->parameters, i);
        if (is_attribute(*name) && !repeats_parameter(method, i))
            printf(", %s: _typing.Any", name->via.str.ptr);
        else
            printf(", _%u: _typing.Any", i + 1);
    }
    printf(", /%s) -> _typing.Any: ...\n", method->takes_more ? ", *_more: _typing.Any" : "");
}

static void print_member(const Member *member) {
    if (!is_attribute(member->name)) return;
    if (member->is_hidden) puts("    # Hidden from the role `call`.");
    if (member->parameters) {
        print_method(member);
    } else if (member->is_read_only) {
        printf("    @_builtins.property\n    def %s(_self) -> ", member->name.via.str.ptr);
        print_type(member);
        puts(": raise _builtins.NotImplementedError");
    } else {
        printf("    %s: ", member->name.via.str.ptr);
        print_type(member);
        putchar('\n');
    }
}

/* Lets `object["name"]` reach every member, those whose names cannot be attributes included. With no
 * `result`, it is for writing. */
static void print_subscript(const Member *members, size_t count, const char *result) {
    bool writes = result == NULL;
    size_t listed = 0;
    for (const Member *member = members; member < members + count; member++) {
        if (writes && member->is_read_only) continue;
        if (listed++ == 0) printf("    def __%setitem__(_self, name: _typing.Literal[", writes ? "s" : "g");
        if (listed > 1) fputs(", ", stdout);
        print_string(member->name);
    }
    if (listed)
        printf("]%s, /) -> %s: raise _builtins.NotImplementedError\n", writes ? ", value: _typing.Any" : "",
               writes ? "None" : result);
}

static void print_instance_type(const SchemaClass *class) {
    static const char *const builtin_methods[][2] = {{"delete", ""},
                                                     {"isDeleted", ""},
                                                     {"slotBound", ", name: _builtins.str"},
                                                     {"changeClass", ", target: _typing.Any"}};
    printf("\n\nclass %s", class->instance_type);
    for (size_t i = 0; i < class->super_count; i++)
        printf("%s%s", i ? ", " : "(", class->supers[i]->instance_type);
    puts(class->super_count ? "):" : ":");
    for (size_t i = 0; i < class->member_count; i++) print_member(&class->members[i]);
    for (size_t i = 0; i < LENGTH_OF(builtin_methods); i++)
        if (!class_has_member(class, builtin_methods[i][0]))
            printf("    def %s(_self%s, /) -> _typing.Any: ...\n", builtin_methods[i][0],
                   builtin_methods[i][1]);
    print_subscript(class->members, class->member_count, "_typing.Any");
    print_subscript(class->members, class->member_count, NULL);
    printf("\n\n_Of%s = %s\n", class->instance_type, class->instance_type);
}

/* Keywords that Python cannot write go in a dict, which then takes the place of all the others. */
static void print_keywords(const SchemaClass *class, KeywordCall call) {
    bool makes = call != CALL_FIND;
    bool needs_dict = false;
    size_t listed = 0;
    for (const Member *slot = class->members; slot < class->members + class->member_count; slot++)
        needs_dict |= !slotdb_is_nil(&slot->keyword) && !is_attribute(makes ? slot->keyword : slot->name);
    printf("    def %s(\n        _self,%s /,\n", keyword_call_names[call],
           needs_dict ? " _slots: _abc.Mapping[_builtins.str, _typing.Any] = ...," : "");
    for (const Member *slot = class->members; slot < class->members + class->member_count; slot++) {
        SlotdbValue name = makes ? slot->keyword : slot->name;
        if (slotdb_is_nil(&slot->keyword) || !is_attribute(name)) continue;
        printf("%s        %s: ", listed++ ? "" : "        *,\n", name.via.str.ptr);
        print_type(slot);
        puts(call == CALL_MAKE && !needs_dict && is_mandatory(class, slot) ? "," : " = ...,");
    }
    if (makes && class->has_own_keywords) puts("        **_others: _typing.Any,");
    printf("    ) -> _Of%s%s: raise _builtins.NotImplementedError\n", class->instance_type,
           makes ? "" : " | None");
}

static void print_class_type(const SchemaClass *class) {
    printf("\n\nclass %s:\n", class->class_type);
    for (KeywordCall call = 0; call < CALL_COUNT; call++) print_keywords(class, call);
    for (const Member *member = class->members; member < class->members + class->member_count; member++)
        if (member->is_of_class && !is_among(member->name, " make upsert find ")) print_member(member);
    printf("\n\n_Of%s = %s\n", class->class_type, class->class_type);
}

/* ---- For the query builder ---- */

static void print_field(const Member *slot) {
    printf("    %s: ", slot->name.via.str.ptr);
    if (slot->is_inverse)
        printf("_slotdb.Field[_typing.NoReturn, _FieldsOf%s]\n", slot->class->instance_type);
    else if (slot->class)
        printf("_To%s\n", slot->class->instance_type);
    else if (strcmp(slot->type, "Decimal") == 0)
        puts("_slotdb.Field[_decimal.Decimal | _builtins.int, None]");
    else if (builtin_type(slot))
        printf("_slotdb.Field[%s, %s]\n", builtin_type(slot),
               strcmp(slot->type, "List") == 0 ? "_typing.Any" : "None");
    else
        puts("_slotdb.UntypedField");
}

static void print_fields(const SchemaClass *class) {
    printf("\n\nclass _FieldsOf%s:\n    \"\"\"The slots, in a query.\"\"\"\n", class->instance_type);
    for (const Member *slot = class->members; slot < class->members + class->member_count; slot++)
        if (!slot->is_of_class && is_attribute(slot->name)) print_field(slot);
    print_subscript(class->members, class->member_count, "_slotdb.UntypedField");
    printf("\n\nclass _To%1$s(_slotdb.Field[_Of%1$s, _FieldsOf%1$s], _FieldsOf%1$s): ...\n",
           class->instance_type);
}

/* What a slot that leads to other rows holds depends on how it is selected. */
static void print_selected_row(const SchemaClass *class) {
    printf("\n\n_RowOf%1$s = _typing.TypedDict(\"_RowOf%1$s\", {\n    \"@ref\": _typing.Any,\n",
           class->instance_type);
    for (const Member *slot = class->members; slot < class->members + class->member_count; slot++) {
        if (slot->is_of_class) continue;
        fputs("    ", stdout);
        print_string(slot->name);
        fputs(": \"", stdout);
        print_type(slot->class || strcmp(slot->type, "List") == 0 ? &(Member){.type = ""} : slot);
        puts("\",");
    }
    puts("})");
}

static void print_queries(const Schema *schema) {
    for (size_t i = 0; i < schema->class_count; i++) {
        print_fields(schema->classes[i]);
        print_selected_row(schema->classes[i]);
    }
    puts("\n\nclass Queries:\n    \"\"\"For each class, a query of all its instances, to build on.\"\"\"\n");
    for (size_t i = 0; i < schema->class_count; i++) {
        printf("    %1$s: _slotdb.Query[_FieldsOf%1$s, _Of%1$s, _typing.Any, _RowOf%1$s] = _slotdb.Query(",
               schema->classes[i]->instance_type);
        print_string(schema->classes[i]->name);
        puts(")");
    }
}

static void write_python(const Schema *schema) {
    fputs(preamble, stdout);
    for (size_t i = 0; i < schema->class_count; i++) {
        print_instance_type(schema->classes[i]);
        print_class_type(schema->classes[i]);
    }
    puts("\n\nclass Root:\n    \"\"\"The globals.\"\"\"\n");
    for (const Member *global = schema->globals; global < schema->globals + schema->global_count; global++) {
        if (global->class && is_attribute(global->name))
            printf("    %s: _Of%s\n", global->name.via.str.ptr, global->class->class_type);
        else
            print_member(global);
    }
    print_subscript(schema->globals, schema->global_count, "_typing.Any");
    print_subscript(schema->globals, schema->global_count, NULL);
    print_queries(schema);
}

const Language python_language = {KEYWORDS "Queries Root annotations ", write_python};
