#include "server/files.h"

#include "server/engine/engine.h"
#include "store/rounds.h"

typedef struct {
    bool has_warned;
} Files;

/* Sweeping each second leaves little that only a deleted log holds. */
static void tick(Engine *engine, void *state) {
    Files *files = state;
    bool lacks_files = store_lacks_files(engine->store);
    bool has_peers = lacks_files && store_note_deleted_files(engine->store);
    if (lacks_files && !files->has_warned)
        engine_log(engine, "data.mdb or a file of the log has been deleted, so %s",
                   has_peers ? "this node acknowledges nothing until it has taken a copy; if its directory "
                               "is gone, start it again"
                             : "a crash would lose commits; take a backup now, and then restart the server");
    files->has_warned = lacks_files;
    if (lacks_files) (void)store_sweep_request(engine->store);
}

const Service files_service = {.state_size = sizeof(Files), .tick = tick};
