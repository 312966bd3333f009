#include "core/core.h"
#include "core/syntax/parser.h"
#include "core/syntax/printer.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static int begin(void **state) {
    VmOptions options = VM_DEFAULT_OPTIONS;
    options.budget_ms = 600000; /* a test is one transaction, also on a slow machine */
    Vm *vm = vm_new(&(Host){.environment = &real_environment}, &options);
    vm_begin(vm, false);
    *state = vm;
    return 0;
}

static int end(void **state) {
    vm_rollback(*state);
    vm_free(*state);
    return 0;
}

static void other_encodings_are_named(void **state) {
    SyntaxError error;
    assert_null(parse_source(*state, bytes_of("1\n\"\xc3\xa9t\xe9\""), NULL, &error));
    assert_int_equal(error.status, ERR_SYNTAX);
    assert_string_equal(error.message, "byte 0xe9 is not UTF-8; save the source as UTF-8");
    assert_int_equal(error.line, 2);
    assert_int_equal(error.column, 4);
    assert_null(parse_source(*state, (Bytes){"\xff\xfex\0", 4}, NULL, &error));
    assert_non_null(strstr(error.message, "UTF-16"));
}

static const char *printed(Vm *vm, const Message *message, PrintStyle style) {
    TextBuilder builder = {.vm = vm};
    assert_true(print_tree(&builder, message, style));
    builder_add(&builder, (Bytes){"", 1});
    return builder_bytes(&builder).data;
}

/* The source has no NUL after it, so a sanitizer sees any read past its end. */
static void any_source_parses_or_fails_and_prints_back(void **state) {
    static const char *const pieces[] = {"a ", "B ",   "1 ", "2.5e", "0x", "\"s\"", "\"", "(",  "(",
                                         ")",  ")",    "[",  "]",    ",",  ";",     "\n", "+ ", "* ",
                                         "- ", "and ", "? ", ":= ",  "= ", "/*",    "\\", "é",  "return "};
    Vm *vm = *state;
    uint64_t dice = 1;
    size_t parsed = 0;
    for (int round = 0; round < 30000; round++) {
        char text[128];
        size_t size = 0;
        for (int i = 0; i <= round % 9; i++) {
            dice = dice * 6364136223846793005 + 1442695040888963407;
            size = (size_t)(stpcpy(text + size, pieces[(dice >> 33) % COUNT_OF(pieces)]) - text);
        }
        char *exact = memcpy(vm_reallocate(NULL, size), text, size);
        SyntaxError error;
        Message *tree = parse_source(vm, (Bytes){exact, size}, NULL, &error);
        free(exact);
        if (!tree) {
            assert_int_equal(error.status, ERR_SYNTAX);
            continue;
        }
        parsed++;
        const char *code = printed(vm, tree, PRINT_CODE), *readable = printed(vm, tree, PRINT_READABLE);
        Message *again = parse_source(vm, bytes_of(readable), NULL, &error);
        if (!again || strcmp(printed(vm, again, PRINT_CODE), code) != 0)
            fail_msg("<%s> is <%s>, but prints as <%s>", text, code, readable);
    }
    assert_true(parsed > 3000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(other_encodings_are_named, begin, end),
        cmocka_unit_test_setup_teardown(any_source_parses_or_fails_and_prints_back, begin, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
