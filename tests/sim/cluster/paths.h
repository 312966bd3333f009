/* The faults and the paths of the code that the seeds are meant to reach. A run prints how many seeds reached
 * each, and test_cluster_simulation.py fails if one is never reached. */
#ifndef TESTS_SIM_CLUSTER_PATHS_H
#define TESTS_SIM_CLUSTER_PATHS_H

#include "tests/sim/world.h"

#define PATHS(X)                                                                                             \
    X(FIVE_NODES, "five nodes")                                                                              \
    X(FRAME_LOST, "a frame is lost")                                                                         \
    X(FRAME_LATE, "a frame comes after an election timeout")                                                 \
    X(FRAME_REPEATED, "a frame is repeated")                                                                 \
    X(FRAME_REORDERED, "a frame overtakes another")                                                          \
    X(ONE_WAY_PARTITION, "a partition lets frames pass one way")                                             \
    X(PAUSE, "a node is paused")                                                                             \
    X(STALL, "a loop stalls, and its pulses go on")                                                          \
    X(SLOW_DISK, "a disk is slow")                                                                           \
    X(CLOCK_SKEW, "a clock is skewed")                                                                       \
    X(CLEAN_STOP, "a node stops cleanly")                                                                    \
    X(CRASH_IN_CALL, "a node dies in the middle of a turn")                                                  \
    X(POWER_CUT_OF_ALL, "all nodes lose their power")                                                        \
    X(CALL_FAILS, "a call of the disk fails")                                                                \
    X(FULL_DISK, "a node says that its log has no room")                                                     \
    X(LOG_DAMAGE, "a bit flips in a log")                                                                    \
    X(LAST_FRAME_DAMAGE, "a bit flips in a log's last frame")                                                \
    X(TABLE_DAMAGE, "a bit flips in LMDB")                                                                   \
    X(HISTORY_DAMAGE, "a bit flips in history")                                                              \
    X(NODE_FILE_DAMAGE, "a bit flips in a node's file")                                                      \
    X(EVERY_TABLE_DAMAGE, "each node has a damaged record")                                                  \
    X(NODE_FILE_DELETED, "a node's file is deleted")                                                         \
    X(END_ZEROED, "a log's end is zeroed")                                                                   \
    X(END_ZEROED_IN_POWER_CUT, "a log's end is zeroed in a power cut")                                       \
    X(PUT_BACK, "a directory is put back from an earlier copy")                                              \
    X(ORIGINAL, "a node goes back to the original of a move")                                                \
    X(MOVED, "all directories are moved")                                                                    \
    X(DAMAGED_LEADER, "a leader's task meets damage")                                                        \
    X(WIPE, "a disk is wiped")                                                                               \
    X(DOUBT, "a node is in doubt")                                                                           \
    X(MENDED, "a wiped or damaged node is mended")                                                           \
    X(HISTORY_MENDED, "damaged history is mended")                                                           \
    X(FAILOVER, "another node leads")                                                                        \
    X(TWO_LEADERS, "a deposed leader runs, and believes that it leads")                                      \
    X(SUFFIX_CUT, "a log's end is replaced")                                                                 \
    X(CUT_LOST, "a fault strikes the write that replaces a log's end")                                       \
    X(COPY, "a member takes a copy")                                                                         \
    X(COPY_BROKEN, "a copy breaks off")                                                                      \
    X(COPY_OUTDATED, "a whole copy is out of date before it is finished")                                    \
    X(NODE_ADDED, "a node is added")                                                                         \
    X(NODE_REMOVED, "a node is removed")                                                                     \
    X(HANDOVER, "the leader hands over")                                                                     \
    X(MINORITY_LOST, "a minority is lost, and the cluster goes on")                                          \
    X(MAJORITY_LOST, "a majority is lost, and the cluster refuses to go on")                                 \
    X(OLD_LEADER_LEFT, "a majority is harmed, and a paused leader is left")                                  \
    X(FOUNDING_BREAKS_OFF, "a founding breaks off, and needs a recovery")                                    \
    X(RECOVERY, "a survivor is recovered")                                                                   \
    X(RECOVERY_LOSES, "a recovery lacks entries")                                                            \
    X(UNKNOWN_OUTCOME, "a client gets unknown_outcome")                                                      \
    X(RESENT_AND_FOUND, "a request is sent again after it took effect")                                      \
    X(LARGE_WRITE, "a write that is larger than a frame is answered")                                        \
    X(STALE_READ, "a follower answers a read")                                                               \
    X(READ_OF_PAST, "a read of the past is answered")                                                        \
    X(WATCH_UPDATE, "a watch sends an update")                                                               \
    X(COLLECTION, "a collection frees objects")                                                              \
    X(FORGETTING, "history is forgotten")                                                                    \
    X(TASK_STEP, "a task takes a step")                                                                      \
    X(SCHEDULE_RUN, "the schedule has a run")

#define PATH_ENUMERATOR(name, text) PATH_##name,
typedef enum { PATHS(PATH_ENUMERATOR) PATH_COUNT } Path;

_Static_assert((int)PATH_COUNT <= (int)PATHS_MAX, "raise PATHS_MAX");

static inline void reach(Path path) {
    world.totals.reached[path]++;
}

#endif
