/* Error messages. */
#include "moonfuse/error.h"

#include <stdarg.h>
#include <stdio.h>

bool mf_fail(mf_error *error, const char *format, ...)
{
    mf_error fresh; /* the arguments may point into the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
    return false;
}

bool mf_fail_in(mf_error *error, const char *format, ...)
{
    mf_error context;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.message, sizeof context.message, format, arguments);
    va_end(arguments);
    return mf_fail(error, "%s: %s", context.message, error->message);
}
