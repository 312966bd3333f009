/* The slotdb-server child behind --data. It listens in a directory that only this user can enter, and ends
 * when this process does, however that happens. */
#ifndef CLIENTS_CLI_PRIVATE_SERVER_H
#define CLIENTS_CLI_PRIVATE_SERVER_H

#include "clients/cli/cli.h"

typedef struct PrivateServer PrivateServer;

/* `budget_ms` may be NULL. Gives NULL after showing why it did not start. */
PrivateServer *private_server_start(const char *data, const char *budget_ms, bool has_test_clock);
const char *private_server_address(const PrivateServer *server);

/* Makes private_server_stop remove the database and its directory, if this server created the directory. */
void private_server_discard_data(PrivateServer *server);

/* Stops and frees the server. If it did not stop cleanly, shows its log and gives false. */
bool private_server_stop(PrivateServer *server);

#endif
