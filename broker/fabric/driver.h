/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a fabric driver provides, and what all drivers may use. */
#pragma once

#include <gio/gio.h>

#include "broker/fabric/fabric.h"

/* The keys of a [fabric] section that only some drivers take. */
enum fabric_key {
    FABRIC_KEY_URL = 1 << 0,
    FABRIC_KEY_USER = 1 << 1,
    FABRIC_KEY_PASSWORD_FILE = 1 << 2,
    FABRIC_KEY_CA_FILE = 1 << 3,
};

/* The calls keep the promises of their namesakes in fabric.h. list() adds
 * records in any order, and what it added is dropped when it fails. */
struct fabric_driver {
    const char *name;
    unsigned keys; /* of enum fabric_key; any other is refused */
    void *(*open)(struct fabric *fabric, GError **error);
    void (*close)(void *state);
    bool (*list)(void *state, struct fabric_inventory *inventory,
                 GError **error);
    bool (*attach)(void *state, const char *device, const char *host,
                   char **port, GError **error);
    bool (*detach)(void *state, const char *device, const char *host,
                   GError **error);
};

/* Ends with NULL. */
extern const struct fabric_driver *const fabric_drivers[];

/* Constant once open() has returned. */
struct fabric {
    const struct conf *conf;
    const struct conf_fabric *section;
    const struct fabric_driver *driver;
    GCancellable *cancel;
    bool (*permit)(void *data);
    void *permit_data;
    void *state;
    struct chain *chain; /* NULL unless some hosts are guests behind it */
};

/* Sets the error and returns false. */
bool fabric_fail(GError **error, enum fabric_error code, const char *format,
                 ...) G_GNUC_PRINTF(3, 4);

/* Makes an error FABRIC_ERROR_UNKNOWN, since a change has gone out before it,
 * and returns false. */
bool fabric_doubt(GError **error);

/* As fabric_list(), but only what the driver lists: a chain adds nothing. */
struct fabric_inventory *fabric_list_own(const struct fabric *fabric,
                                         GError **error);

/* The inventory owns the new record, whose other fields are empty. */
struct fabric_host *fabric_add_host(struct fabric_inventory *inventory,
                                    const char *id);
struct fabric_device *fabric_add_device(struct fabric_inventory *inventory,
                                        const char *id);

/* A driver asks this at the last moment before it sends anything. */
bool fabric_may_send(const struct fabric *fabric);

bool fabric_same_id(const char *a, const char *b);

/* A copy of a manager's text that is short, printable and on one line. */
char *fabric_quote(const char *text);

/* The section's timeout from now, as a value of g_get_monotonic_time(). */
int64_t fabric_deadline(const struct fabric *fabric);

/* Paces the polling of a manager that has no events, for a wait that began at
 * `since`. False once the section's timeout has passed, or when cancelled. */
bool fabric_pause(const struct fabric *fabric, int64_t since);
