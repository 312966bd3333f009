/* Writes the outcome of a run of tests as JUnit XML, which CI systems read. */
#include "clients/cli/tools/test_run.h"

#include <errno.h>
#include <string.h>
#include <utf8proc.h>

/* XML 1.0 has no way to write most control characters, so those become U+FFFD. */
static void write_escaped(FILE *out, const char *text, bool is_attribute) {
    enum { REPLACEMENT = 0xfffd };
    while (*text) {
        int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text, -1, &character);
        bool is_blank = character == '\t' || character == '\n' || character == '\r';
        if (size < 0 || (character < ' ' && !is_blank) || character == 0xfffe || character == 0xffff)
            fprintf(out, "&#%d;", REPLACEMENT);
        else if (strchr("&<>\"\r", *text) || (is_blank && is_attribute))
            fprintf(out, "&#%d;", character);
        else
            fwrite(text, 1, (size_t)size, out);
        text += size < 0 ? 1 : size;
    }
}

static void write_attribute(FILE *out, const char *name, const char *text) {
    fprintf(out, " %s=\"", name);
    write_escaped(out, text, true);
    fputc('"', out);
}

static void write_totals(FILE *out, const Test *first, const Test *end) {
    size_t failures = 0, errors = 0;
    double seconds = 0;
    for (const Test *test = first; test < end; test++) {
        failures += test->outcome == TEST_FAILED;
        errors += test->outcome == TEST_RAISED;
        seconds += test->seconds;
    }
    fprintf(out, " tests=\"%td\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\">\n", end - first, failures,
            errors, seconds);
}

static void write_test(FILE *out, const Test *test) {
    fputs("    <testcase", out);
    write_attribute(out, "name", test->name);
    write_attribute(out, "classname", test->file);
    write_attribute(out, "file", test->file);
    fprintf(out, " line=\"%lld\" time=\"%.3f\">\n", (long long)test->line, test->seconds);
    if (test->outcome != TEST_PASSED) {
        const char *element = test->outcome == TEST_FAILED ? "failure" : "error";
        AUTO_TEXT char *details = format_new("%s\n%s", test->message, test->stack);
        fprintf(out, "      <%s", element);
        write_attribute(out, "type", test->type);
        write_attribute(out, "message", test->message);
        fputc('>', out);
        write_escaped(out, details, false);
        fprintf(out, "</%s>\n", element);
    }
    if (*test->output) {
        fputs("      <system-out>", out);
        write_escaped(out, test->output, false);
        fputs("</system-out>\n", out);
    }
    fputs("    </testcase>\n", out);
}

bool suite_write_junit(const Suite *suite, const char *path) {
    FILE *out = fopen(path, "we");
    if (!out) return cli_fail("cannot write %s: %s", path, strerror(errno));
    const Test *tests = suite->tests.items, *end = suite->tests.count ? tests + suite->tests.count : tests;
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", out);
    write_totals(out, tests, end);
    for (const Test *first = tests, *next = tests; first < end; first = next) {
        while (next < end && strcmp(next->file, first->file) == 0) next++;
        fputs("  <testsuite", out);
        write_attribute(out, "name", first->file);
        write_totals(out, first, next);
        for (const Test *test = first; test < next; test++) write_test(out, test);
        fputs("  </testsuite>\n", out);
    }
    fputs("</testsuites>\n", out);
    bool has_failed = ferror(out);
    return (fclose(out) == 0 && !has_failed) || cli_fail("cannot write %s: %s", path, strerror(errno));
}
