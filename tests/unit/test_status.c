#include "core/base/status.h"
#include "tests/unit/unit.h"

#include <string.h>

static void an_error_keeps_its_status_and_message(void **state) {
    Error error;
    assert_int_equal(error_set(&error, ERR_LIMIT, "%d is too many", 7), ERR_LIMIT);
    assert_int_equal(error.status, ERR_LIMIT);
    assert_string_equal(error.message, "7 is too many");
}

static void a_long_message_is_cut_between_characters(void **state) {
    char text[2 * ERROR_MESSAGE_SIZE + 1] = "";
    for (size_t at = 0; at + 2 < sizeof text; at += 2) memcpy(text + at, "é", 2);
    Error error;
    error_set(&error, ERR_LIMIT, "%s", text);
    assert_int_equal(strlen(error.message), ERROR_MESSAGE_SIZE - 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_keeps_its_status_and_message),
        cmocka_unit_test(a_long_message_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
