/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker knows of a fabric: ids, who is wired to whom, two verbs. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "common/conf.h"

#define FABRIC_ERROR (fabric_error_quark())
GQuark fabric_error_quark(void);

enum fabric_error {
    FABRIC_ERROR_CONFIG,  /* from fabric_new(): "FILE:LINE: cause" */
    FABRIC_ERROR_DOWN,    /* unreachable or talking nonsense; nothing changed */
    FABRIC_ERROR_REFUSED, /* it declined this call; nothing changed */
    FABRIC_ERROR_FOREIGN, /* the device is on another host; nothing changed */
    FABRIC_ERROR_UNKNOWN, /* a change was sent, and may yet land: read back */
};

/* Ids are compared without regard to letter case. */
struct fabric_host {
    char *id;
    int limit; /* how many devices it can hold; 0 if the fabric cannot tell */
    char *problem; /* why it can take none now, or NULL */
    json_t *note;  /* the driver's own, or NULL */
};

struct fabric_device {
    char *id;
    uint32_t pci_id; /* vendor << 16 | device; 0 if the fabric cannot tell */
    char *host; /* NULL when unplugged; some text for a host that is unknown */
    char *port; /* the agent's name for where it is on that host, or NULL */
    char *parent;    /* id of the device that this is a function of, or NULL */
    char *problem;   /* why it cannot be used now, or NULL */
    char *enclosure; /* the name of the box that it sits in, or NULL */
    json_t *note;    /* the driver's own, or NULL */
};

/* Owns its records. */
struct fabric_inventory {
    GPtrArray *hosts;
    GPtrArray *devices; /* sorted by id */
    int width; /* hosts that it changes in the time of one; 0 for any number */
    bool portless; /* no attach will name a port */
    bool glance;   /* only the wiring need be fresh */
};

void fabric_inventory_free(struct fabric_inventory *inventory);

struct fabric;

/* Checks the section and reads its secrets, without reaching the fabric. The
 * configuration must outlive the result. */
struct fabric *fabric_new(const struct conf *conf, int index, GError **error);
void fabric_free(struct fabric *fabric);

/* From now on nothing is sent unless permit(), which any thread may call, has
 * just returned true. Set it before the first call. */
void fabric_guard(struct fabric *fabric, bool (*permit)(void *data),
                  void *data);

/* Says that no other process changes the configured hosts, so what an earlier
 * one left unfinished there may be undone. Call it before the first call. */
void fabric_take_charge(struct fabric *fabric);

/* Makes the calls in progress, and all later ones, fail soon. */
void fabric_cancel(struct fabric *fabric);

/* These block, for a small multiple of the section's timeout at most. Many
 * threads may call at once, each for another device. Each is safe to repeat. */
struct fabric_inventory *fabric_list(struct fabric *fabric, GError **error);

/* True once the fabric shows the device connected to the host. *port is as in
 * struct fabric_device, and the caller's. */
bool fabric_attach(struct fabric *fabric, const char *device, const char *host,
                   char **port, GError **error);

/* True once the fabric shows the device unplugged. It leaves alone a device
 * that is on another host. */
bool fabric_detach(struct fabric *fabric, const char *device, const char *host,
                   GError **error);

/* An attach or a detach, with its results, which are the caller's. */
struct fabric_change {
    bool attach;
    const char *device, *host;
    char *port;
    GError *error;
};

/* Whether the fabric makes one transaction at a time, so that changes which
 * wait are best applied together. */
bool fabric_merges(const struct fabric *fabric);

/* Makes each change, of another device each, with the promises above. */
void fabric_apply(struct fabric *fabric, struct fabric_change *const *changes,
                  size_t count);
