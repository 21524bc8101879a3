/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Error text is always terminated; what does not fit is cut. */
#include "common/err.h"

#include <stdarg.h>
#include <stdio.h>

bool err_set(struct err *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->text, sizeof(err->text), format, args);
    va_end(args);
    return false;
}

bool err_prefix(struct err *err, const char *format, ...)
{
    const struct err cause = *err;
    struct err prefix;
    va_list args;

    va_start(args, format);
    vsnprintf(prefix.text, sizeof(prefix.text), format, args);
    va_end(args);
    return err_set(err, "%s%s", prefix.text, cause.text);
}
