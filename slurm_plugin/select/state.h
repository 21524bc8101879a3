/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the select plugin's modules share. Unless a header says otherwise, its
 * functions need `lock`, and before it Slurm's write lock on jobs. Nobody
 * waits for one of Slurm's locks, or on a socket, while holding `lock`. */
#pragma once

#include "slurm_plugin/compat/controller.h"

#include <pthread.h>
#include <string.h>

#include "common/pool.h"

struct select_state {
    pthread_mutex_t lock;
    struct conf *conf; /* NULL outside the acting slurmctld */
    struct pool *pool;
    json_int_t epoch; /* of the mirror */
    json_int_t heard; /* of the last mirror that began afresh; it is saved */
    bool starved;     /* a job has waited since the scheduler was last woken */
};

extern struct select_state state;

static inline int type_count(void)
{
    return (int)state.conf->type_count;
}

static inline int slot_count(uint64_t slots)
{
    return __builtin_popcountll(slots);
}

/* An array with one number per group of devices, which the caller xfree()s. */
static inline int *group_array(void)
{
    return xcalloc(pool_group_count(state.pool) + 1, sizeof(int));
}

/* Returns a zeroed array in place of `kept`, which may be NULL. For a test that
 * runs when a job is submitted: blocks that come and go then would scatter the
 * jobs' records, which slurmctld walks in each cycle. */
static inline void *scratch(void *kept, size_t count, size_t size)
{
    size *= count + 1;
    if (kept && xsize(kept) == size)
        return memset(kept, 0, size);
    xfree(kept);
    return xmalloc(size);
}

/* The length of an array by port and then type. */
static inline size_t own_count(void)
{
    return state.conf->port_count * state.conf->type_count;
}
