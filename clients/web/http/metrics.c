/* Writes the server's counters as Prometheus metrics. */
#include "clients/web/http/metrics.h"

#include "clients/cli/print/print.h"

#include <string.h>

typedef struct {
    const char *name;
    bool is_counter;
    const char *help;
} Metric;

static const Metric known_metrics[] = {
    {"commit", false, "The number of the last commit."},
    {"objects", false, "Stored objects."},
    {"resident", false, "Stored objects that are in memory."},
    {"dirty", false, "Objects written since their last sweep."},
    {"heap_bytes", false, "Memory that the heap uses."},
    {"cache_bytes", false, "The size of the cache."},
    {"connections", false, "Open connections."},
    {"watches", false, "Open watches."},
    {"distinct_watches", false, "Open watches, counting equal ones once."},
    {"pending_watches", false, "Distinct watches that have a run or an update still to come."},
    {"tasks_unfinished", false, "Tasks that are ready, waiting or failed."},
    {"tasks_failed", false, "Tasks that have failed, and wait to be retried, restarted or cancelled."},
    {"timer_overdue_seconds", false, "How long the oldest timer or ready task has been due."},
    {"readers", false, "Long reads that can run at once."},
    {"reads_running", false, "Reads that are running on readers."},
    {"reads_queued", false, "Reads that wait for a reader."},
    {"snapshots", false, "Snapshots that connections hold."},
    {"snapshot_bytes", false, "Room in the files that the oldest held snapshot keeps from being used again."},
    {"history_oldest_commit", false, "The oldest commit that can be read."},
    {"history_seconds", false, "How long ago that commit was made."},
    {"history_bytes", false, "Disk that history's files take."},
    {"history_limit_bytes", false, "The most that they may take; 0 if history is off."},
    {"history_files", false, "History's files."},
    {"history_damaged", false,
     "1 if a history file is damaged, so that none is deleted for its age or size."},
    {"uptime_seconds", false, "Time since the server started."},
    {"requests", true, "Requests answered."},
    {"request_seconds", true, "Time spent on requests."},
    {"commits", true, "Transactions that changed something."},
    {"log_bytes", true, "Commit records written."},
    {"sweeps", true, "Sweeps of dirty objects into LMDB."},
    {"syncs", true, "Syncs of the log."},
    {"collections", true, "Garbage collections of the heap."},
    {"watch_runs", true, "Times that a watch was run."},
    {"watch_runs_shared", true, "Runs that were saved because an equal watch had the result."},
    {"watch_runs_on_readers", true, "Runs of watches that were too long for the loop."},
    {"reader_runs", true, "Reads that were given to readers."},
    {"reads_outgrown", true, "Reads that were stopped because the files grew too far for them."},
    {"disk_waits", true, "Times that a request waited for a read from the disk."},
    {"snapshots_lost", true, "Held snapshots that the server gave up."},
    {"failed_logins", true, "Logins that were refused."},
    {"loads", true, "Objects loaded from disk."},
    {"evictions", true, "Objects dropped from the cache."},
};

static void write_metric(FILE *out, const char *name, double number) {
    const Metric *known = NULL;
    for (size_t i = 0; i < LENGTH_OF(known_metrics); i++)
        if (strcmp(name, known_metrics[i].name) == 0) known = &known_metrics[i];
    bool is_counter = known && known->is_counter;
    AUTO_TEXT char *full = format_new("slotdb_%s%s", name, is_counter ? "_total" : "");
    if (known)
        fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", full, known->help, full,
                is_counter ? "counter" : "gauge");
    fprintf(out, "%s %s\n", full, format_float(number).text);
}

/* A queue's name is a user's text, so it is escaped as the format asks. */
static void write_label(FILE *out, const SlotdbValue *text) {
    for (uint32_t i = 0; text && text->type == MSGPACK_OBJECT_STR && i < text->via.str.size; i++) {
        char c = text->via.str.ptr[i];
        if (c == '\\' || c == '"' || c == '\n') fputc('\\', out);
        fputc(c == '\n' ? 'n' : c, out);
    }
}

static void write_queues(FILE *out, const SlotdbValue *queues, const char *field, const char *help) {
    fprintf(out, "# HELP slotdb_queue_%s %s\n# TYPE slotdb_queue_%s gauge\n", field, help, field);
    for (uint32_t i = 0; i < slotdb_count(queues); i++) {
        const SlotdbValue *queue = &queues->via.array.ptr[i];
        int64_t id;
        double number;
        if (!slotdb_read_int(slotdb_field(queue, "id"), &id) ||
            !slotdb_read_number(slotdb_field(queue, field), &number))
            continue;
        fprintf(out, "slotdb_queue_%s{queue=\"", field);
        write_label(out, slotdb_field(queue, "name"));
        fprintf(out, "\",id=\"%lld\"} %s\n", (long long)id, format_float(number).text);
    }
}

void metrics_write(FILE *out, const SlotdbValue *stats) {
    for (uint32_t i = 0; i < slotdb_count(stats); i++) {
        AUTO_TEXT char *name = cell_new(&stats->via.map.ptr[i].key, NULL);
        double number;
        if (slotdb_read_number(&stats->via.map.ptr[i].val, &number)) write_metric(out, name, number);
    }
    const SlotdbValue *queues = slotdb_field(stats, "queues");
    if (!queues) return;
    write_queues(out, queues, "depth", "Items that have not been acknowledged.");
    write_queues(out, queues, "age_seconds",
                 "How long the first item that can be taken has waited for that.");
}
