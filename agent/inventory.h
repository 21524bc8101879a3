/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The node's devices of configured types, kept in step with the kernel and
 * reported at each change. Main thread only. */
#pragma once

#include "agent/device.h"

struct home;

struct inventory_handlers {
    /* Takes a message for the broker. Returns false if it is not connected. */
    bool (*send)(void *data, json_t *message);
    /* After each pass, once its reports have been sent. */
    void (*changed)(void *data);
};

struct inventory {
    const char *root; /* stands before every path; empty on a real node */
    const struct conf *conf;
    const struct home *home; /* NULL unless the node is a lender */
    const struct inventory_handlers *handlers;
    void *data;

    GPtrArray *devices;
    GArray *guard; /* of struct minor_range */
    struct claims *claims;
    struct stale *stale;
    char *fault; /* of the node's, that the broker has not been told */
    bool cautioned, rescan_wanted;
    struct work *search, *rescan, *checkup;
    int inotify;
    guint inotify_source, pass, guard_update;
};

/* Reads sysfs, closes the pool's devices and writes guard.json. `saved` is what
 * inventory_save() last gave since the boot, or NULL. All other arguments must
 * outlive the inventory. NULL on failure. */
struct inventory *inventory_new(const char *root, const struct conf *conf,
                                const struct home *home, json_t *saved,
                                const struct inventory_handlers *handlers,
                                void *data, struct err *err);
void inventory_free(struct inventory *inventory);
json_t *inventory_save(const struct inventory *inventory);

struct device *inventory_find(const struct inventory *inventory,
                              const char *address);

/* A uevent. `error` is its ERROR_EVENT, or NULL. */
void inventory_take_event(struct inventory *inventory, const char *action,
                          const char *devpath, const char *error);

/* Makes up for lost events. */
void inventory_refresh(struct inventory *inventory);

/* Sends every device to a broker that has just connected, and later its
 * faults. */
void inventory_report_all(struct inventory *inventory);

/* The rest is for devices. */

/* Asks for a pass, which comes in the next turn of the loop. */
void inventory_touch(struct inventory *inventory);
void inventory_send(const struct inventory *inventory, json_t *message);
void inventory_fault(struct inventory *inventory, const char *reason);
/* Reports a device gone, and frees it. */
void inventory_forget(struct inventory *inventory, struct device *device);
void inventory_locals_changed(struct inventory *inventory);
void inventory_watch_nodes(const struct inventory *inventory,
                           const struct devnodes *nodes);
bool inventory_has_node(const struct inventory *inventory, dev_t number);
