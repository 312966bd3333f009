/* Scripts with their expected results alongside, and cases in JSON. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/syntax/lexer.h"
#include "core/syntax/operators.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "tests/lang/runner/checks.h"

static Value expect_value(Sandbox *sandbox, const char *place, const char *source) {
    Value value = sandbox_exec(sandbox, source);
    expect(value != VALUE_RAISED, "%s (%s): %s\n    raised %s", place, mode_names[sandbox->mode], source,
           value == VALUE_RAISED ? sandbox_failure(sandbox) : "");
    return value;
}

static void expect_match(Sandbox *sandbox, const char *place, const char *source, Value got, Value wanted) {
    Vm *vm = sandbox->vm;
    expect(values_match(vm, got, wanted), "%s (%s): %s\n    gave %s\n    not  %s", place,
           mode_names[sandbox->mode], source, show(vm, got), show(vm, wanted));
}

bool check_value(Sandbox *sandbox, const char *place, const char *source, const char *answer) {
    Value got = expect_value(sandbox, place, source);
    sandbox->must_not_commit = true;
    Value wanted = got == VALUE_RAISED ? got : expect_value(sandbox, place, answer);
    sandbox->must_not_commit = false;
    if (wanted != VALUE_RAISED) expect_match(sandbox, place, source, got, wanted);
    return wanted != VALUE_RAISED;
}

/* Cuts the statement at the marker, if its last line has it, and gives what follows. */
static const char *cut_at(char *statement, const char *marker) {
    char *line = strrchr(statement, '\n'), *found = strstr(line ? line : statement, marker);
    if (!found) return NULL;
    *found = '\0';
    return found + strlen(marker);
}

static void check_raises(Sandbox *sandbox, const char *place, const char *source, const char *text) {
    sandbox->must_not_commit = true;
    Value got = sandbox_exec(sandbox, source);
    sandbox->must_not_commit = false;
    const char *outcome = got == VALUE_RAISED ? sandbox_failure(sandbox) : show(sandbox->vm, got);
    expect(got == VALUE_RAISED && strstr(outcome, text), "%s (%s): %s\n    %s %s\n    but should raise: %s",
           place, mode_names[sandbox->mode], source, got == VALUE_RAISED ? "raised" : "gave", outcome, text);
}

static bool check_prints(Sandbox *sandbox, const char *place, const char *source, const char *text) {
    if (expect_value(sandbox, place, source) == VALUE_RAISED) return false;
    Value wanted = expect_value(sandbox, place, text);
    if (wanted == VALUE_RAISED) return false;
    Bytes printed =
        sandbox->printed.size ? (Bytes){sandbox->printed.data, sandbox->printed.size} : bytes_of("");
    expect_match(sandbox, place, source, text_new(sandbox->vm, printed), wanted);
    return true;
}

static void check_statement(Sandbox *sandbox, const char *place, char *statement) {
    if (strcmp(statement, "// sweep") == 0) {
        sandbox_sweep(sandbox);
    } else if (strcmp(statement, "// restart") == 0) {
        sandbox_restart(sandbox);
    } else if (*statement && !starts_with(statement, "//")) {
        const char *expected;
        bool succeeded = false;
        sandbox_begin(sandbox);
        if ((expected = cut_at(statement, "// => ")))
            succeeded = check_value(sandbox, place, statement, expected);
        else if ((expected = cut_at(statement, "// raises: ")))
            check_raises(sandbox, place, statement, expected);
        else if ((expected = cut_at(statement, "// prints: ")))
            succeeded = check_prints(sandbox, place, statement, expected);
        else
            succeeded = expect_value(sandbox, place, statement) != VALUE_RAISED;
        if (succeeded && !vm_faulted(sandbox->vm))
            sandbox_commit(sandbox);
        else
            vm_rollback(sandbox->vm);
    }
}

static bool is_binary_operator(Vm *vm, const Token *token) {
    return token->kind == TOKEN_NAME && operators_is_binary(&(Operators){.vm = vm}, token->text);
}

/* Whether a standard operator joins the line that starts at `next` to the statement before it. */
static bool is_joined(Vm *vm, const char *statement, const char *next) {
    SyntaxError error;
    Lexer lexer = {statement, next, .error = &error};
    Token token, last = {0};
    while (lexer_next(&lexer, &token) && token.kind != TOKEN_END)
        if (token.kind != TOKEN_TERMINATOR || *token.text.data == ';') last = token;
    lexer.end = strchrnul(lexer.at = next, '\n');
    if (is_binary_operator(vm, &last)) return true;
    return lexer_next(&lexer, &token) && is_binary_operator(vm, &token) &&
           !(*next == '-' && next[1] != ' ') &&
           !(lexer_next(&lexer, &token) && operators_is_assignment(&(Operators){.vm = vm}, token.text));
}

static void check_script_in(Mode mode, const char *path, const char *script) {
    Sandbox *sandbox = sandbox_new(mode);
    for (size_t line = 1, lines; *script; line += lines) {
        const char *end = strchrnul(script, '\n');
        for (lines = 1;
             *end && end[1] && (strchr(" )]},", end[1]) || is_joined(sandbox->vm, script, end + 1)); lines++)
            end = strchrnul(end + 1, '\n');
        char *statement = strndup(script, (size_t)(end - script)), place[256];
        snprintf(place, sizeof place, "%s:%zu", path, line);
        check_statement(sandbox, place, statement);
        free(statement);
        script = *end ? end + 1 : end;
    }
    sandbox_free(sandbox);
}

void check_script(const char *path) {
    FILE *file = fopen(path, "r");
    char *script = NULL;
    size_t capacity = 0;
    if (file && getdelim(&script, &capacity, '\0', file) > 0) {
        const char *modes = strstr(script, "// modes: ");
        for (Mode mode = 0; mode < MODE_COUNT; mode++)
            if (!modes || memmem(modes, strcspn(modes, "\n"), mode_names[mode], strlen(mode_names[mode])))
                check_script_in(mode, path, script);
    } else {
        expect(false, "%s cannot be read", path);
    }
    free(script);
    if (file) fclose(file);
}

static Value value_from_json(Vm *vm, json_t *json) {
    json_t *item;
    if (json_is_array(json)) {
        List *list = list_new(vm);
        size_t index;
        json_array_foreach(json, index, item) list_append(vm, list, value_from_json(vm, item));
        return cell_value(list);
    }
    if (json_is_object(json)) {
        Map *map = map_new(vm);
        const char *key;
        json_object_foreach(json, key, item) map_put_text(vm, map, bytes_of(key), value_from_json(vm, item));
        return cell_value(map);
    }
    if (json_is_string(json)) return text_new(vm, (Bytes){json_string_value(json), json_string_length(json)});
    if (json_is_integer(json)) return value_integer(vm, json_integer_value(json));
    if (json_is_real(json)) return value_float(vm, json_real_value(json));
    return json_is_null(json) ? VALUE_NIL : value_bool(json_is_true(json));
}

static size_t reloads;

static void check_case(Mode mode, const char *name, const char *source, json_t *wanted) {
    Sandbox *sandbox = sandbox_new(mode);
    sandbox_begin(sandbox);
    Value got = expect_value(sandbox, name, source);
    if (got == VALUE_RAISED) {
        vm_rollback(sandbox->vm);
    } else {
        expect_match(sandbox, name, source, got, value_from_json(sandbox->vm, wanted));
        sandbox_commit(sandbox);
        reloads += sandbox->reloads;
    }
    sandbox_free(sandbox);
}

void check_cases(const char *path, const char *prefix) {
    FILE *file = fopen(path, "r");
    if (!expect(file, "%s cannot be read", path)) return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        json_t *json = json_loads(line, 0, NULL), *wanted;
        const char *name, *source;
        if (json_unpack(json, "{s:s, s:s, s:o}", "name", &name, "source", &source, "expect", &wanted) != 0)
            expect(false, "%s: not a case: %s", path, line);
        else if (starts_with(name, prefix))
            for (Mode mode = 0; mode < MODE_COUNT; mode++) check_case(mode, name, source, wanted);
        json_decref(json);
    }
    printf("the frames were stored and reloaded %zu times\n", reloads);
    expect(reloads > 0, "no case had its frames reloaded");
    free(line);
    fclose(file);
}

void check_slots(const char *path, const char *prefix) {
    FILE *file = fopen(path, "r");
    if (!expect(file, "%s cannot be read", path)) return;
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    Vm *vm = sandbox->vm;
    sandbox_begin(sandbox);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        if (*line == '#' || !starts_with(line, prefix)) continue;
        char *rest, *owner = strtok_r(line, " \n", &rest);
        Value found =
            object_lookup(vm, BUILTIN(vm, LOBBY), symbol_intern(vm, bytes_of(owner)), LOOKUP_ALL, NULL);
        if (!expect(found != VALUE_ABSENT, "there is no %s", owner)) continue;
        for (const char *name; (name = strtok_r(NULL, " \n", &rest));)
            expect(object_get(vm, object_of(vm, found), symbol_intern(vm, bytes_of(name))) != VALUE_ABSENT,
                   "%s has no slot %s of its own", owner, name);
    }
    vm_rollback(vm);
    sandbox_free(sandbox);
    free(line);
    fclose(file);
}
