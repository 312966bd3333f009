/* Joins an engine's VM to its store: the VM loads from the store, commits to it and is swept into it. */
#ifndef SERVER_ENGINE_STORAGE_H
#define SERVER_ENGINE_STORAGE_H

#include "server/engine/engine.h"

/* Sets the engine's `store`, `garbage` and `storage`. Whether or not it fails, storage_close follows. */
MUST_USE Status storage_open(Engine *engine, Error *error);
void storage_close(Engine *engine);

/* The live database's records. */
RecordSource *storage_source(const Engine *engine);

#endif
