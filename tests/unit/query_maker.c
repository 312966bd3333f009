#include "tests/unit/query_maker.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define PICK(maker, ...)                                                                                     \
    ({                                                                                                       \
        static const char *const choices[] = {__VA_ARGS__};                                                  \
        choices[maker_below(maker, COUNT_OF(choices))];                                                      \
    })

enum { INTEGERS, NUMBERS, TEXTS, DATES, OTHERS, FLAVOURS };
enum { WIDE_SLOTS = 40 };

unsigned maker_below(QueryMaker *maker, unsigned limit) {
    maker->random_state = maker->random_state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(maker->random_state >> 33) % limit;
}

static bool one_in(QueryMaker *maker, unsigned count) {
    return count > 0 && maker_below(maker, count) == 0;
}

void maker_init(QueryMaker *maker, uint64_t seed) {
    *maker = (QueryMaker){.random_state = seed * 0x9e3779b97f4a7c15U};
    for (unsigned i = 0; i < MAKER_SLOTS; i++)
        maker->flavours[i] = i < FLAVOURS ? i : maker_below(maker, FLAVOURS);
    maker->oddness = (unsigned[]){0, 0, 400, 20}[maker_below(maker, 4)];
    maker->is_wide = one_in(maker, 5);
    maker->has_decimals = one_in(maker, 3);
}

void maker_deinit(QueryMaker *maker) {
    byte_buffer_deinit(&maker->source);
}

void maker_add(QueryMaker *maker, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0 || !byte_buffer_append(&maker->source, text, (size_t)size)) abort();
    free(text);
}

const char *maker_take(QueryMaker *maker) {
    if (!byte_buffer_append(&maker->source, "", 1)) abort();
    maker->source.size = 0;
    return maker->source.data;
}

/* ---- Data ---- */

void maker_add_globals(QueryMaker *maker) {
    maker_add(maker, "%s",
              "owners := list(Object clone, Object clone); long := \"long\" repeated(100) asSymbol; rate := "
              "3; none := nil\n"
              "Noon := Date fromNumber(43200) do(year := 7)\n"
              "show := method(x,\n"
              "    if(x isKindOf(List), return \"[\" .. x map(item, show(item)) join(\" \") .. \"]\")\n"
              "    if(x isKindOf(Map), return show(list(x keys, x values)))\n"
              "    if(x isKindOf(T), return \"row \" .. x n)\n"
              "    if(x isKindOf(Date), return \"date \" .. x asNumber .. \" \" .. x hour)\n"
              "    if(owners containsIdenticalTo(x), return \"owner \" .. owners indexOf(x))\n"
              "    x serialized)\n");
}

static void add_value_of(QueryMaker *maker, unsigned flavour) {
    int small = (int)maker_below(maker, 12) - 3;
    if (flavour == NUMBERS && maker->has_decimals && !one_in(maker, 30))
        maker_add(maker, "(\"%d%s\" asDecimal)", small,
                  PICK(maker, "", ".00", ".5", ".50", "007199254740993.5", "e33"));
    else if (flavour == INTEGERS)
        maker_add(maker, "(%d)", small * (int[]){1, 1, 1, 50, 9000, 100000000}[maker_below(maker, 6)]);
    else if (flavour == NUMBERS && !one_in(maker, 12))
        maker_add(maker, "(%d%s)", small, PICK(maker, "", ".0", ".5", ".1"));
    else if (flavour == NUMBERS)
        maker_add(maker, "(%s)",
                  PICK(maker, "0 / 0", "1 / 0", "-0.0", "1e300", "1e-200", "9223372036854775807",
                       "-9223372036854775807", "4611686018427387904", "9007199254740993",
                       "9007199254740992.0"));
    else if (flavour == TEXTS)
        maker_add(maker, "%s",
                  PICK(maker, "\"\"", "\"a\"", "\"ab\"", "\"abc\"", "\"Ab\"", "\"b\"", "\"ba\"", "\"é\"",
                       "\"añb\"", "\"a\\0b\"", "long", "(long .. \"b\")", "long exSlice(0, 256)",
                       "long exSlice(0, 255)", "long exSlice(0, 40)",
                       "Sequence pack(\"BB\", 97, 98) asSymbol"));
    else if (flavour == DATES && !one_in(maker, 10))
        maker_add(maker, "Date fromNumber(%d)", small * 9000000);
    else if (flavour == DATES)
        maker_add(maker, "%s",
                  PICK(maker, "Noon", "Noon clone", "Date fromNumber(0.5)",
                       "Date fromNumber(0) setGmtOffset(-180)"));
    else
        maker_add(maker, "%s",
                  PICK(maker, "true", "false", "true", "false", "owners first", "owners last", "list(1)",
                       "list(1, 2)"));
}

static void add_value(QueryMaker *maker, unsigned slot) {
    if (one_in(maker, 14))
        maker_add(maker, "nil");
    else
        add_value_of(maker,
                     one_in(maker, maker->oddness) ? maker_below(maker, FLAVOURS) : maker->flavours[slot]);
}

static char slot_name(unsigned slot) {
    return (char)('a' + slot);
}

void maker_add_definition(QueryMaker *maker) {
    maker->version++;
    maker->steps += maker->version > 1 && one_in(maker, 3);
    maker_add(maker, "Class define(\"T\", slot(\"n\") ofType(Number); slot(\"v%u\") initValue(%u)\n",
              maker->version, maker->version);
    for (unsigned i = 1; i < maker->version; i++) maker_add(maker, "slot(\"v%u\") initValue(%u)\n", i, i);
    for (unsigned i = 0; i < MAKER_SLOTS; i++) maker_add(maker, "slot(\"%c\"); ", slot_name(i));
    /* Long names make a template too large to share. */
    for (unsigned i = 0; maker->is_wide && i < WIDE_SLOTS; i++)
        maker_add(maker, "slot(\"a_long_name_%u\") initValue(%u); ", i, i);
    maker_add(maker,
              "\nslot(\"common\") allocation(\"class\") initValue(5); slot(\"varies\") initValue(2)\n"
              "slot(\"twice\") virtual(method(a * 2)); half := method(a / 2)\n%s\n",
              PICK(maker, "", "", "", "index(\"a\")", "index(\"c\", \"b\")", "index(\"n\")"));
    for (unsigned i = 1; i <= maker->steps; i++)
        maker_add(maker, "migrate(%u, method(old, %s))\n", i,
                  i % 4 == 3 ? "if(n == 77, Exception raise(\"no\"))" : "a = n % 5");
    maker_add(maker, ")\nClass define(\"U\", T, slot(\"own\") initValue(1); half := method(0))\n"
                     "Class define(\"V\", T, slot(\"varies\") virtual(method(n %% 3)))\n");
}

static void add_row(QueryMaker *maker, unsigned number) {
    maker_add(maker, "%s make(n := %u", PICK(maker, "T", "T", "T", "T", "U", "V"), number);
    for (unsigned i = 0; i < MAKER_SLOTS; i++) {
        if (one_in(maker, 14)) continue;
        maker_add(maker, ", %c := ", slot_name(i));
        add_value(maker, i);
    }
    maker_add(maker, ")\n");
}

void maker_add_rows(QueryMaker *maker, unsigned count) {
    while (count-- > 0) add_row(maker, maker->rows++);
}

void maker_add_writes(QueryMaker *maker) {
    maker_add(maker, "all := T instances asList\n");
    for (unsigned left = 1 + maker_below(maker, 12); left > 0; left--) {
        unsigned slot = maker_below(maker, MAKER_SLOTS), kind = maker_below(maker, 10);
        if (kind == 0) {
            maker_add_rows(maker, 1);
            continue;
        }
        maker_add(maker, "r := all at(%u %% all size); try(", maker_below(maker, 1000));
        if (kind == 1) {
            maker_add(maker, "r delete");
        } else if (kind == 2) {
            maker_add(maker, "r removeSlot(\"%c\")", slot_name(slot));
        } else if (kind == 3) {
            maker_add(maker, "%s",
                      PICK(maker, "r changeClass(U)", "r common = r n", "r d = Date fromNumber(7) clone",
                           "r e become(Object clone do(serialized := \"other\"))"));
        } else {
            maker_add(maker, "r %c = ", slot_name(slot));
            add_value(maker, slot);
        }
        maker_add(maker, ")\n");
    }
    maker_add(maker, "all = r = nil\n");
}

void maker_add_override(QueryMaker *maker) {
    maker_add(maker, "%s\n",
              PICK(maker, "Number abs := 7", "Number * := Number getSlot(\"+\")",
                   "Sequence size := method(2)", "nil size := 0", "nil + := method(x, x)",
                   "Date year := method(1)", "nil forward := method(1)", "Number < := method(x, false)",
                   "true and := method(false)", "Lobby rate := method(4)",
                   "Number isOdd := Number getSlot(\"isEven\")", "Number asBoolean := method(self > 0)",
                   "Lobby floor := 1"));
}

/* ---- Queries ---- */

static unsigned some_slot(QueryMaker *maker, unsigned flavour) {
    return maker->flavours[MAKER_SLOTS - 1] == flavour && one_in(maker, 2) ? MAKER_SLOTS - 1 : flavour;
}

static void add_test(QueryMaker *maker, unsigned depth);

static void add_term(QueryMaker *maker, unsigned flavour, unsigned depth);

static void add_operand(QueryMaker *maker, unsigned flavour, unsigned depth) {
    if (one_in(maker, 40))
        maker_add(maker, "%s", PICK(maker, "nil", "none"));
    else if (flavour <= NUMBERS && one_in(maker, 3))
        add_term(maker, INTEGERS + NUMBERS - flavour, depth); /* seldom the slot that it is compared with */
    else if (one_in(maker, 12))
        maker_add(maker, "%c", slot_name(MAKER_SLOTS - 1));
    else if (flavour <= NUMBERS && one_in(maker, 4))
        maker_add(maker, "%s", PICK(maker, "rate", "self rate"));
    else
        add_value_of(maker, one_in(maker, 40) ? maker_below(maker, FLAVOURS) : flavour);
}

static void add_number_term(QueryMaker *maker, unsigned depth) {
    unsigned flavour = maker_below(maker, 2);
    switch (maker_below(maker, 9)) {
    case 0:
        add_term(maker, TEXTS, depth);
        maker_add(maker, " size");
        break;
    case 1: maker_add(maker, "d %s", PICK(maker, "year", "month", "day", "hour")); break;
    case 2:
        add_term(maker, flavour, depth);
        maker_add(maker, " %s",
                  PICK(maker, "abs", "floor", "ceil", "round", "negate", "ifNilEval(0)", "max(2)", "min(n)",
                       "sqrt"));
        break;
    case 3:
        maker_add(maker, "if(");
        one_in(maker, 3) ? add_term(maker, maker_below(maker, FLAVOURS), 0) : add_test(maker, depth);
        maker_add(maker, ", ");
        add_term(maker, flavour, depth);
        maker_add(maker, ", 0)");
        break;
    case 4:
        maker_add(maker, "(-(");
        add_term(maker, flavour, depth);
        maker_add(maker, "))");
        break;
    default:
        maker_add(maker, "(");
        one_in(maker, 4) ? add_operand(maker, flavour, depth) : add_term(maker, flavour, depth);
        maker_add(maker, " %s ", PICK(maker, "+", "-", "*", "/", "%", "+", "-", "*", "**"));
        add_operand(maker, flavour, depth);
        maker_add(maker, ")");
    }
}

static void add_term(QueryMaker *maker, unsigned flavour, unsigned depth) {
    if (one_in(maker, 60)) flavour = maker_below(maker, FLAVOURS);
    bool is_compound = depth > 0 && one_in(maker, 2);
    if (is_compound && flavour <= NUMBERS) {
        add_number_term(maker, depth - 1);
    } else if (flavour == INTEGERS && one_in(maker, 3)) {
        maker_add(maker, "%s",
                  PICK(maker, "n", "n", "n", "common", "varies", "twice", "half", "v1", "thisRow a"));
    } else if (flavour == INTEGERS && one_in(maker, 12)) {
        maker_add(maker, "v%u", maker->version);
    } else {
        maker_add(maker, "%c", slot_name(some_slot(maker, flavour)));
        if (is_compound && flavour == TEXTS)
            maker_add(maker, " %s",
                      PICK(maker, "asLowercase", "asUppercase", "exSlice(0, 1)", "exSlice(0)", "exSlice(a)",
                           "ifNilEval(\"z\")"));
    }
}

static void add_comparison(QueryMaker *maker, unsigned depth) {
    unsigned flavour = maker_below(maker, FLAVOURS), kind = maker_below(maker, 12);
    add_term(maker, flavour, depth);
    if (kind == 0) {
        maker_add(maker, "%s",
                  flavour == TEXTS     ? PICK(maker, " isEmpty", " isNil")
                  : flavour <= NUMBERS ? PICK(maker, " isOdd", " isEven", " isNil")
                                       : "");
        return;
    }
    bool has_two = kind == 1 || (kind == 2 && flavour <= NUMBERS);
    if (has_two)
        maker_add(maker, kind == 1 ? " in(list(" : " between((-1), (");
    else if (flavour == TEXTS && kind < 7)
        maker_add(maker, " %s(", PICK(maker, "beginsWithSeq", "beginsWithSeq", "endsWithSeq", "containsSeq"));
    else
        maker_add(maker, " %s (",
                  flavour == OTHERS ? PICK(maker, "==", "!=")
                                    : PICK(maker, "==", "!=", "<", "<=", ">", ">="));
    add_operand(maker, flavour, depth);
    maker_add(maker, has_two ? "))" : ")");
}

static void add_test(QueryMaker *maker, unsigned depth) {
    unsigned kind = depth > 0 ? maker_below(maker, 8) : 8;
    if (kind > 3) {
        add_comparison(maker, depth > 0 ? depth - 1 : 0);
        return;
    }
    maker_add(maker, kind == 3 ? "not(" : "(");
    add_test(maker, depth - 1);
    if (kind >= 2) {
        maker_add(maker, kind == 3 ? ")" : ") not");
        return;
    }
    maker_add(maker, ") %s (", kind ? "and" : "or");
    add_test(maker, depth - 1);
    maker_add(maker, ")");
}

static void add_key(QueryMaker *maker) {
    one_in(maker, 8) ? add_test(maker, 1) : add_term(maker, maker_below(maker, FLAVOURS), 2);
}

static void add_aggregate(QueryMaker *maker) {
    bool adds = one_in(maker, 2);
    maker_add(maker, "%s(", adds ? PICK(maker, "sum", "sum", "average") : PICK(maker, "min", "max"));
    adds ? add_term(maker, maker_below(maker, 2), 2) : add_key(maker);
    maker_add(maker, ")");
}

static void add_summary(QueryMaker *maker) {
    maker_add(maker, "summarize(rows := count");
    for (unsigned i = maker_below(maker, 3); i > 0; i--) {
        maker_add(maker, ", by(key%u := ", i);
        add_key(maker);
        maker_add(maker, ")");
    }
    for (unsigned i = maker_below(maker, 3); i > 0; i--) {
        maker_add(maker, ", value%u := ", i);
        add_aggregate(maker);
    }
    maker_add(maker, ")");
}

void maker_add_query(QueryMaker *maker) {
    maker_add(maker, "%s instances ", one_in(maker, 10) ? PICK(maker, "U", "V") : "T");
    if (one_in(maker, 8))
        maker_add(maker, "where(%s) ", PICK(maker, "n >= 3", "a < 100000000000", "c >= \"\""));
    for (unsigned i = (unsigned[]){0, 1, 1, 1, 2}[maker_below(maker, 5)]; i > 0; i--) {
        maker_add(maker, "where(");
        add_test(maker, 2);
        maker_add(maker, ") ");
    }
    bool is_ordered = one_in(maker, 4);
    if (is_ordered) {
        maker_add(maker, "orderBy(");
        add_key(maker);
        maker_add(maker, "%s) %s", PICK(maker, "", "", ", b", ", -n"), PICK(maker, "", "descending "));
    }
    if (one_in(maker, is_ordered ? 1 + one_in(maker, 4) : 6))
        maker_add(maker, "limit(%s) ", PICK(maker, "0", "1", "3", "3", "20", "270"));
    unsigned goal = maker_below(maker, is_ordered ? 16 : 10);
    if (goal < 3) {
        add_aggregate(maker);
    } else if (goal < 6) {
        add_summary(maker);
    } else if (goal == 6) {
        maker_add(maker, "groupBy(");
        add_key(maker);
        maker_add(maker, ")");
    } else {
        maker_add(maker, "%s", goal < 9 ? "count" : PICK(maker, "asList", "asList", "first"));
    }
}

static json_t *slot_json(unsigned slot) {
    return json_sprintf("%c", slot_name(slot));
}

json_t *maker_request_options(QueryMaker *maker) {
    json_t *where = json_array(), *options = json_pack("{so, si, s[s]}", "where", where, "limit",
                                                       1 + (int)maker_below(maker, 40), "select", "n");
    for (unsigned i = maker_below(maker, 3); i > 0; i--) {
        unsigned slot = maker_below(maker, DATES);
        bool is_text = (slot == TEXTS) != one_in(maker, 20);
        json_t *operand =
            is_text ? json_string(PICK(maker, "a", "ab", "b", "long")) : json_integer(maker_below(maker, 6));
        const char *operator= is_text && one_in(maker, 2) ? "prefix"
                                                          : PICK(maker, "==", "!=", "<", "<=", ">", ">=");
        json_array_append_new(where, json_pack("[oso]", slot_json(slot), operator, operand));
    }
    if (one_in(maker, 3)) return options;
    json_object_set_new(options, "order", slot_json(maker_below(maker, MAKER_SLOTS)));
    json_object_set_new(options, "descending", json_boolean(one_in(maker, 2)));
    return options;
}
