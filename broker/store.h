/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker must not forget. A row is a JSON object whose keys are the
 * columns of its table in schema/sql; truth values are 0 and 1. A store has one
 * user at a time, and one thread. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define STORE_ERROR (store_error_quark())
GQuark store_error_quark(void);

enum store_error {
    STORE_ERROR_FAILED,
    STORE_ERROR_LOCKED, /* another broker has it */
    STORE_ERROR_NEWER,  /* a later release wrote it; it was left untouched */
};

/* In the order of loading: a row refers only to earlier tables. */
enum store_table {
    STORE_FABRIC,
    STORE_HOST,
    STORE_DEVICE,
    STORE_LEASE,
    STORE_EVENT,
    STORE_TABLES
};

/* Replaces the row that has the same key, or removes it. */
struct store_change {
    enum store_table table;
    bool remove;
    json_t *row;
};

/* The row is borrowed. */
typedef void store_visit(void *data, enum store_table table, json_t *row);

struct store {
    const struct store_driver *driver;
    int64_t term; /* rises each time that the store is opened */
};

struct store_driver {
    bool (*load)(struct store *store, store_visit *visit, void *data,
                 GError **error);
    /* On success all the changes are durable; on failure none is made. */
    bool (*save)(struct store *store, const struct store_change *changes,
                 size_t count, GError **error);
    void (*close)(struct store *store);
};

/* Creates or migrates DIRECTORY/hotgres.db. */
struct store *store_open_sqlite(const char *directory, GError **error);

/* The files of schema/sql in order, then NULL. Format N is the first N. */
extern const char *const store_migrations[];
