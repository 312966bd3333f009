#include "core/base/status.h"

#include <stdarg.h>
#include <stdio.h>

Status error_set(Error *error, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, status, format, arguments);
    va_end(arguments);
    return status;
}

Status error_set_damage(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, ERR_STORAGE, format, arguments);
    va_end(arguments);
    error->is_damage = true;
    return ERR_STORAGE;
}

Status error_set_list(Error *error, Status status, const char *format, va_list arguments) {
    int wanted = vsnprintf(error->message, sizeof error->message, format, arguments);
    if (wanted >= (int)sizeof error->message) {
        /* Drop the last character, which the cut may have split. */
        size_t end = sizeof error->message - 2;
        while (end > 0 && ((unsigned char)error->message[end] & 0xc0) == 0x80) end--;
        error->message[end] = '\0';
    }
    error->status = status;
    error->is_damage = false;
    return status;
}
