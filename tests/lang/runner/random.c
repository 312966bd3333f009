/* Seeded random programs. They aim at what the compiler treats specially: locals, loops, stops, closures,
 * lazy arguments, caches and overrides. Every mode must give the same trace, value or error. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/lang/runner/checks.h"

/* In a pattern, `$` and a letter stand for a part:
 *   e an expression    s a statement    v a variable    n a number    o an operator
 *   r a receiver       m the name of a method           i a loop's own counter
 * Methods stop when `fuel` is spent, so every program ends. */
static const char *const expressions[] = {
    "($e $o $e)",
    "($e $o $e)",
    "($v $o $n)",
    "($v $o $v $o $e)",
    "(-$e)",
    "$r $m($e, $e)",
    "$m($e)",
    "$r $m",
    "$r x",
    "if($e < $e, $e, $e)",
    "if($e == $n or $e > $v, $e, $e)",
    "if($e >= $e and $v != $n, $e, $e)",
    "if(($e <= $e) not, $e, $e)",
    "($s; $e)",
    "($v = $e)",
    "($v := $e)",
    "block(a, $s; $e) call($e)",
    "block($s; $e) setPassStops(true) call",
    "method(b, $e) call($e)",
    "twice($e)",
    "never($s)",
    "$e abs",
    "list($e, $e) map(c, $e) last",
    "list($e, $e) at(1)",
    "for($i, 1, 3, $s; $e)",
    "getSlot(\"$v\")",
    "thisContext $v",
    "doString(\"$v + 1\")",
    "if(try($s), 1, 0)",
    "atomic($s; $e)",
    "$r clone $m($e)",
    "$e switch(1, $e, 2, $e, $e)",
    "($r ?$m($e)) ifNilEval($e)",
    "$r perform(\"$m\", $e)",
    "(\"\" .. $e) size",
    "withHandler(Exception, block(a, b, $n), $e + Exception signal(\"s\"))",
    "if(yes, $e, $e)",
};
static const char *const statements[] = {
    "$v := $e",
    "$v = $e",
    "$v = $v + $n",
    "note($e)",
    "note($e)",
    "note($v)",
    "$s; $s",
    "$r x = $e",
    "$r x := $e",
    "if($e < $e, $s)",
    "if($e > $n, $s, $s)",
    "if($v < $e) then($s) elseif($v > $n) then($s) else($s)",
    "($v < $e) ifTrue($s) ifFalse($s)",
    "for($i, 1, 3, $s; note($i))",
    "for($i, 4, 1, -2, $s; $s)",
    "for($v, 1, 2, if($e > $n, continue); $s)",
    "while((Lobby fuel = fuel - 9) > 0 and $v < $e, $s; $v = $v + 1)",
    "loop(((Lobby fuel = fuel - 20) < 0) ifTrue(break); if($e > $n, break); $s)",
    "list($e, $n) foreach($v, $s)",
    "2 repeat(if($e > $n, break); $s)",
    "if($e > $n, return $e)",
    "try($s; Exception raise(\"r\"); $s)",
    "try(atomic($s; Exception raise(\"u\")))",
    "Lobby kept := block($v = $v + 1)",
    "note(kept call)",
    "$r $m := method(a, b, if(spent, return 1); $s; $e)",
    "B $m := method(a, if(spent, return 2); $s; resend)",
    "$r removeSlot(\"x\")",
    "O setProto($p)",
    "O appendProto($p)",
    "$r do($s)",
    "$r lexicalDo($s)",
    "$v := method(note(7); $n)",
    "put($v, $e)",
    "Lobby yes := Object clone do(asBoolean := method(note(8); false))",
};
static const char *const overrides[] = {
    "Number setSlot(\"+\", method(a, self - a))",
    "Number setSlot(\">=\", method(a, self < a))",
    "Number setSlot(\"*\", method(a, 3))",
    "Number setSlot(\"==\", method(a, true))",
    "A updateSlot := method(a, b, note(a); 4)",
    "Lobby if := method(5)",
    "A getSlot(\"f\") message last setName(\"7\") setCachedResult(7)",
};
static const char *const variables[] = {"a", "b", "c", "x"};
static const char *const numbers[] = {
    "0", "1", "2", "3", "7", "0.5", "(\"2.50\" asDecimal)", "4611686018427387903", "9223372036854775807"};
static const char *const operators[] = {"+", "+", "-", "-", "*", "/", "%"};
static const char *const receivers[] = {"A", "B", "O", "self"};
static const char *const protos[] = {"A", "B"};
static const char *const methods[] = {"f", "g"};

static const char prelude[] =
    "a := 1; b := 2; c := 3; x := 4; yes := true; fuel := 0; trace := list; kept := block(0)\n"
    "note := method(value, trace append(if(getSlot(\"value\") isKindOf(Number), value, 0)); 1)\n"
    "spent := method((Lobby fuel = fuel - 5) < 0)\n"
    "twice := method(call evalArgAt(0); call evalArgAt(0)); never := method(0); f := method(a, 1); g := 2\n"
    "put := method(call sender setSlot(call argAt(0) name, call evalArgAt(1)))\n"
    "A := Object clone do(x := 5); B := A clone; O := B clone\n"
    "A f := method(a, b, if(spent, return 1); a := a ifNilEval(1); b := b ifNilEval(2); $s; $e)\n"
    "A g := method(if(spent, return 1); c := 1; $s; $s; $e)";
static const char *const steps[] = {
    "fuel = 100; $s; $e",
    "fuel = 100; O h := method(a, b, $s; $s; $e); list(O h(1, 2), O h(3, 0.5))",
    "fuel = 100; O h := method(a, for(b, 1, 3, $s; if(b == 2, $x); note($e)); $e); O h(1)",
    "if($n > 2, Locals for := method(6))",
    "fuel = 100; list(O f(1, 2), B g, A f(3), trace)",
};

typedef struct {
    uint64_t state;
    FILE *text;
} Generator;

static size_t below(Generator *generator, size_t bound) {
    generator->state = generator->state * 6364136223846793005 + 1442695040888963407;
    return (generator->state >> 33) % bound;
}

#define ONE_OF(choices) (choices)[below(generator, COUNT_OF(choices))]

static const char *choose(Generator *generator, char part, int depth) {
    bool stops = below(generator, 4) + 1 < (size_t)depth;
    switch (part) {
    case 'e': return stops ? (below(generator, 2) ? "$v" : "$n") : ONE_OF(expressions);
    case 's': return stops ? (below(generator, 2) ? "note($v)" : "$v = $v + 1") : ONE_OF(statements);
    case 'x': return ONE_OF(overrides);
    case 'v': return ONE_OF(variables);
    case 'n': return numbers[below(generator, below(generator, 4) ? 5 : COUNT_OF(numbers))];
    case 'o': return ONE_OF(operators);
    case 'r': return ONE_OF(receivers);
    case 'p': return ONE_OF(protos);
    case 'm': return ONE_OF(methods);
    default: return "i";
    }
}

static void expand(Generator *generator, const char *pattern, int depth) {
    for (; *pattern; pattern++) {
        if (*pattern == '$')
            expand(generator, choose(generator, *++pattern, depth), depth + 1);
        else
            fputc(*pattern, generator->text);
    }
}

static char *source_new(Generator *generator, const char *pattern) {
    char *source;
    size_t size;
    generator->text = open_memstream(&source, &size);
    expand(generator, pattern, 1);
    fclose(generator->text);
    return source;
}

/* What the source gave or raised, and what it noted on the way. Objects' ids differ between modes. */
static char *outcome_new(Sandbox *sandbox, const char *source) {
    Vm *vm = sandbox->vm;
    char *outcome;
    size_t size;
    FILE *text = open_memstream(&outcome, &size);
    sandbox_begin(sandbox);
    Value value = sandbox_exec(sandbox, source);
    fputs(value == VALUE_RAISED ? sandbox_failure(sandbox) : show(vm, value), text);
    Value trace = object_get(vm, vm->builtins[BUILTIN_LOBBY], symbol_intern(vm, bytes_of("trace")));
    if (trace != VALUE_ABSENT) fprintf(text, " after %s", show(vm, trace));
    fclose(text);
    for (char *id = outcome; (id = strchr(id, '@'));) {
        size_t digits = strspn(++id, "0123456789");
        memmove(id, id + digits, strlen(id + digits) + 1);
    }
    if (value == VALUE_RAISED)
        vm_rollback(vm);
    else
        sandbox_commit(sandbox);
    return outcome;
}

static void check_random_program(uint64_t seed) {
    Generator generator = {.state = seed * 0x9e3779b97f4a7c15};
    Sandbox *sandboxes[MODE_RELOADS];
    for (Mode mode = 0; mode < MODE_RELOADS; mode++) sandboxes[mode] = sandbox_new(mode);
    bool agree = true;
    for (size_t step = 0; agree && step <= COUNT_OF(steps); step++) {
        char *source = source_new(&generator, step ? steps[step - 1] : prelude);
        char *plain = outcome_new(sandboxes[MODE_PLAIN], source);
        if (getenv("LANG_TRACE")) fprintf(stderr, "%s\n    %s\n", source, plain);
        for (Mode mode = MODE_PLAIN + 1; agree && mode < MODE_RELOADS; mode++) {
            char *other = outcome_new(sandboxes[mode], source);
            agree =
                expect(strcmp(plain, other) == 0,
                       "%s\n    plain: %s\n    %s: %s\n    to repeat: LANG_TRACE=1 lang random %" PRIu64 " 1",
                       source, plain, mode_names[mode], other, seed);
            free(other);
        }
        free(plain);
        free(source);
    }
    for (Mode mode = 0; mode < MODE_RELOADS; mode++) sandbox_free(sandboxes[mode]);
}

void check_random_programs(uint64_t first_seed, uint64_t count) {
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++) check_random_program(seed);
}
