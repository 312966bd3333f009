#include "server/log.h"

#include "core/base/environment.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

void log_line(const char *format, ...) {
    char message[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (unsigned char *at = (unsigned char *)message; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        if (is_c1_control) *at++ = '?';
        if (is_c1_control || *at < ' ' || *at == 0x7f) *at = '?';
    }
    char stamp[32];
    time_t now = environment_wall_ns(&real_environment) / NS_PER_SECOND;
    struct tm parts;
    (void)strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &parts));
    (void)fprintf(stderr, "%s %s\n", stamp, message);
}
