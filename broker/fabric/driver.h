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
    FABRIC_KEY_APPLY_URL = 1 << 4,
    FABRIC_KEY_COMMAND = 1 << 5,
    FABRIC_KEY_DIALECT = 1 << 6,
};

/* A change that is still to be made, with its records in the last listing. */
struct fabric_step {
    bool attach;
    const struct fabric_device *device;
    const struct fabric_host *host;
    GError *error; /* if this one failed, and the others need not have */
};

/* Which steps one send() may be given. */
enum fabric_scope {
    FABRIC_SCOPE_ALL,
    FABRIC_SCOPE_HOST_IN_TURN, /* one host's, and then the next one's */
    FABRIC_SCOPE_HOST_AT_ONCE, /* one host's, while others' are being sent */
};

/* The calls keep the promises of their namesakes in fabric.h. list() adds
 * records in any order, and what it added is dropped when it fails.
 *
 * A driver has either attach() and detach(), or send(). That makes the steps in
 * one transaction, and returns once the manager says that it is over; the
 * looking before and after it is done in transaction.c. Its error is that of
 * all steps without their own, and REFUSED only if none of them was made. */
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
    bool (*send)(void *state, const GPtrArray *steps, GError **error);
    enum fabric_scope scope;
};

extern const struct fabric_driver redfish_driver, liqid_driver, cdim_driver,
    script_driver;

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
    bool in_charge;
    char *password; /* or NULL */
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

/* The same before and after a transaction, with inventory->glance set. */
struct fabric_inventory *fabric_glance(const struct fabric *fabric,
                                       GError **error);

/* In a whole inventory; they return NULL when there is none. */
const struct fabric_host *
fabric_find_host(const struct fabric_inventory *inventory, const char *id);
const struct fabric_device *
fabric_find_device(const struct fabric_inventory *inventory, const char *id);

/* As fabric_attach() and fabric_detach(), without the chain. */
bool fabric_attach_own(const struct fabric *fabric, const char *device,
                       const char *host, char **port, GError **error);
bool fabric_detach_own(const struct fabric *fabric, const char *device,
                       const char *host, GError **error);

/* For a driver with send(). Any number of threads may call the first, which
 * alone calls the second. */
void merge_run(const struct fabric *fabric,
               struct fabric_change *const *changes, size_t count);
void transaction_run(const struct fabric *fabric,
                     struct fabric_change *const *changes, size_t count);

/* For a listing's `width`. */
int transaction_width(const struct fabric *fabric);

/* For a send() whose manager is busy with somebody else's change, which may be
 * of the same devices. Pauses, and looks again. Clears the error if the steps
 * may be tried once more; else it is left as FABRIC_ERROR_DOWN. */
bool transaction_yield(const struct fabric *fabric, const GPtrArray *steps,
                       int64_t since, GError **error);

/* The inventory owns the new record, whose other fields are empty. */
struct fabric_host *fabric_add_host(struct fabric_inventory *inventory,
                                    const char *id);
struct fabric_device *fabric_add_device(struct fabric_inventory *inventory,
                                        const char *id);

/* A driver asks this at the last moment before it sends anything. */
bool fabric_may_send(const struct fabric *fabric);

bool fabric_same_id(const char *a, const char *b);

/* False also for an empty text. */
bool fabric_is_printable(const char *text);

/* A copy of a manager's text that is short, printable and on one line. */
char *fabric_quote(const char *text);

/* What stands for a text that has a credential. */
#define FABRIC_WITHHELD "(withheld: it quotes a credential)"

/* Takes the first line of the section's password_file, if it has one. */
bool fabric_read_password(struct fabric *fabric, GError **error);

/* Whether the text has the password: plain, or as JSON, a URL or Basic would
 * spell it. */
bool fabric_reveals(const struct fabric *fabric, const char *text);

/* Withholds each of a sorted listing's texts that has it, unless that is an id.
 */
void fabric_censor(const struct fabric *fabric,
                   const struct fabric_inventory *inventory);

/* The section's timeout from now, as a value of g_get_monotonic_time(). */
int64_t fabric_deadline(const struct fabric *fabric);

/* Paces the polling of a manager that has no events, for a wait that began at
 * `since`. False once the section's timeout has passed, or when cancelled. */
bool fabric_pause(const struct fabric *fabric, int64_t since);

/* The same for what is too costly to ask so often. The pause lasts at least
 * `seconds`, and is not begun if that would outlast the timeout. */
bool fabric_back_off(const struct fabric *fabric, int64_t since, int seconds);

/* Ends a series of requests, as FABRIC_ERROR_DOWN, once its deadline has
 * passed. */
bool fabric_check_time(const struct fabric *fabric, int64_t deadline,
                       GError **error);
