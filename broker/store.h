/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker must not forget. A row is a JSON object whose keys are the
 * columns of its table in schema/sql; truth values are 0 and 1. A store has one
 * user at a time, and one thread. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

#include "common/conf.h"

#define STORE_ERROR (store_error_quark())
GQuark store_error_quark(void);

enum {
    STORE_TERM_MAX = 1 << 26 /* that is taken on trust: a term leads 63 bits */
};

enum store_error {
    STORE_ERROR_FAILED,
    STORE_ERROR_LOCKED, /* another broker has it */
    STORE_ERROR_NEWER,  /* a later release wrote it; it was left untouched */
    STORE_ERROR_LOST,   /* the connection or the term has ended: close it */
};

/* In the order of loading: a row refers only to earlier tables. */
enum store_table {
    STORE_FABRIC,
    STORE_HOST,
    STORE_DEVICE,
    STORE_LEASE,
    STORE_CIRCUIT,
    STORE_EVENT,
    STORE_TABLES
};

/* The key is a list of columns, each after ", ". */
extern const struct store_layout {
    const char *name, *key;
} store_tables[STORE_TABLES];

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
    int64_t term;          /* rises with each new holder */
    _Atomic int64_t until; /* by store_clock(); no other can hold it before */
};

enum store_mode {
    STORE_TO_READ, /* beside its holder; only load() and close() may follow */
    STORE_TO_HOLD,
};

struct store_driver {
    /* Begins a term, or extends this one, and raises it to `least`. It must
     * succeed before load() or save(). After STORE_ERROR_LOCKED, call again. */
    bool (*hold)(struct store *store, int64_t least, GError **error);
    /* Visits the rows of one moment. A holder keeps its term meanwhile. */
    bool (*load)(struct store *store, store_visit *visit, void *data,
                 GError **error);
    /* On success all the changes are durable; on failure none is made,
     * except that after STORE_ERROR_LOST all may have been. */
    bool (*save)(struct store *store, const struct store_change *changes,
                 size_t count, GError **error);
    void (*close)(struct store *store);
    /* How many other brokers wait for the store, or -1 if it cannot tell. NULL
     * for a store that only one host can reach. */
    int (*count_standbys)(struct store *store);
};

/* Opens the store that the section names. Its holder creates or migrates it. */
struct store *store_open(const struct conf_broker *conf, enum store_mode mode,
                         GError **error);

/* Milliseconds of a clock that also counts while the machine is suspended. */
int64_t store_clock(void);

/* Whether the term is sure to go on. Any thread may call. */
bool store_is_held(const struct store *store);

/* The format that this release writes. */
int store_format(void);

/* Refuses a format that this release cannot open in that mode. */
bool store_check_format(const char *name, int64_t format, enum store_mode mode,
                        GError **error);

/* The drivers, for store_open(). */
struct store *store_open_sqlite(const char *directory, enum store_mode mode,
                                GError **error);
struct store *store_open_postgres(const char *file, enum store_mode mode,
                                  GError **error);

/* The files of schema/sql in order, then NULL. Format N is the first N. */
extern const char *const store_migrations[];
