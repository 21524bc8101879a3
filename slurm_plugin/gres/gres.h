/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What each GRES plugin tells the other plugins in slurmd and slurmstepd. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "common/paths.h"

static inline bool is_slot(const char *path)
{
    return path && strncmp(path, SLOT_PREFIX, strlen(SLOT_PREFIX)) == 0;
}

struct gres_node {
    uint64_t slots;     /* which of the class's devices here are pool slots */
    int attach_timeout; /* seconds */
    char *munge_socket; /* or NULL */
    bool cloned_hooks;  /* Slurm calls SPANK in short-lived clones */

    /* The slots that Slurm last confined a cgroup to: a task's after its fork,
     * or else the step's or the job's. False if Slurm confines no devices. */
    bool (*confined_to)(uint64_t *slots);

    /* Set by the SPANK plugin. Without it no step starts. */
    bool gated;
};

/* Found by dlsym(). NULL until Slurm has configured the plugin. */
struct gres_node *hotgres_gres_node(void);
