/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What salloc would ask of Slurm for a job with one task on each node. */
#pragma once

#include <glib.h>
#include <slurm/slurm.h>

/* All but `nodes` are for each node. */
struct shape {
    int nodes, gpus, cpus, mib;
};

/* `job` points into it, so it must not be copied. */
struct request {
    job_desc_msg_t job;
    char gres[32];
};

void request_init(struct request *request, const struct shape *shape,
                  uint32_t minutes);
