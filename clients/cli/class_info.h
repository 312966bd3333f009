/* What import and export need to know of a class. */
#ifndef CLIENTS_CLI_CLASS_INFO_H
#define CLIENTS_CLI_CLASS_INFO_H

#include "clients/cli/cli.h"

typedef struct {
    bool exists;
    int64_t instance_count;
    const char *subclass; /* the name of one that has instances, or NULL */
    uint32_t slot_count;
    SlotdbValue *names, *keywords; /* of the slots that each instance stores; texts with a NUL after them */
    const char **types;            /* the name of each one's `ofType`, or "" */
} ClassInfo;

/* The arrays last as `zone` does. A class that does not exist is no failure. */
bool class_info_read(Cli *cli, const char *name, msgpack_zone *zone, ClassInfo *info);

#endif
