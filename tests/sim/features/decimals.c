/* Accounts with a Decimal under an index. The model keeps each balance as a count of mills, with the places
 * that it must print with. Half of them lie among the integers beyond 2^53, whose keys are the hardest. */
#include "tests/sim/feature.h"

#include "core/base/decimal.h"

enum { ACCOUNTS = 8, MOST_PLACES = 3 };

#define WIDE "9007199254741000"

typedef struct {
    int64_t mills; /* above the account's base */
    int places;
} Balance;

static struct { Balance balances[ACCOUNTS]; } model;

static Coefficient mills_of(int account) {
    return model.balances[account].mills + (account % 2 ? (Coefficient)9007199254741000 * 1000 : 0);
}

static Bytes digits_of(Coefficient mills, int places, char digits[DECIMAL_TEXT_SIZE]) {
    return decimal_format((Decimal){mills / power_of_ten(MOST_PLACES - places), -places}, digits);
}

static void credited(Call *call) {
    Balance *balance = &model.balances[call->args.a];
    balance->mills += call->args.b;
    if (call->args.c > balance->places) balance->places = (int)call->args.c;
    char digits[DECIMAL_TEXT_SIZE];
    expect_text(call, "'%s'", digits_of(mills_of((int)call->args.a), balance->places, digits).data);
}

/* Halves, so that balances are often equal, and often whole. */
static void credit(void) {
    int account = between(0, ACCOUNTS - 1), mills = 500 * between(-2, 2), places = between(1, MOST_PLACES);
    char digits[DECIMAL_TEXT_SIZE];
    ask_io(
        credited, ARGS(account, mills, places), "eval",
        "block(a, a balance = a balance + '%s' asDecimal; a balance asString) call(Purse find(number := %d))",
        digits_of(mills, places, digits).data, account);
}

/* The accounts at a whole amount, the number above it, and the sum of all. */
static void counted(Call *call) {
    Coefficient bound = call->args.a * 1000 + (call->args.b ? (Coefficient)9007199254741000 * 1000 : 0),
                sum = 0;
    int equal = 0, above = 0, places = 0;
    for (int account = 0; account < ACCOUNTS; account++) {
        equal += mills_of(account) == bound;
        above += mills_of(account) > bound;
        sum += mills_of(account);
        if (model.balances[account].places > places) places = model.balances[account].places;
    }
    char digits[DECIMAL_TEXT_SIZE];
    expect_text(call, "[%d,%d,'%s']", equal, above, digits_of(sum, places, digits).data);
}

static void count_at(int whole, bool is_wide) {
    ask_io(counted, ARGS(whole, is_wide), "eval",
           "block(at, list(Purse where(balance == at) count, Purse where(balance > at) count, "
           "Purse instances sum(balance) asString)) call(%s + (%d))",
           is_wide ? WIDE : "0", whole);
}

static void step(void) {
    if (one_in(2))
        credit();
    else
        count_at(between(-2, 2), one_in(2));
}

static void audit(void) {
    count_at(0, false);
    count_at(0, true);
}

const Feature decimals_feature = {
    .name = "decimals",
    .weight = 30,
    MODEL(model),
    .setup = "Class define('Purse', slot('number'); slot('balance') ofType(Decimal); index('balance'))\n"
             "8 repeat(n, Purse make(number := n, balance := n % 2 * " WIDE "))",
    .step = step,
    .audit = audit};
