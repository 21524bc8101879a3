/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent signals a job before slurmctld can know, and also with the broker
 * down. Slurm reports a task's exit only after this, so the job is requeued
 * rather than ended, and no job that depends on it starts. */
#include "slurm_plugin/compat/slurm.h"

#include "common/paths.h"
#include "slurm_plugin/spank/requeue.h"

void requeue_if_recalled(uint32_t job)
{
    static bool asked;
    char path[sizeof(RECALL_DIR) + 16];

    snprintf(path, sizeof(path), RECALL_DIR "/%u", job);
    if (asked || access(path, F_OK) != 0)
        return;
    asked = true;
    /* The flag leaves alone a job that is cancelled or already requeued. */
    if (slurm_requeue(API_JOB_ID(job), JOB_RUNNING) != SLURM_SUCCESS)
        slurm_info("hotgres: job %u is not requeued: %m", job);
}
