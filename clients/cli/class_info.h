/* What import and export need to know of a class. */
#ifndef CLIENTS_CLI_CLASS_INFO_H
#define CLIENTS_CLI_CLASS_INFO_H

#include "clients/cli/cli.h"

typedef struct {
    bool exists;
    int64_t instance_count;
    const char *subclass; /* the name of a subclass that has instances, or NULL */
    uint32_t slot_count;
    SlotdbValue *names, *keywords; /* of the slots that each instance stores, as NUL-terminated texts */
    const char **types;            /* for each slot, the name of its `ofType`, or "" */
} ClassInfo;

/* The arrays are allocated in `zone`. If the class does not exist, this succeeds and `exists` is false. */
bool class_info_read(Cli *cli, const char *name, msgpack_zone *zone, ClassInfo *info);

#endif
