/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Error text for code that cannot use GError. The caller owns the buffer. */
#pragma once

struct err {
    char text[512];
};

/* Both return false, so that a failing function can end with them. */
bool err_set(struct err *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool err_prefix(struct err *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
