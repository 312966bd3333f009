/* An object's record is [kind, {name: value, ...}, protos, ...]. Objects that are alike differ only in their
 * values and in what follows the protos. So those are a row's body, and the rest is a template that rows
 * share. Joining the two gives back the record byte for byte. */
#ifndef STORE_TREE_TEMPLATE_H
#define STORE_TREE_TEMPLATE_H

#include "store/tree/node.h"

/* Divides a record. `shared` needs room for ROW_SHARED_MAX bytes, and `body` for the record. False if the
 * record has another shape, or its template would be too long. */
bool template_split(Bytes record, char *shared, size_t *shared_size, char *body, size_t *body_size);

/* Writes the record, which is as long as the template and the body together. False if they do not match. */
bool template_join(Bytes shared, Bytes body, char *record);

#endif
