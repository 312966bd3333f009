/* Looks for code in all that some values lead to: a method, a proto, or an object with a method of its own.
 * It goes through collections, plain objects and the results of tasks. It stops at what something else
 * keeps anyway: a live instance, and what the search was told is held. It can go on in a later transaction if
 * all that it started from is stored. */
#ifndef SERVER_ENGINE_OPS_CODE_SEARCH_H
#define SERVER_ENGINE_OPS_CODE_SEARCH_H

#include "core/base/byte_buffer.h"
#include "core/heap/object.h"
#include "store/id_set.h"

/* Zero it but for `vm`. A lack of memory is a fault. */
typedef struct {
    Vm *vm;
    ValueStack found; /* objects with code, and collections that hold a method */

    /* Private. */
    IdSet seen;
    ValueStack pending;
    Value open; /* the collection that is being read, or 0 */
    size_t index;
    ByteBuffer key;
} CodeSearch;

/* A slot that is about to lose its value. */
typedef struct {
    Value holder, value;
} Edge;

/* Tells the search of what Lobby's slots hold and, through the slots of up to `most` further objects, of what
 * those hold. The edge does not count. Call it before adding any value. */
void code_search_pass_held(CodeSearch *search, Edge lost, size_t most);

/* Adds a value to start from. With `reads_collections`, it at once reads all of a collection and of those
 * directly in it, and gives how many entries that was. */
size_t code_search_add(CodeSearch *search, Value value, bool reads_collections);

/* Looks at up to so many slots and entries. Gives whether the search has ended. */
bool code_search_advance(CodeSearch *search, size_t steps);

void code_search_deinit(CodeSearch *search);

/* Whether the value is an object or a collection that inherits only from such, and from Object, List or Map.
 * Tasks, queues, futures and the like keep the library's own state in their slots. */
bool value_has_plain_ancestry(Vm *vm, Value value);

#endif
