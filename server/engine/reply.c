#include "server/engine/reply.h"

#include "core/eval/block_source.h"
#include "core/heap/bulk.h"
#include "protocol/codes.h"
#include "server/engine/engine.h"
#include "server/engine/ops/access.h"
#include "server/engine/ops/references.h"

#include <utf8proc.h>

_Static_assert((int)CODE_UNKNOWN_OUTCOME == (int)ERR_UNKNOWN_OUTCOME, "a Status is its wire code");

msgpack_packer *result_field(Request *request, OpenContainer *map, const char *name) {
    map->count++;
    wire_pack_text(&request->packer, name);
    return &request->packer;
}

void pack_mended_text(msgpack_packer *packer, Bytes text) {
    msgpack_pack_str(packer, text.size);
    size_t packed = 0;
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t width = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                                  (utf8proc_ssize_t)(text.size - at), &code);
        if (width > 0) {
            at += (size_t)width;
            continue;
        }
        msgpack_pack_str_body(packer, text.data + packed, at - packed);
        msgpack_pack_str_body(packer, "?", 1);
        packed = ++at;
    }
    if (packed < text.size) msgpack_pack_str_body(packer, text.data + packed, text.size - packed);
}

static void pack_text(msgpack_packer *packer, Bytes text, bool is_utf8) {
    if (is_utf8)
        msgpack_pack_str_with_body(packer, text.data, text.size);
    else
        pack_mended_text(packer, text);
}

static void pack_error_fields(msgpack_packer *packer, const Engine *engine, Status status, Bytes message,
                              bool is_utf8, size_t more_fields) {
    const char *leader = status == ERR_NOT_LEADER ? engine->replica.leader : NULL;
    msgpack_pack_map(packer, 2 + (leader != NULL) + more_fields);
    wire_pack_text(packer, "code");
    wire_pack_text(packer, error_code_name((ErrorCode)status));
    wire_pack_text(packer, "message");
    pack_text(packer, message, is_utf8);
    if (!leader) return;
    wire_pack_text(packer, "leader");
    pack_mended_text(packer, bytes_of(leader));
}

void pack_error(msgpack_packer *packer, const Engine *engine, Status status, Bytes message,
                size_t more_fields) {
    pack_error_fields(packer, engine, status, message, false, more_fields);
}

static void pack_stack(msgpack_packer *packer, const Failure *failure) {
    wire_pack_text(packer, "stack");
    msgpack_pack_array(packer, failure->depth);
    for (size_t i = 0; i < failure->depth; i++) {
        const StackEntry *entry = &failure->stack[i];
        msgpack_pack_map(packer, entry->source.size ? 5 : 4);
        wire_pack_text(packer, "label");
        pack_mended_text(packer, entry->label);
        wire_pack_text(packer, "line");
        msgpack_pack_int64(packer, entry->line);
        wire_pack_text(packer, "column");
        msgpack_pack_int64(packer, entry->column);
        wire_pack_text(packer, "method");
        pack_mended_text(packer, entry->method);
        if (!entry->source.size) continue;
        wire_pack_text(packer, "source");
        pack_mended_text(packer, entry->source);
    }
}

void reply_pack_failure(Request *request, const Failure *failure, Oid task) {
    /* An error is never refused for its size. */
    size_t limit = request->result.limit;
    request->result.limit = 0;
    byte_buffer_clear(&request->result);
    msgpack_packer *packer = &request->packer;
    Bytes message = {failure->message.data,
                     failure->message.size < limit / 2 ? failure->message.size : limit / 2};
    bool names_op = request->txn.stage == TXN_BETWEEN_OPS || request->txn.stage == TXN_IN_OP;
    bool has_stack = failure->depth > 0 && request->login.role != ROLE_CALL;
    bool has_committed = task || request->run.has_lost_result;
    bool names_task = task && reference_can_be_packed(request);
    /* A script's message can be long, and this check lets the driver poll. */
    bool is_utf8 = bulk_is_utf8(request->engine->vm, message);
    pack_error_fields(packer, request->engine, failure->status, message, is_utf8,
                      (size_t)(failure->type.size > 0) + has_stack + names_op + has_committed + names_task +
                          (request->run.error_field != NULL));
    if (request->run.error_field) {
        wire_pack_text(packer, request->run.error_field);
        byte_buffer_append(&request->result, request->run.error_value.data, request->run.error_value.size);
    }
    if (failure->type.size > 0) {
        wire_pack_text(packer, "type");
        pack_mended_text(packer, failure->type);
    }
    if (has_stack) pack_stack(packer, failure);
    if (names_op) {
        wire_pack_text(packer, "op");
        msgpack_pack_uint32(packer, request->txn.op_index);
    }
    if (has_committed) {
        wire_pack_text(packer, "committed");
        msgpack_pack_true(packer);
    }
    if (names_task) {
        wire_pack_text(packer, "task");
        reference_pack(request, WIRE_EXT_REFERENCE, task);
    }
    request->result.limit = limit;
    /* Memory ran out, and a part of a message would garble all that follow it. */
    if (request->result.failed && request->session) request->session->transport->cut_off(request->session);
}

bool reply_hides_failure(const Request *request) {
    if (request->login.role != ROLE_CALL || request->op.stage != OP_FINDING_TARGET || request->error.status)
        return false;
    /* It was handed the reference, and a row that has gone is no secret to it. */
    if (request->op.kind != REQUEST_SEND && request->op.target == VALUE_ABSENT) return false;
    /* Whether a step is well formed depends on what it is a step into. */
    return !vm_faulted(request->vm) ||
           (request->vm->fault.status == ERR_BAD_REQUEST && request->op.steps_taken > 0);
}

Status reply_pack_own_failure(Request *request) {
    Failure failure = {.status = request->error.status};
    if (failure.status)
        failure.message = bytes_of(request->error.message);
    else
        vm_failure(request->vm, &failure);
    if (request->login.role != ROLE_CALL) failure_find_sources(request->vm, &failure);
    if (reply_hides_failure(request))
        failure = (Failure){.status = ERR_DENIED, .message = bytes_of(access_refusal(request))};
    reply_pack_failure(request, &failure, 0);
    return failure.status;
}

static void send_output(Request *request, Bytes text, bool is_utf8) {
    msgpack_packer *packer = &request->session->outbox.packer;
    wire_pack_notification(packer, "output", 2);
    msgpack_pack_uint32(packer, request->id);
    pack_text(packer, text, is_utf8);
    session_post(request->session, store_run_commit(request->engine->store));
}

void reply_send_output(Request *request, Bytes text) {
    send_output(request, text, false);
}

static bool is_before(TextPosition left, TextPosition right) {
    return left.line != right.line ? left.line < right.line : left.column < right.column;
}

/* Leaves out what an earlier run has sent. That goes by lines and characters, so that a line which now has
 * another length, such as one with a time, shifts nothing after it. */
static Bytes take_unsent(Request *request, Bytes text) {
    TextPosition *at = &request->run.printed_to;
    size_t skipped = 0, i = 0;
    for (; i < text.size && (skipped == i || is_before(*at, request->sent_to)); i++) {
        bool is_line_end = text.data[i] == '\n';
        if (((unsigned char)text.data[i] & 0xc0) == 0x80) {
            skipped += i > 0 && skipped == i;
            continue;
        }
        skipped += is_line_end ? at->line < request->sent_to.line : is_before(*at, request->sent_to);
        *at = is_line_end ? (TextPosition){at->line + 1, 0} : (TextPosition){at->line, at->column + 1};
    }
    Bytes line = bytes_after(text, i);
    for (const char *end; line.size > 0 && (end = memchr(line.data, '\n', line.size)) != NULL;) {
        *at = (TextPosition){at->line + 1, 0};
        line = bytes_after(line, (size_t)(end + 1 - line.data));
    }
    at->column += utf8_length(line);
    if (is_before(request->sent_to, *at)) request->sent_to = *at;
    return bytes_after(text, skipped);
}

void reply_send_printed(Request *request) {
    /* Output must leave room for the note that the rest is dropped, and for a short reply. An outbox that
     * cannot take those closes the connection. */
    enum { SPARE_BYTES = 16 << 10 };
    ByteBuffer *printed = &request->memory.printed;
    bool drops = false;
    if (request->session && !request->has_dropped_output) {
        Outbox *outbox = &request->session->outbox;
        Bytes text = take_unsent(request, byte_buffer_bytes(printed));
        uint64_t most_unread = request->engine->options.max_unread_bytes + printed->limit;
        drops = printed->failed || outbox_unread_bytes(outbox) > most_unread ||
                !outbox_make_room(outbox, text.size + SPARE_BYTES);
        if (!drops && text.size > 0)
            send_output(request, text, request->memory.printed_utf8_bytes == printed->size);
    }
    byte_buffer_deinit(printed);
    if (!drops) return;
    request->has_dropped_output = true;
    send_output(request, bytes_of("\n[too much output; the rest is dropped]\n"), true);
}
