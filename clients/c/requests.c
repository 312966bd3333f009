/* A function for each request. */
#include "clients/c/handle.h"
#include "protocol/wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

SlotdbStatus slotdb_call(Slotdb *db, const char *method, SlotdbValue params, SlotdbValue **result) {
    if (result) *result = NULL;
    uint32_t id;
    SlotdbStatus status = slotdb_start(db, method, params, &id);
    if (status) return status;
    status = slotdb_finish(db, id, result);
    slotdb_abandon(db, id);
    return status;
}

SlotdbStatus slotdb_ping(Slotdb *db) {
    return slotdb_call(db, "ping", slotdb_nil(), NULL);
}

SlotdbStatus slotdb_exec(Slotdb *db, const char *source, const char *label, SlotdbValue options,
                         SlotdbValue **result) {
    return slotdb_call(db, "exec", SLOTDB_LIST(slotdb_text(source), slotdb_text(label), options), result);
}

SlotdbStatus slotdb_deploy(Slotdb *db, const char *path, bool force, SlotdbValue **result) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (result) *result = NULL;
    FILE *file = fopen(path, "rbe");
    /* Pages that a short file does not touch take no memory. A longer one than this is refused as a request.
     */
    char *text = file ? malloc(WIRE_MAX_MESSAGE_BYTES + 1) : NULL;
    size_t size = text ? fread(text, 1, WIRE_MAX_MESSAGE_BYTES + 1, file) : 0, mark = strlen(byte_order_mark);
    SlotdbStatus status;
    if (!text || ferror(file)) {
        status = handle_fail(db, SLOTDB_BAD_REQUEST, "cannot read %s: %s", path, strerror(errno));
    } else {
        if (size < mark || memcmp(text, byte_order_mark, mark) != 0) mark = 0;
        SlotdbValue options = SLOTDB_MAP({slotdb_text("deploy"), slotdb_bool(true)},
                                         {slotdb_text("force"), slotdb_bool(force)});
        status = slotdb_call(
            db, "exec",
            SLOTDB_LIST(slotdb_text_sized(text + mark, (uint32_t)(size - mark)), slotdb_text(path), options),
            result);
    }
    free(text);
    if (file) (void)fclose(file);
    return status;
}

SlotdbStatus slotdb_eval(Slotdb *db, const char *source, SlotdbValue vars, SlotdbValue **result) {
    return slotdb_call(db, "eval", SLOTDB_LIST(slotdb_text(source), vars), result);
}

static SlotdbStatus call_for_id(Slotdb *db, const char *method, SlotdbValue params, uint64_t *id) {
    SlotdbValue *made;
    SlotdbStatus status = slotdb_call(db, method, params, &made);
    if (id) *id = 0;
    if (id && !status && !slotdb_read_ref(made, id))
        status = handle_fail(db, SLOTDB_BAD_REQUEST, "`%s` gave a value that has no id", method);
    slotdb_value_free(made);
    return status;
}

SlotdbStatus slotdb_make(Slotdb *db, SlotdbValue proto, SlotdbValue slots, uint64_t *id) {
    return call_for_id(db, "new", SLOTDB_LIST(proto, slots), id);
}

SlotdbStatus slotdb_upsert(Slotdb *db, SlotdbValue target, SlotdbValue slots, uint64_t *id) {
    return call_for_id(db, "upsert", SLOTDB_LIST(target, slots), id);
}

SlotdbStatus slotdb_get(Slotdb *db, SlotdbValue target, SlotdbValue step, SlotdbValue **result) {
    return slotdb_call(db, "get", SLOTDB_LIST(target, step), result);
}

SlotdbStatus slotdb_set(Slotdb *db, SlotdbValue target, SlotdbValue step, SlotdbValue value) {
    return slotdb_call(db, "set", SLOTDB_LIST(target, step, value), NULL);
}

SlotdbStatus slotdb_remove(Slotdb *db, SlotdbValue target, SlotdbValue step) {
    return slotdb_call(db, "remove", SLOTDB_LIST(target, step), NULL);
}

SlotdbStatus slotdb_send(Slotdb *db, SlotdbValue target, const char *name, SlotdbValue args,
                         SlotdbValue **result) {
    return slotdb_call(db, "send", SLOTDB_LIST(target, slotdb_text(name), args), result);
}

SlotdbStatus slotdb_inspect(Slotdb *db, SlotdbValue target, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "inspect", SLOTDB_LIST(target, options), result);
}

SlotdbStatus slotdb_complete(Slotdb *db, SlotdbValue target, const char *prefix, SlotdbValue **result) {
    return slotdb_call(db, "complete", SLOTDB_LIST(target, slotdb_text(prefix)), result);
}

SlotdbStatus slotdb_query(Slotdb *db, SlotdbValue target, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "query", SLOTDB_LIST(target, options), result);
}

SlotdbStatus slotdb_txn(Slotdb *db, SlotdbValue ops, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "txn", SLOTDB_LIST(ops, options), result);
}

SlotdbStatus slotdb_snapshot(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "snapshot", slotdb_nil(), result);
}

SlotdbStatus slotdb_release(Slotdb *db, int64_t commit) {
    return slotdb_call(db, "release", SLOTDB_LIST(slotdb_int(commit)), NULL);
}

SlotdbStatus slotdb_watch(Slotdb *db, SlotdbValue op, SlotdbValue **result) {
    return slotdb_call(db, "watch", SLOTDB_LIST(op), result);
}

SlotdbStatus slotdb_unwatch(Slotdb *db, int64_t watch_id) {
    return slotdb_call(db, "unwatch", SLOTDB_LIST(slotdb_int(watch_id)), NULL);
}

SlotdbStatus slotdb_changes(Slotdb *db, int64_t after_commit, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "changes", SLOTDB_LIST(slotdb_int(after_commit), options), result);
}

SlotdbStatus slotdb_history(Slotdb *db, SlotdbValue target, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "history", SLOTDB_LIST(target, options), result);
}

SlotdbStatus slotdb_log(Slotdb *db, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "log", SLOTDB_LIST(options), result);
}

SlotdbStatus slotdb_revert(Slotdb *db, int64_t commit, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "revert", SLOTDB_LIST(slotdb_int(commit), options), result);
}

SlotdbStatus slotdb_follow(Slotdb *db, int64_t after_commit, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "follow", SLOTDB_LIST(slotdb_int(after_commit), options), result);
}

SlotdbStatus slotdb_help(Slotdb *db, const char *name, SlotdbValue **result) {
    return slotdb_call(db, "help", SLOTDB_LIST(slotdb_text(name)), result);
}

SlotdbStatus slotdb_stats(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "stats", slotdb_nil(), result);
}

SlotdbStatus slotdb_slowlog(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "slowlog", slotdb_nil(), result);
}

SlotdbStatus slotdb_sweep(Slotdb *db) {
    return slotdb_call(db, "sweep", slotdb_nil(), NULL);
}

SlotdbStatus slotdb_advance(Slotdb *db, SlotdbValue amount, SlotdbValue **result) {
    return slotdb_call(db, "advance", SLOTDB_LIST(amount), result);
}

SlotdbStatus slotdb_gc(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "gc", slotdb_nil(), result);
}

SlotdbStatus slotdb_forget(Slotdb *db, SlotdbValue before, SlotdbValue **result) {
    return slotdb_call(db, "forget", SLOTDB_LIST(before), result);
}

SlotdbStatus slotdb_census(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "census", slotdb_nil(), result);
}

SlotdbStatus slotdb_lint(Slotdb *db, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "lint", SLOTDB_LIST(options), result);
}

SlotdbStatus slotdb_backup(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "backup", slotdb_nil(), result);
}

SlotdbStatus slotdb_verify(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "verify", slotdb_nil(), result);
}

SlotdbStatus slotdb_dump(Slotdb *db, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "dump", SLOTDB_LIST(options), result);
}

SlotdbStatus slotdb_chunk(Slotdb *db, int64_t stream, SlotdbValue **result) {
    return slotdb_call(db, "chunk", SLOTDB_LIST(slotdb_int(stream)), result);
}

SlotdbStatus slotdb_cluster(Slotdb *db, const char *action, SlotdbValue node, SlotdbValue address,
                            SlotdbValue **result) {
    return slotdb_call(db, "cluster", SLOTDB_LIST(slotdb_text(action), node, address), result);
}

SlotdbStatus slotdb_why(Slotdb *db, SlotdbValue target, SlotdbValue **result) {
    return slotdb_call(db, "why", SLOTDB_LIST(target), result);
}

SlotdbStatus slotdb_classes(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "classes", slotdb_nil(), result);
}

SlotdbStatus slotdb_queues(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "queues", slotdb_nil(), result);
}

SlotdbStatus slotdb_whoami(Slotdb *db, SlotdbValue **result) {
    return slotdb_call(db, "whoami", slotdb_nil(), result);
}

SlotdbStatus slotdb_schedules(Slotdb *db, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "schedules", SLOTDB_LIST(options), result);
}

SlotdbStatus slotdb_tasks(Slotdb *db, SlotdbValue options, SlotdbValue **result) {
    return slotdb_call(db, "tasks", SLOTDB_LIST(options), result);
}

SlotdbStatus slotdb_task(Slotdb *db, SlotdbValue task, const char *action, SlotdbValue **result) {
    return slotdb_call(db, "task", SLOTDB_LIST(task, slotdb_text(action)), result);
}

SlotdbStatus slotdb_user(Slotdb *db, const char *action, const char *name, SlotdbValue options,
                         SlotdbValue **result) {
    return slotdb_call(db, "user", SLOTDB_LIST(slotdb_text(action), slotdb_text(name), options), result);
}

/* A login that could not be kept for later connections has failed. */
static SlotdbStatus drop_role_on_failure(SlotdbStatus status, SlotdbValue **role) {
    if (status && role) {
        slotdb_value_free(*role);
        *role = NULL;
    }
    return status;
}

SlotdbStatus slotdb_auth(Slotdb *db, const char *user, const char *password, SlotdbValue **role) {
    SlotdbStatus status =
        slotdb_call(db, "auth", SLOTDB_LIST(slotdb_text(user), slotdb_text(password)), role);
    return status ? status : drop_role_on_failure(slotdb_set_login(db, user, password), role);
}

SlotdbStatus slotdb_login(Slotdb *db, const char *token, SlotdbValue **role) {
    SlotdbStatus status = slotdb_call(db, "login", SLOTDB_LIST(slotdb_text(token)), role);
    return status ? status : drop_role_on_failure(slotdb_set_token(db, token), role);
}

SlotdbStatus slotdb_stale(Slotdb *db, bool accept) {
    SlotdbStatus status = slotdb_call(db, "stale", SLOTDB_LIST(slotdb_bool(accept)), NULL);
    if (!status) db->stale = accept;
    return status;
}
