/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each function means the same in every release of Slurm. */
#include "slurm_plugin/compat/controller.h"

#include <sys/wait.h>

#if SLURM_SINCE(24, 11)
#include "src/stepmgr/gres_stepmgr.h"
#define select_whole_node gres_stepmgr_job_select_whole_node
#else
#include "src/slurmctld/gres_ctld.h"
#define select_whole_node gres_ctld_job_select_whole_node
#endif

bool controller_is_exclusive(const job_record_t *job)
{
#if SLURM_SINCE(24, 11)
    return job->details->whole_node & WHOLE_NODE_REQUIRED;
#else
    return job->details->whole_node == WHOLE_NODE_REQUIRED;
#endif
}

job_queue_rec_t controller_queue_entry(job_record_t *job,
                                       part_record_t *partition,
                                       uint32_t priority)
{
    job_queue_rec_t entry = {.array_task_id = job->array_task_id,
                             .job_id = job->job_id,
                             .job_ptr = job,
                             .part_ptr = partition,
                             .priority = priority};

#if SLURM_SINCE(24, 11)
    entry.qos_ptr = job->qos_ptr;
#endif
    return entry;
}

bool controller_spreads_jobs(const job_record_t *job)
{
#ifndef CR_LLN
#define CR_LLN SELECT_LLN
#endif
    return (slurm_conf.select_type_param & CR_LLN) ||
           (job->part_ptr->flags & PART_FLAG_LLN) ||
           (job->bit_flags & SPREAD_JOB);
}

#if SLURM_SINCE(24, 11)
static int is_explicit(void *gres, void *)
{
    return (((gres_state_t *)gres)->config_flags & GRES_CONF_EXPLICIT) != 0;
}
#endif

void controller_request_whole_nodes(job_record_t *job)
{
    slurm_list *request = nullptr;

    FOR_NODES (i, job->node_bitmap) {
        const node_record_t *node = node_record_table_ptr[i];

        if (node->gres_list)
            select_whole_node(&request, node->gres_list, job->job_id,
                              node->name);
    }
    if (!request)
        return;
#if SLURM_SINCE(24, 11)
    if (job->gres_list_req)
        list_transfer_match(job->gres_list_req, request, is_explicit, nullptr);
#endif
    FREE_NULL_LIST(job->gres_list_req);
    job->gres_list_req = request;
}

bool controller_requeue(job_record_t *job)
{
#if SLURM_SINCE(25, 11)
    return job_requeue_internal(0, job, false, 0) == SLURM_SUCCESS;
#else
    return job_requeue(0, job->job_id, nullptr, false, 0) == SLURM_SUCCESS;
#endif
}

void controller_fail(job_record_t *job)
{
#if SLURM_SINCE(25, 11)
    job_complete(&job->step_id, 0, false, false, W_EXITCODE(1, 0));
#else
    job_complete(job->job_id, 0, false, false, W_EXITCODE(1, 0));
#endif
}
