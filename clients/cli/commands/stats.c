/* `slotdb stats`: prints the server's counters and its slow requests. */
#include "clients/cli/print/print.h"

#include <string.h>

enum { SHOWN_SLOW_REQUESTS = 10 };

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void print_counters(const SlotdbValue *stats) {
    int width = 0;
    for (uint32_t i = 0; i < slotdb_count(stats); i++)
        if ((int)stats->via.map.ptr[i].key.via.str.size > width)
            width = (int)stats->via.map.ptr[i].key.via.str.size;
    for (uint32_t i = 0; i < slotdb_count(stats); i++) {
        AUTO_TEXT char *name = cell_new(&stats->via.map.ptr[i].key, NULL);
        if (strcmp(name, "queues") == 0) continue;
        AUTO_TEXT char *value = cell_new(&stats->via.map.ptr[i].val, NULL);
        double number;
        bool is_number = slotdb_read_number(&stats->via.map.ptr[i].val, &number);
        if (is_number && ends_with(name, "_seconds"))
            printf("%-*s  %s\n", width, name, format_seconds(number).text);
        else if (is_number && ends_with(name, "_bytes"))
            printf("%-*s  %s\n", width, name, format_bytes(number).text);
        else
            printf("%-*s  %s\n", width, name, value);
    }
    const SlotdbValue *queues = slotdb_field(stats, "queues");
    if (!queues) return;
    printf("\nQueues:\n");
    print_rows(queues, (const char *const[]){"name", "id", "depth", "age_seconds", NULL});
}

static void print_slow_requests(const SlotdbValue *slow, uint32_t limit) {
    SlotdbValue first =
        slotdb_list(slow->via.array.ptr, slotdb_count(slow) < limit ? slotdb_count(slow) : limit);
    print_rows(&first, (const char *const[]){"ms", "at", "method", "examined", "scanned", "summary", NULL});
}

static bool run_stats(Cli *cli) {
    bool only_slow = cli_option(cli, "slow");
    AUTO_RESULT SlotdbValue *answer = NULL;
    if (!cli_call(cli, only_slow ? "slowlog" : "stats", slotdb_nil(), &answer)) return false;
    if (cli->json) {
        print_json(answer);
    } else if (only_slow) {
        print_slow_requests(answer, UINT32_MAX);
    } else {
        print_counters(answer);
        fflush(stdout);
        /* Only admins may see the slow requests. Unlike the counters, they are not answered while a script
         * runs. */
        AUTO_RESULT SlotdbValue *slow = NULL;
        slotdb_set_timeout(cli->db, 500);
        if (slotdb_slowlog(cli->db, &slow) || !slotdb_count(slow)) return true;
        puts("\nThe slowest recent requests:");
        print_slow_requests(slow, SHOWN_SLOW_REQUESTS);
        if (slotdb_count(slow) > SHOWN_SLOW_REQUESTS)
            printf("… and %u more: add --slow\n", slotdb_count(slow) - SHOWN_SLOW_REQUESTS);
    }
    return true;
}

const Command command_stats = {
    .name = "stats",
    .summary = "Show the server's counters and its slowest recent requests",
    .example = "slotdb stats\nslotdb stats --slow --json",
    .options = (const CliOption[]){{"slow", NULL, "only the slow requests, and all of them"}, {0}},
    .run = run_stats,
};
