/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fills in a request for an allocation, as the calling user. */
#include "contrib/replay/request.h"

#include <stdio.h>
#include <unistd.h>

void request_init(struct request *request, const struct shape *shape,
                  uint32_t minutes)
{
    const bool slash = SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0);
    job_desc_msg_t *job = &request->job;

    slurm_init_job_desc_msg(job);
    job->name = "replay";
    job->work_dir = "/";
    job->user_id = getuid();
    job->group_id = getgid();
    job->min_nodes = job->max_nodes = job->num_tasks = shape->nodes;
    job->ntasks_per_node = 1;
    job->cpus_per_task = job->pn_min_cpus = shape->cpus;
    job->min_cpus = shape->nodes * shape->cpus;
    job->bitflags = JOB_NTASKS_SET | JOB_CPUS_SET;
    job->pn_min_memory = shape->mib;
    job->time_limit = minutes;
    snprintf(request->gres, sizeof(request->gres), "gres%cgpu:%d",
             slash ? '/' : ':', shape->gpus);
    job->tres_per_node = shape->gpus ? request->gres : nullptr;
}
