/* What import and export need to know of a class. */
#ifndef CLIENTS_CLI_CLASS_INFO_H
#define CLIENTS_CLI_CLASS_INFO_H

#include "clients/cli/cli.h"

typedef struct {
    SlotdbValue slots; /* a list of names */
    uint32_t caseless; /* a bit for each */
} UniqueIndex;

typedef struct {
    const char *name;
    bool exists;
    int64_t instance_count;
    const char *subclass; /* the name of a subclass that has instances, or NULL */
    uint32_t slot_count;
    SlotdbValue *names, *keywords; /* of the slots that each instance stores, as NUL-terminated texts */
    const char **types;            /* for each slot, the name of its `ofType`, or "" */
    bool *is_reference;            /* for each slot */
    SlotdbValue ancestors;         /* a list of names */
    UniqueIndex *unique_indexes;
    uint32_t unique_index_count;
} ClassInfo;

/* The arrays are allocated in `zone`. If the class does not exist, this succeeds and `exists` is false. */
bool class_info_read(Cli *cli, const char *name, msgpack_zone *zone, ClassInfo *info);

bool class_info_inherits(const ClassInfo *info, const char *ancestor);

/* Whether a unique index is on just these slots, in any order. Sets a bit of `*caseless` for each of `slots`
 * whose case such an index ignores. */
bool class_info_is_unique(const ClassInfo *info, const SlotdbValue *slots, uint32_t count,
                          uint32_t *caseless);

#endif
