#include "store/log/round_record.h"

#include <stdlib.h>

enum { NUMBER_AT = 4, AGREED_AT = 12, INDEX_AT = 20, PAYLOAD_SIZE_AT = 28, TERM_AT = 32, COMMIT_AT = 40 };

void round_encode_header(char header[ROUND_HEADER_SIZE], const Round *round, uint64_t agreed_index) {
    size_t size = ROUND_HEADER_SIZE + round->body.size;
    save_le32(header, (uint32_t)size);
    save_le64(header + NUMBER_AT, 0);
    save_le64(header + AGREED_AT, agreed_index);
    save_le64(header + INDEX_AT, (uint64_t)round->kind << ENTRY_KIND_SHIFT | round->point.index);
    save_le32(header + PAYLOAD_SIZE_AT, (uint32_t)(size - TERM_AT));
    save_le64(header + TERM_AT, round_tagged_term(round->point));
    save_le64(header + COMMIT_AT, round->point.commit);
}

bool records_start_with_round(Bytes records) {
    return records.size >= ROUND_HEADER_SIZE && load_le64(records.data + NUMBER_AT) == 0;
}

Status round_parse(Bytes *records, Round *out, uint64_t *agreed_index, Error *error) {
    const char *header = records->data;
    size_t size = load_le32(header);
    uint64_t head = load_le64(header + INDEX_AT), kind = head >> ENTRY_KIND_SHIFT;
    if (size < ROUND_HEADER_SIZE || size > records->size || kind < ROUND_COMMITS || kind > ROUND_NOTE)
        return error_set(error, ERR_STORAGE, "the log has a malformed round");
    *out = (Round){.kind = (RoundKind)kind,
                   .point = round_point_of(head ^ kind << ENTRY_KIND_SHIFT, load_le64(header + TERM_AT),
                                           load_le64(header + COMMIT_AT)),
                   .body = {header + ROUND_HEADER_SIZE, size - ROUND_HEADER_SIZE}};
    *agreed_index = load_le64(header + AGREED_AT);
    *records = bytes_after(*records, size);
    return STATUS_OK;
}

const LogCut *log_cuts_make(LogCuts *cuts, const LogCut *older, LogPosition position, uint64_t index) {
    LogCut *cut = malloc(sizeof *cut);
    if (!cut) return NULL;
    *cut = (LogCut){older, cuts->last_made, position, index};
    return cuts->last_made = cut;
}

void log_cuts_deinit(LogCuts *cuts) {
    cuts->newest = NULL;
    while (cuts->last_made) {
        LogCut *cut = cuts->last_made;
        cuts->last_made = cut->made_before;
        free(cut);
    }
}

bool log_cuts_void(const LogCuts *cuts, LogPosition frame, uint64_t index) {
    for (const LogCut *cut = cuts ? cuts->newest : NULL; cut && log_is_before(frame, cut->position);
         cut = cut->older)
        if (index >= cut->index) return true;
    return false;
}
