/* Nodes in records and in the log. A node is three items of its holder's array, and a change to it five:
 *
 *     height, values, keys or sizes               the whole node
 *     height, values, keys or sizes, at, removed  these entries replace `removed` ones from `at` on
 *
 * The keys are nil if each is the id of its value, which halves the records of a class's extent. */
#ifndef CORE_TYPES_TREE_CODEC_H
#define CORE_TYPES_TREE_CODEC_H

#include "core/types/tree/key.h"
#include "core/types/tree/node.h"

enum { NODE_ITEMS = 3, NODE_CHANGE_ITEMS = 5 };

/* Each starts an array that has room for `extra` more items. */
void node_pack(Vm *vm, const void *holder, size_t extra, msgpack_packer *packer);
void node_pack_change(Vm *vm, const void *holder, const void *before, size_t extra, msgpack_packer *packer);
/* Each takes such an array, and trusts nothing in it. */
MUST_USE bool node_unpack(Vm *vm, void *holder, const msgpack_object *packed, size_t extra);
MUST_USE bool node_unpack_change(Vm *vm, void *holder, const msgpack_object *packed, size_t extra);

/* For a node whose keys are nil: gives the key of this value, in `buffer`. False if it is no reference. */
MUST_USE bool node_unpack_id_key(const msgpack_object *value, char buffer[ID_KEY_BYTES], Bytes *key);

/* CellType functions, for a holder whose payload is just a node. */
void node_trace(void *holder, Tracer *tracer);
/* As node_trace, but leaves out the values at either end that `before` also holds. */
void node_trace_change(void *holder, const void *before, Tracer *tracer);
void node_encode(Vm *vm, const void *holder, msgpack_packer *packer);
bool node_decode(Vm *vm, void *holder, const msgpack_object *payload);
void node_encode_change(Vm *vm, const void *holder, const void *before, msgpack_packer *packer);
bool node_apply_change(Vm *vm, void *holder, const msgpack_object *change);

extern const CellType list_part_type, map_part_type;

#endif
