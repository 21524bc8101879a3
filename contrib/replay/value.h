/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads one cell of a trace. What has two readings is an error. */
#pragma once

#include <glib.h>

struct spelling {
    char decimal;      /* '.' or ',', or 0 if nobody has said */
    bool commas;       /* they separate the cells, so a point is decimal */
    char *time_format; /* of strptime(3), or NULL for ISO 8601 */
};

/* Each returns NULL, or what is wrong as a constant. A bare number counts in
 * `unit`; the result is in seconds or MiB. */
typedef const char *value_reader(const char *text, const struct spelling *how,
                                 double unit, double *value);
value_reader value_number, value_time, value_duration, value_memory;

/* The seconds or MiB in a unit's name, in lower case; 0 if it is none. */
double value_time_unit(const char *name);
double value_memory_unit(const char *name);
