/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An expression over one device's attributes, in SQLite's syntax. It can read
 * nothing else, has no loop, and has a bounded number of steps. */
#pragma once

#include "broker/attribute.h"

enum {
    EXPR_LENGTH_MAX = 1024
};

struct expr;

/* NULL if it is refused. The core must outlive it. */
struct expr *expr_new(const struct core *core, const char *text,
                      struct err *err);
void expr_free(void *expr);

/* False if it has no value, as when the device lacks an attribute. */
bool expr_evaluate(struct expr *expr, const struct device *device,
                   double *value);

/* Whether its value is text or a blob. For NULL, the device has nothing but the
 * built-in attributes, which are empty. */
bool expr_gives_text(struct expr *expr, const struct device *device);

/* Whether a name would have to be quoted. */
bool expr_is_keyword(const char *name);
