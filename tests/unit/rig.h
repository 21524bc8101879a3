/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A driver before the lab's simulator, which runs on loopback with the hosts n1
 * and n2, four slots each, the GPUs gpu0 to gpu7, two other cards and a login.
 * Any failure of the rig fails the test. */
#pragma once

#include <gio/gio.h>

#include "broker/fabric/reply.h"
#include "broker/fabric/fabric.h"

#define RIG_PASSWORD "open-sesame"

enum {
    RIG_GPUS = 8,
    RIG_SLOTS = 4,
    RIG_PCI_ID = 0x10de20b0,
    RIG_PATIENCE = 100, /* a timeout that is never reached */
};

struct rig {
    struct fabric *fabric;
    struct conf *conf;
    GError *error; /* of the last call */
    char *directory, *url;
    char *gpus[RIG_GPUS]; /* the driver's ids */
    const char *hosts[2];
};

extern struct rig rig;

/* Takes a name of `hotgres-lab up --fabric`, and opens the driver. */
void rig_start(const char *api);
void rig_stop(void);

/* Opens the driver anew, as another process would. */
void rig_open(int timeout, bool in_charge);

/* A control command, such as a fault. Its words are set apart by spaces. */
void rig_tell(const char *command);

/* Sends a request to the manager as somebody else would. Returns its reply, or
 * NULL, and the HTTP status, or 0. */
json_t *rig_request(const char *path, const json_t *body, long *status);

/* The simulator's own knowledge: a counter, and a GPU's host or -1. */
int rig_count(const char *counter);
int rig_wired(int gpu);
void rig_await(const char *counter, int value);

/* The host that the driver lists for a GPU, or -1. */
int rig_listed(int gpu);

bool rig_attach(int gpu, int host);
bool rig_detach(int gpu, int host);

/* The last call has failed so. */
void rig_expect(enum fabric_error code, const char *words);

#define ck_assert_done(call) ck_assert_msg(call, "%s", rig.error->message)

/* Writes the file of libvirt's test driver, and returns the [fabric] section's
 * keys and the [hosts] as new text. */
char *rig_libvirt_conf(void);
