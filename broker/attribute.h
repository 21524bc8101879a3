/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What expressions can read of a device. Some attributes are built in, and
 * follow from its record; the others are set by name, and are durable. */
#pragma once

#include "broker/state.h"

/* In rising order of precedence. The configuration ranks just below an
 * administrator's command. */
enum attribute_source {
    ATTRIBUTE_DISCOVERED,
    ATTRIBUTE_MEASURED,
    ATTRIBUTE_ADMIN,
    ATTRIBUTE_SOURCES
};

/* Takes the value: a number, a string or a truth value. NULL removes what this
 * source has set. It fails for a bad name or value, or past a limit. */
bool attribute_set(struct core *core, struct device *device,
                   enum attribute_source source, const char *name,
                   json_t *value, struct err *err);

/* What the source has set, borrowed, or NULL. */
const json_t *attribute_from(const struct device *device,
                             enum attribute_source source, const char *name);
