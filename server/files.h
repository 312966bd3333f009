/* Notices that files of the running database have been deleted, as by a job that clears out old logs. The
 * server still has them open, so all goes on, but a crash would lose what they hold. */
#ifndef SERVER_FILES_H
#define SERVER_FILES_H

#include "server/engine/service.h"

extern const Service files_service;

#endif
