/* Reads the files that libraft's older layer kept for a node of format 1, in DIR/cluster/raft. */
#ifndef SERVER_CLUSTER_NODE_FORMAT_1_LOG_H
#define SERVER_CLUSTER_NODE_FORMAT_1_LOG_H

#include "core/base/array.h"
#include "core/base/byte_buffer.h"
#include "store/node_file.h"

typedef struct {
    uint64_t term, vote;
    RoundPoint snapshot; /* zeros if there is none */
    uint64_t members_index;
    Bytes members;          /* as of the snapshot */
    ARRAY_OF(Round) rounds; /* those after the snapshot; their `point.commit` is 0 */
    DoubtLevel doubt;       /* whether they end at something other than the end */
    ARRAY_OF(ByteBuffer) files;
} OldLog;

/* `log` starts as zeros, and old_log_deinit follows in any case. Fails with ERR_STORAGE. */
MUST_USE Status old_log_read(const char *directory, OldLog *log, Error *error);
void old_log_deinit(OldLog *log);

#endif
