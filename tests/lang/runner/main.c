/* Runs language tests on core alone. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/lang/runner/checks.h"

static const char usage[] =
    "Usage: lang COMMAND\n"
    "  script FILE...          each statement as a transaction, in every mode\n"
    "  cases FILE [PREFIX]     cases in JSON lines, each in a new VM\n"
    "  examples [PREFIX]       each row's example gives its answer; PREFIX is such as List. or List.at\n"
    "  misuse [PREFIX]         each row survives wrong receivers and arguments; LANG_TRACE=1 names them\n"
    "  arguments [PREFIX]      each row raises for an argument too many\n"
    "  mutations [PREFIX]      each row that mutates is undone, replayed and swept\n"
    "  slots FILE [PREFIX]     the listed slots exist\n"
    "  random SEED COUNT       random programs give the same results in every mode\n"
    "  reference               prints docs/reference/library.md\n"
    "  eval SOURCE...          prints the value of each\n"
    "\n"
    "In a script a statement goes on while lines are indented, start with a closing bracket or a comma, or\n"
    "are joined by an operator.\n"
    "It may end in `// => SOURCE`, `// raises: TEXT` or `// prints: SOURCE`. The lines `// sweep` and\n"
    "`// restart` do that, and `// modes: plain unoptimized stress restarts reloads` keeps a file to those "
    "named.\n";

static void evaluate(char **sources) {
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    for (; *sources; sources++) {
        sandbox_begin(sandbox);
        Value value = sandbox_exec(sandbox, *sources);
        if (sandbox->printed.size) fwrite(sandbox->printed.data, 1, sandbox->printed.size, stdout);
        puts(value == VALUE_RAISED ? sandbox_failure(sandbox) : show(sandbox->vm, value));
        if (value == VALUE_RAISED)
            vm_rollback(sandbox->vm);
        else
            sandbox_commit(sandbox);
    }
    sandbox_free(sandbox);
}

int main(int count, char **words) {
    const char *command = count > 1 ? words[1] : "", *first = count > 2 ? words[2] : "",
               *second = count > 3 ? words[3] : "";
    if (strcmp(command, "eval") == 0) {
        evaluate(words + 2);
        return 0;
    }
    if (strcmp(command, "reference") == 0) {
        print_reference();
        return 0;
    }
    if (strcmp(command, "script") == 0) {
        for (int i = 2; i < count; i++) check_script(words[i]);
    } else if (strcmp(command, "cases") == 0) {
        check_cases(first, second);
    } else if (strcmp(command, "examples") == 0) {
        check_examples(first);
    } else if (strcmp(command, "misuse") == 0) {
        check_misuse(first);
    } else if (strcmp(command, "arguments") == 0) {
        check_surplus_arguments(first);
    } else if (strcmp(command, "mutations") == 0) {
        check_mutations(first);
    } else if (strcmp(command, "slots") == 0) {
        check_slots(first, second);
    } else if (strcmp(command, "random") == 0) {
        check_random_programs(strtoull(first, NULL, 10), strtoull(second, NULL, 10));
    } else {
        fputs(usage, stderr);
        return 2;
    }
    return report();
}
