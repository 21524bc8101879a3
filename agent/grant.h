/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the files behind grants.h share. */
#pragma once

#include "agent/grants.h"

enum stage {
    STAGE_WAITING, /* for its devices to be ready */
    STAGE_OPEN,
    STAGE_REVOKED, /* waiting for its steps */
    STAGE_CLOSED,  /* waiting for its devices to settle */
};

struct grant {
    struct grants *grants;
    json_t *message;
    const char *run; /* these two are the message's */
    json_t *slots;
    json_int_t job, uid;
    enum stage stage;
    GPtrArray *steps;
    struct peers *peers;   /* once its devices have been ready */
    struct recall *recall; /* its message then says why, as `recalled` */
    json_int_t deadline;   /* of that, as of net_now() */
};

struct step {
    struct grant *grant;
    int pid;
    json_int_t start; /* tells it from a later process with its pid */
    guint watch;
};

struct grants {
    struct inventory *inventory;
    GPtrArray *list;
    json_t *denials;     /* by run */
    json_t *unconfirmed; /* the runs of denials from an earlier connection */
};

struct grant *grant_find(const struct grants *grants, const char *run);

/* Closes the run's devices: all, or those that its grant no longer names. */
void grant_close_devices(const struct grant *grant, bool all);

/* Its deadline must be set. `warned`: the job has had its SIGTERM. */
void grant_start_recall(struct grant *grant, bool warned);
