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
    if (lacks_files && !files->has_warned)
        engine_log(engine, "data.mdb or a file of the log has been deleted, so a crash would lose commits; "
                           "take a backup now, and then restart the server");
    /* A node then hands over, and takes a copy. */
    if (lacks_files && engine->options.store.is_node) store_note_damage(engine->store);
    files->has_warned = lacks_files;
    if (lacks_files) (void)store_sweep_request(engine->store);
}

const Service files_service = {.state_size = sizeof(Files), .tick = tick};
