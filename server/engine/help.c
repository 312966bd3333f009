/* `help`, from the tables of requests and primitives. */
#include "server/engine/params.h"
#include "server/engine/service.h"

typedef struct {
    const char *owner; /* NULL for a request */
    const char *name, *params, *help, *example, *answer;
} HelpRow;

/* A row is asked for as "at", as "List.at" or "List at", or with all of its owner's as "List". */
static bool is_asked_for(const HelpRow *row, const char *full_name, const msgpack_object *wanted) {
    if (!wanted || wire_is_text(wanted, row->name) || wire_is_text(wanted, full_name)) return true;
    if (!row->owner) return false;
    char spaced[128];
    (void)snprintf(spaced, sizeof spaced, "%s %s", row->owner, row->name);
    return wire_is_text(wanted, row->owner) || wire_is_text(wanted, spaced);
}

static void add_help(Request *request, OpenContainer *rows, HelpRow row) {
    char name[128];
    (void)snprintf(name, sizeof name, "%s%s%s", row.owner ? row.owner : "", row.owner ? "." : "", row.name);
    if (!is_asked_for(&row, name, param_at(request->params, 0))) return;
    const char *fields[][2] = {{"name", name},
                               {"params", row.params},
                               {"help", row.help},
                               {"example", row.example},
                               {"answer", row.answer}};
    rows->count++;
    msgpack_pack_map(&request->packer, COUNT_OF(fields));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        wire_pack_text(&request->packer, fields[i][0]);
        wire_pack_text(&request->packer, fields[i][1] ? fields[i][1] : "");
    }
}

static Progress handle_help(Request *request) {
    OpenContainer rows = byte_buffer_open_array(&request->result);
    for (const RequestRow *row = request_rows; row < request_rows + REQUEST_COUNT; row++) {
        char params[64];
        request_signature(row, params, sizeof params);
        add_help(request, &rows, (HelpRow){NULL, row->name, params, row->help, row->example, NULL});
    }
    for (size_t i = 0; i < library_count(request->vm); i++) {
        LibraryEntry entry = library_at(request->vm, i);
        const Primitive *row = entry.row;
        add_help(request, &rows,
                 (HelpRow){builtin_name(entry.owner), row->name, row->params, row->help, row->example,
                           row->answer});
    }
    byte_buffer_close(&request->result, rows);
    request->run.shows_commit = 0;
    return PROGRESS_DONE;
}

const Service help_service = {.routes = ROUTES({.kind = REQUEST_HELP, .run = handle_help})};
