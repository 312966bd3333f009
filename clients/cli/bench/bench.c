/* `slotdb bench`: makes accounts, and measures reads, writes and method calls on them. */
#include "clients/c/handle.h"
#include "clients/cli/bench/load.h"
#include "clients/cli/print/print.h"
#include "core/base/byte_buffer.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <string.h>

enum { OPENING_BALANCE = 1000000, ACCOUNTS_PER_REQUEST = 5000 };

typedef enum { WORK_READ, WORK_WRITE, WORK_TRANSFER, WORK_COUNT } Work;

static const char *const work_names[WORK_COUNT] = {"read", "write", "transfer"};

typedef struct {
    Cli *cli;
    int64_t accounts, clients, depth, milliseconds;
    char name[32]; /* the slot of Lobby that holds the accounts */
    uint64_t requests;
} Bench;

static const char make_bank[] = "bank := Map clone\n"
                                "bank transfer := method(payer, payee, amount,\n"
                                "    source := self at(payer)\n"
                                "    target := self at(payee)\n"
                                "    if(source balance < amount, Exception raise(\"not enough money\"))\n"
                                "    source balance = source balance - amount\n"
                                "    target balance = target balance + amount\n"
                                ")\n"
                                "Lobby setSlot(name, bank)\n"
                                "nil";

static const char add_accounts[] = "bank := Lobby getSlot(name)\n"
                                   "for(number, first, last,\n"
                                   "    account := Object clone\n"
                                   "    account name := \"Owner \" .. number\n"
                                   "    account email := \"\" .. number .. \"@example.org\"\n"
                                   "    account tier := number % 3\n"
                                   "    account visits := 0\n"
                                   "    account balance := opening\n"
                                   "    bank atPut(\"a:\" .. number, account)\n"
                                   ")\n"
                                   "0";

static const char count_money[] = "bank := Lobby getSlot(name)\n"
                                  "sum := 0\n"
                                  "for(number, first, last, sum = sum + bank at(\"a:\" .. number) balance)\n"
                                  "sum";

/* Runs `source` on the accounts and adds up its results. It takes a few accounts at a time, to stay within
 * the server's budget. */
static bool eval_in_parts(Bench *bench, const char *source, const char *label, int64_t *sum) {
    int64_t count = bench->accounts;
    ProgressLine progress = progress_start(label, "accounts");
    *sum = 0;
    for (int64_t done = 0; done < count && !cli_interrupted; done += ACCOUNTS_PER_REQUEST) {
        int64_t end = count - done < ACCOUNTS_PER_REQUEST ? count : done + ACCOUNTS_PER_REQUEST, part = 0;
        AUTO_RESULT SlotdbValue *result = NULL;
        if (!cli_call(bench->cli, "eval",
                      SLOTDB_LIST(slotdb_text(source),
                                  SLOTDB_MAP(FIELD("name", slotdb_text(bench->name)),
                                             FIELD("opening", slotdb_int(OPENING_BALANCE)),
                                             FIELD("first", slotdb_int(LOAD_FIRST_NUMBER + done)),
                                             FIELD("last", slotdb_int(LOAD_FIRST_NUMBER + end - 1)))),
                      &result))
            return false;
        slotdb_read_int(result, &part);
        *sum += part;
        progress_update(&progress, (double)end, (double)end / (double)count);
    }
    progress_clear();
    return !cli_interrupted || cli_fail("interrupted");
}

/* The number that MessagePack packs as the four bytes of `mark`, which the generator then finds in the
 * template. */
static SlotdbValue binary_hole(const char *mark) {
    int64_t number = 0;
    while (*mark) number = number << 8 | *mark++;
    return slotdb_int(number);
}

static void pack_template(const Bench *bench, Work work, ByteBuffer *buffer) {
    SlotdbValue bank = slotdb_text(bench->name), key = slotdb_text("a:" HOLE_KEY);
    const char *const methods[WORK_COUNT] = {"get", "set", "send"};
    const SlotdbValue params[WORK_COUNT] = {
        SLOTDB_LIST(SLOTDB_LIST(bank, key), slotdb_text("balance")),
        SLOTDB_LIST(SLOTDB_LIST(bank, key), slotdb_text("visits"), binary_hole(HOLE_VALUE_BINARY)),
        SLOTDB_LIST(bank, slotdb_text("transfer"),
                    SLOTDB_LIST(key, slotdb_text("a:" HOLE_OTHER), slotdb_int(1))),
    };
    msgpack_packer packer = byte_buffer_packer(buffer);
    if (msgpack_pack_object(&packer, SLOTDB_LIST(slotdb_int(WIRE_REQUEST), binary_hole(HOLE_ID_BINARY),
                                                 slotdb_text(methods[work]), params[work])))
        allocated(NULL);
}

static bool measure(Bench *bench, Work work, ClientTransport *const *clients, LoadReport *report) {
    ByteBuffer request = {0};
    pack_template(bench, work, &request);
    bool succeeded = load_run(&(Load){.clients = clients,
                                      .client_count = (size_t)bench->clients,
                                      .depth = (size_t)bench->depth,
                                      .request = request.data,
                                      .request_size = request.size,
                                      .read_reply = load_read_slotdb,
                                      .key_count = (uint32_t)bench->accounts,
                                      .first_value = bench->requests,
                                      .seconds = (double)bench->milliseconds / 1000},
                              report);
    bench->requests += report->requests;
    byte_buffer_deinit(&request);
    return succeeded && (!cli_interrupted || cli_fail("interrupted"));
}

/* libslotdb connects and logs in. The load generator then uses the handles' transports directly. */
static bool measure_all(Bench *bench, const Work *works, size_t count, LoadReport *reports) {
    Slotdb **handles = allocated(calloc((size_t)bench->clients, sizeof *handles));
    ClientTransport **clients = allocated(calloc((size_t)bench->clients, sizeof *clients));
    int64_t opened = 0;
    for (; opened < bench->clients && (handles[opened] = cli_open_connection(bench->cli)); opened++)
        clients[opened] = &handles[opened]->channel.transport;
    bool succeeded = opened == bench->clients;
    for (size_t i = 0; succeeded && i < count; i++)
        succeeded = measure(bench, works[i], clients, &reports[i]);
    while (opened > 0) slotdb_free(handles[--opened]);
    free(clients);
    free(handles);
    return succeeded;
}

static bool money_is_conserved(Bench *bench) {
    int64_t money, expected = bench->accounts * OPENING_BALANCE;
    return eval_in_parts(bench, count_money, "checking", &money) &&
           (money == expected ||
            cli_fail("the accounts hold %" PRId64 " in place of %" PRId64, money, expected));
}

static SlotdbValue rounded(double milliseconds) {
    return slotdb_float(round(milliseconds * 1000) / 1000);
}

static void show(const Bench *bench, const Work *works, size_t count, const LoadReport *reports) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbValue rows[WORK_COUNT];
    for (size_t i = 0; i < count; i++) {
        const LoadReport *report = &reports[i];
        const SlotdbEntry row[] = {
            FIELD("work", slotdb_text(work_names[works[i]])),
            FIELD("clients", slotdb_int(bench->clients)),
            FIELD("depth", slotdb_int(bench->depth)),
            FIELD("requests", slotdb_int((int64_t)report->requests)),
            FIELD("per_second", slotdb_int(llround(report->per_second))),
            FIELD("p50_ms", rounded(report->p50_ms)),
            FIELD("p99_ms", rounded(report->p99_ms)),
            FIELD("p999_ms", rounded(report->p999_ms)),
            FIELD("worst_ms", rounded(report->worst_ms)),
        };
        rows[i] = slotdb_map(memcpy(zone_array(zone, 1, sizeof row), row, sizeof row), LENGTH_OF(row));
    }
    SlotdbValue list = slotdb_list(rows, (uint32_t)count);
    if (bench->cli->json)
        print_json(&list);
    else
        print_rows(&list, (const char *const[]){"work", "clients", "depth", "per_second", "p50_ms", "p99_ms",
                                                "p999_ms", "worst_ms", NULL});
}

static bool remove_bank(Bench *bench) {
    cli_interrupted = 0;
    return cli_call(bench->cli, "remove", SLOTDB_LIST(slotdb_nil(), slotdb_text(bench->name)), NULL) ||
           cli_fail("the benchmark's accounts may remain; remove the slot %s of Lobby", bench->name);
}

static bool run_bench(Cli *cli) {
    Bench bench = {.cli = cli, .accounts = 100000, .clients = 50, .depth = 1, .milliseconds = 2000};
    if (!cli_number_option(cli, "accounts", 2, LOAD_NUMBERS, &bench.accounts) ||
        !cli_number_option(cli, "clients", 1, 10000, &bench.clients) ||
        !cli_number_option(cli, "depth", 1, 1000, &bench.depth) ||
        !cli_number_option(cli, "duration-ms", 1, 86400000, &bench.milliseconds))
        return false;
    Work works[WORK_COUNT] = {WORK_READ, WORK_WRITE, WORK_TRANSFER};
    size_t count = cli->operand_count ? (size_t)cli->operand_count : WORK_COUNT;
    for (int i = 0; i < cli->operand_count; i++) {
        for (works[i] = 0; works[i] < WORK_COUNT && strcmp(cli->operands[i], work_names[works[i]]);)
            works[i]++;
        if (works[i] == WORK_COUNT)
            return cli_misuse(cli, "'%s' is not read, write or transfer", cli->operands[i]);
    }
    if (sodium_init() < 0) return cli_fail("there is no source of random numbers");
    snprintf(bench.name, sizeof bench.name, "bench_%08x%08x", randombytes_random(), randombytes_random());

    if (!cli_call(cli, "eval",
                  SLOTDB_LIST(slotdb_text(make_bank), SLOTDB_MAP(FIELD("name", slotdb_text(bench.name)))),
                  NULL))
        return false;
    int64_t nothing;
    LoadReport reports[WORK_COUNT];
    bool succeeded = eval_in_parts(&bench, add_accounts, "making", &nothing) &&
                     measure_all(&bench, works, count, reports) && money_is_conserved(&bench);
    if (succeeded) show(&bench, works, count, reports);
    return remove_bank(&bench) && succeeded;
}

const Command command_bench = {
    .name = "bench",
    .usage = "[read] [write] [transfer]",
    .summary = "Measure the rate and the latency of reads, durable writes and transfers",
    .description =
        "Makes accounts of five fields in a Map, and runs each kind of work on keys chosen uniformly. A read "
        "is "
        "a get, a write is a set, and a transfer is a stored method that checks one balance and updates two. "
        "It "
        "fails if any reply is an error or if money was made or lost.\n\n"
        "The accounts live in a new slot of Lobby with a random name, which is removed at the end. Nothing "
        "else "
        "is touched, but the load is real, and its commits show in the change feed. It needs the role admin.",
    .example = "slotdb bench\nslotdb --data /var/tmp/trial bench write transfer --depth 16",
    .options = (const CliOption[]){{"accounts", "N", "how many to make (default 100000)"},
                                   {"clients", "N", "connections (default 50)"},
                                   {"depth", "N", "requests that each keeps open (default 1)"},
                                   {"duration-ms", "N", "of each kind of work (default 2000)"},
                                   {0}},
    .max_operands = WORK_COUNT,
    .makes_database = true,
    .run = run_bench,
};
