/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A component does not know its job yet when it is tested. But the components
 * before it have the ids before its own, and their leader has no list of them
 * until all are accepted. */
#include "slurm_plugin/select/hetjob.h"

#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/request.h"

/* Devices to spare: of each class, and of each pool type. */
struct spare {
    int64_t all[DEVICE_CLASSES], of[CONF_TYPES_MAX];
};

static const job_record_t *component_before(const job_record_t *job)
{
    const job_record_t *before = find_job_record(job->job_id - 1);
    const job_record_t *leader = before && before->het_job_id
                                     ? find_job_record(before->het_job_id)
                                     : nullptr;

    return leader && !leader->het_job_list && IS_JOB_PENDING(before) ? before
                                                                     : nullptr;
}

static void count_cluster(struct spare *spare)
{
    int *room = group_array();

    pool_room(state.pool, POOL_EVER, room);
    for (int group = 0; group < (int)pool_group_count(state.pool); group++) {
        spare->all[state.conf->types[group % type_count()].class] +=
            room[group];
        spare->of[group % type_count()] += room[group];
    }
    xfree(room);
    for (int index = 0; index < node_record_count; index++) {
        const struct layout *layout = nodes_layout(index);

        FOR_CLASSES (class)
            spare->all[class] += layout->local[class].count;
        for (int type = 0; layout->node < 0 && type < type_count(); type++)
            spare->of[type] += (int64_t)layout->types[type];
    }
}

static bool take(struct spare *spare, const job_record_t *job)
{
    struct request request;
    bool enough = true;

    request_read(&request, job, job->details->min_nodes);
    for (const struct ask *ask = request.asks;
         ask < request.asks + request.count; ask++) {
        enough &= (spare->all[ask->class] -= ask->least) >= 0;
        if (ask->type >= 0)
            enough &= (spare->of[ask->type] -= ask->least) >= 0;
    }
    return enough;
}

bool hetjob_could_fit(const job_record_t *job)
{
    struct spare spare = {};

    if (!component_before(job))
        return true;
    count_cluster(&spare);
    while (job && take(&spare, job))
        job = component_before(job);
    return !job;
}
