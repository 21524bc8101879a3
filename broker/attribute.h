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

/* The value that counts, borrowed, or NULL. Not for built-in attributes. */
const json_t *attribute_get(const struct core *core,
                            const struct device *device, const char *name);

/* All of the device's, the built-in ones aside; the object is the caller's. */
json_t *attribute_all(const struct core *core, const struct device *device);

struct attribute {
    const char *name; /* lives as long as the process */
    /* NULL unless it is built in. */
    const char *(*read)(const struct core *core, const struct device *device);
};

/* A new array of every attribute that an expression may name. */
GArray *attribute_list(const struct core *core);

/* Several at once, from a borrowed object in which null removes. Only what has
 * passed the check may be changed. */
bool attribute_check(const struct core *core, const struct device *device,
                     enum attribute_source source, json_t *changes,
                     struct err *err);
void attribute_change(struct core *core, struct device *device,
                      enum attribute_source source, json_t *changes);

/* Takes down what the device's agent has reported. */
void attribute_discover(struct core *core, struct device *device);

/* For the store: new text or NULL, and back. */
char *attribute_dump(const struct device *device);
void attribute_restore(struct core *core, struct device *device,
                       const char *text);

void attributes_init(struct core *core);
void attributes_clear(struct core *core);
