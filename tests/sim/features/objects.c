/* Slots of plain objects: single reads and writes, methods, and `txn` with checks, dry runs and failures. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { ACCOUNTS = 12, EXTRAS = 3, NOTE_BYTES_MAX = 9000 };

typedef struct {
    int64_t balance, extras[EXTRAS]; /* an extra slot is absent while it is 0 */
    int64_t note_size;
    uint64_t balance_written_at;
} Account;

static Account accounts[ACCOUNTS];

static void add(int64_t account, int64_t amount) {
    if (amount == 0) return;
    accounts[account].balance += amount;
    accounts[account].balance_written_at = store_run_commit(node.rig.engine->store);
}

/* A plain `get` waits only for the commit that wrote what it read. */
static void got_balance(Call *call) {
    expect_text(call, "%" PRId64, accounts[call->args.a].balance);
    call->shows = accounts[call->args.a].balance_written_at;
}

static void set_balance(Call *call) {
    expect_success(call);
    add(call->args.a, call->args.b - accounts[call->args.a].balance);
}

static void paid(Call *call) {
    Args args = call->args;
    if (accounts[args.a].balance + (args.a == args.b ? args.c : 0) < args.c) {
        expect_error(call, "exception");
        return;
    }
    if (args.a != args.b) {
        add(args.a, -args.c);
        add(args.b, args.c);
    }
    expect_text(call, "%" PRId64, accounts[args.a].balance);
}

static void checked_and_set(Call *call) {
    Args args = call->args;
    bool is_dry = args.d;
    if (accounts[args.a].balance != args.c) {
        expect_error(call, "conflict");
        return;
    }
    expect_success(call);
    if (is_dry) return;
    accounts[args.b].extras[0] = args.c + 1;
    add(args.a, 1);
}

static void set_extra(Call *call) {
    int64_t *extra = &accounts[call->args.a].extras[call->args.b];
    if (call->args.c == 0 && *extra == 0)
        expect_error(call, "not_found");
    else
        expect_success(call);
    *extra = call->args.c;
}

static void set_note(Call *call) {
    expect_success(call);
    accounts[call->args.a].note_size = call->args.b;
}

static void kept_outer_write(Call *call) {
    add(call->args.a, 1);
    expect_text(call, "%" PRId64, accounts[call->args.a].balance);
}

static void inspected(Call *call) {
    expect_success(call);
    json_t *slots = json_object_get(call->result, "slots");
    EXPECT_OF(call,
              integer_field(slots, "balance") == accounts[call->args.a].balance &&
                  integer_field(slots, "x1") == accounts[call->args.a].extras[1],
              "the model has other slots");
}

static void step(void) {
    int a = between(0, ACCOUNTS - 1), b = between(0, ACCOUNTS - 1), amount = between(1, 60);
    int extra = between(0, EXTRAS - 1), size = between(1, one_in(4) ? NOTE_BYTES_MAX : 300);
    int64_t seen = accounts[a].balance;
    bool is_dry = one_in(4);
    switch (below(11)) {
    case 0:
    case 1: ask(got_balance, ARGS(a), "get", "[['accounts', %d], 'balance']", a); break;
    case 2: ask(set_balance, ARGS(a, amount), "set", "[['accounts', %d], 'balance', %d]", a, amount); break;
    case 3: ask(paid, ARGS(a, b, amount), "send", "[['accounts', %d], 'pay', [%d, %d]]", a, b, amount); break;
    case 4:
        ask_io(paid, ARGS(a, b, amount), "eval", "left := accounts at(%d) pay(%d, %d); %s left", a, b, amount,
               perhaps_slow());
        break;
    case 5:
        ask(checked_and_set, ARGS(a, b, seen, is_dry), "txn",
            "[[['set', ['accounts', %d], 'x0', %" PRId64
            "], ['check', ['get', ['accounts', %d], 'balance'], %" PRId64
            "], ['set', ['accounts', %d], 'balance', %" PRId64 "]], {'dryRun': %s}]",
            b, seen + 1, a, seen, a, seen + 1, is_dry ? "true" : "false");
        break;
    case 6:
        ask(set_extra, ARGS(a, extra, amount), "set", "[['accounts', %d], 'x%d', %d]", a, extra, amount);
        break;
    case 7: ask(set_extra, ARGS(a, extra, 0), "remove", "[['accounts', %d], 'x%d']", a, extra); break;
    case 8:
        ask_io(set_note, ARGS(a, size), "eval", "accounts at(%d) note = 'n' repeated(%d); nil", a, size);
        break;
    case 9:
        ask_io(kept_outer_write, ARGS(a), "eval",
               "a := accounts at(%d); a balance = a balance + 1; "
               "try(atomic(a balance = -1; accounts at(%d) x1 := -1; %s Exception raise('undo'))); a balance",
               a, b, perhaps_slow());
        break;
    default: ask(inspected, ARGS(a), "inspect", "[['accounts', %d]]", a);
    }
}

static void audited(Call *call) {
    json_t *all = json_array();
    for (const Account *account = accounts; account < accounts + ACCOUNTS; account++)
        json_array_append_new(all, json_pack("[IIIII]", account->balance, account->extras[0],
                                             account->extras[1], account->extras[2], account->note_size));
    expect_result(call, all);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval",
           "accounts map(a, list(a balance, a extra('x0'), a extra('x1'), a extra('x2'), a note size))");
}

const Feature objects_feature = {
    .name = "objects",
    .weight = 100,
    MODEL(accounts),
    .setup = "Account := Object clone do("
             "  extra := method(name, if(self hasLocalSlot(name), self getSlot(name), 0));"
             "  pay := method(index, amount,"
             "    other := accounts at(index); other balance = other balance + amount;"
             "    balance = balance - amount;"
             "    if(balance < 0, Exception raise('overdrawn')); balance));"
             "accounts := list;"
             /* Every other account is wide, with its own slots past the first group. */
             "12 repeat(i, a := Account clone; (i % 2 * 70) repeat(n, a setSlot('pad' .. n, n));"
             "  accounts append(a do(balance := 0; note := ''))); removeSlot('a'); removeSlot('i'); "
             "removeSlot('n')",
    .step = step,
    .audit = audit};
