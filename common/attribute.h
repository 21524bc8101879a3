/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Attributes as an administrator writes them, in hotgres.conf or a command. */
#pragma once

#include <jansson.h>

#include "common/conf.h"

enum {
    ATTRIBUTE_NAME_MAX = 32,
    ATTRIBUTE_TEXT_MAX = 64,
    ATTRIBUTES_SIZE_MAX = 768, /* bytes of JSON, from one source for a device */
};

/* These follow from a device's record, and cannot be set. NULL ends them. */
extern const char *const attribute_built_in[];

/* The value may be NULL. */
bool attribute_is_valid(const char *name, const json_t *value, struct err *err);

/* Adds NAME=VALUE to the object, as a number or truth value if it reads as one,
 * and as null if it is empty. */
bool attribute_parse(json_t *object, const char *text, struct err *err);

/* A new object from a list in hotgres.conf, or NULL. */
json_t *attribute_parse_list(const struct conf_list *list, struct err *err);
