/* Lines for the operator, on standard error. */
#ifndef SERVER_LOG_H
#define SERVER_LOG_H

#include "core/base/status.h"

/* Writes the time in UTC and the message. Control characters, which a client may have chosen, become '?'. */
PRINTF_LIKE(1) void log_line(const char *format, ...);

#endif
