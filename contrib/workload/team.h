/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The devices of all the job's ranks, numbered from 0, and the one way in which
 * data passes between ranks. Every rank makes these calls in the same order. */
#pragma once

#include "opencl/accel.h"

struct team {
    GPtrArray *found;
    GPtrArray *own; /* this rank's devices, which have the numbers from */
    size_t first;   /* this one on, */
    size_t total;   /* of so many */
    int rank, ranks;
    const char *transport; /* between ranks, or NULL */

    struct hotgres_job *job;
    char *region;
    size_t half; /* of the region; exchanges use the two in turn */
    unsigned turn;
};

/* Declares `name` as a struct accel * for each of this rank's devices. */
#define TEAM_EACH(team, index, name)                                           \
    for (size_t index = 0; index < (team)->own->len; index++)                  \
        for (struct accel *name = (team)->own->pdata[index]; name;             \
             name = nullptr)

/* With `cpu`, the devices are OpenCL's CPUs instead of the job's GPUs. No
 * exchange may have more than `most` bytes. Leave even when this fails. */
bool team_join(struct team *team, bool cpu, const char *kernels, size_t most,
               GError **error);

/* After a failure the other ranks are not waited for. */
bool team_leave(struct team *team, bool ok, GError **error);

/* The array has a part of so many bytes for each device in order, as far as its
 * size goes. Each rank has filled its own devices' parts, and gets the rest. */
bool team_exchange(struct team *team, void *array, size_t size, size_t part,
                   GError **error);

/* Waits for this rank's devices. */
bool team_wait(struct team *team, GError **error);

/* Waits for all devices of all ranks. */
bool team_meet(struct team *team, GError **error);

/* How much of `size` falls to a device, when each takes `part` in order. */
size_t team_share(size_t size, size_t part, size_t device);

/* Refuses what the job's memory on this host cannot hold. */
bool team_afford(double bytes, GError **error);
