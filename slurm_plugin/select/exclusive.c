/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The job's record is changed only between its selection and its start, so its
 * saved state, its requeues and the rest of its array stay exclusive. */
#include "slurm_plugin/select/exclusive.h"

#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/mask.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/request.h"

static uint32_t concealed_job;

void exclusive_conceal(job_record_t *job, bitstr_t *nodes)
{
    if (!controller_is_exclusive(job) || !nodes_any_pooled(nodes))
        return;
    concealed_job = job->job_id;
    job->details->whole_node &= ~WHOLE_NODE_REQUIRED;
    link_settle_soon();
}

bool exclusive_undo(job_record_t *started)
{
    if (!concealed_job)
        return false;
    /* An array's task starts under a new id, and leaves this one to the rest.
     */
    job_record_t *job = find_job_record(concealed_job);
    if (job && job->details)
        job->details->whole_node |= WHOLE_NODE_REQUIRED;
    if (started)
        started->details->whole_node |= WHOLE_NODE_REQUIRED;
    concealed_job = 0;
    return true;
}

void exclusive_widen(job_record_t *job)
{
    struct request request;

    request_read(&request, job, 1);
    FOR_NODES (index, job->node_bitmap) {
        nodes_reread(index);
        mask_hide(index, layout_slots(nodes_layout(index)) &
                             ~request_chosen(&request, index));
    }
    controller_request_whole_nodes(job);
}
