/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One PCI device of a configured type, from its arrival to its removal. Orders
 * and events only note what is wanted; the inventory's next pass acts on it
 * and reports. Main thread only. */
#pragma once

#include <jansson.h>

#include "agent/holders.h"
#include "common/conf.h"

struct inventory;

enum departure {
    DEPARTURE_NONE,
    DEPARTURE_ORDERED,  /* holders are being looked for */
    DEPARTURE_CLEARED,  /* there are none */
    DEPARTURE_UNDERWAY, /* the kernel may be at it */
    DEPARTURE_STUCK,
};

enum search {
    SEARCH_DONE,
    SEARCH_WANTED,
    SEARCH_RUNNING
};

struct device {
    struct inventory *inventory;
    struct pci pci;
    uint64_t instance;
    const struct conf_type *type;
    const struct vendor *vendor;
    char *port;
    json_t *link;
    struct facts facts;
    uint64_t errors; /* that need no report */

    bool pooled; /* else it is local, and is only read */
    char *name;  /* once claimed */
    struct holders_users users;
    json_t *runs; /* that it is open to, each with its uid */

    /* Of an owned device; see home.h. */
    bool lent; /* to its last run, here or away from home */
    bool at_home, fixed;
    bool owned;    /* its owner has it, and the agent only reads it */
    bool borrowed; /* it has not been cleared since others had it */
    bool withheld; /* and that has failed: a fixed one is closed to its owner */
    guint retry;   /* the timer of the next attempt */
    int retries;
    json_t
        *access; /* by path: who could open its nodes, by the system's will */

    /* Why it is not ready; each may be NULL. */
    char *awaited, *holder, *fault;
    bool fault_may_pass; /* an event can show that it is well after all */
    bool late;           /* it has been awaited for longer than is usual */
    bool prepared;
    bool fresh; /* no search for holders has found it free yet */

    enum search search;
    enum holders_scope held_scope; /* of the search that found the holder */
    bool daemon_holds;
    bool clean, clear_wanted;
    bool flushed; /* nothing from another host is left in it */
    enum departure departure;

    struct work *work;
    guint patience, deadline, holder_timer, holder_watch;
    json_t *reported;
};

/* NULL if there is no device of a configured type. `saved` is what
 * device_save() gave for this address before a restart, or NULL. */
struct device *device_new(struct inventory *inventory, const struct pci *pci,
                          bool arrived, json_t *saved);
void device_free(struct device *device);
json_t *device_save(const struct device *device);
/* Does nothing if what was saved is another device's. */
void device_restore(struct device *device, json_t *saved);
/* Whether what was saved is a pool device that was not being removed, and is
 * not this instance. */
bool device_was_lost(const json_t *saved, uint64_t instance);

/* Reads it afresh, and closes any new node at once. */
void device_verify(struct device *device);

/* Puts the access to its nodes right, after somebody has changed one. */
void device_guard_nodes(struct device *device);

/* The kernel has let go of it. */
void device_drop_nodes(struct device *device);

void device_claim(struct device *device, const char *name);
void device_clear(struct device *device);
void device_fail(struct device *device, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

/* Whether nothing is being found out about it, and whether it is ready too. */
bool device_is_settled(const struct device *device);
bool device_is_ready(const struct device *device);

/* Whether nothing keeps it from being ready but the usual steps of an arrival,
 * or of a surprise removal. */
bool device_is_on_its_way(const struct device *device);

/* Opens a ready device to a run's user, and closes it again. After its last
 * run it is searched for holders and cleared. */
bool device_open(struct device *device, const char *run, uid_t uid);
void device_close(struct device *device, const char *run);
bool device_is_open_to(const struct device *device, const char *run);

/* Its nodes that jobs may have. */
struct devnodes device_job_nodes(const struct device *device);

/* The two ends of a search for holders. */
struct holders_query device_query(const struct device *device);
void device_take_answer(struct device *device,
                        const struct holders_query *answer);
void device_forget_holder(struct device *device);

/* For the inventory's pass: starts what is due. */
void device_advance(struct device *device);

/* The `device` message, which is the caller's. */
json_t *device_describe(const struct device *device);

/* Makes the next pass report it even if it has not changed. */
void device_must_report(struct device *device);
