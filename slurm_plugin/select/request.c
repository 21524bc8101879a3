/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every count here is a lower bound, so ruling a job out by it is never wrong.
 * What a job really takes is read from the stock plugin's choice. */
#include "slurm_plugin/select/request.h"

#include "slurm_plugin/select/nodes.h"

static uint64_t bounded(uint64_t count)
{
    return MIN(count, POOL_UNBOUNDED);
}

/* For a field in which 0 and Slurm's NO_VAL both mean "not given". */
static uint64_t given_or_one(uint32_t value)
{
    return value == 0 || value >= NO_VAL ? 1 : value;
}

static void count_gpus(struct ask *ask, const job_record_t *job, uint64_t nodes)
{
    const gres_job_state_t *gres = ask->gres;
    const uint64_t per_task = bounded(gres->gres_per_task);
    const uint64_t per_node =
        bounded(MAX(gres->gres_per_node, gres->gres_per_socket));
    const uint64_t node_least = MAX(MAX(per_node, per_task), 1);
    const uint64_t tasks = given_or_one(job->details->num_tasks);

    ask->per_node = (int)per_node;
    ask->node_least = (int)node_least;
    ask->least = (int)bounded(
        MAX(MAX(gres->gres_per_job, node_least * nodes), per_task * tasks));
}

void request_read(struct request *request, const job_record_t *job,
                  uint32_t min_nodes)
{
    request->count = 0;
    request->types = 0;
    request->untyped = request->shared = false;
    FOR_EACH (const gres_state_t, gres, job->gres_list_req) {
        struct ask ask = {.gres = gres->gres_data,
                          .shared = gres_is_part_of_gpu(gres)};

        if (!(ask.shared || gres_is_gpu(gres)) || request->count == ASKS_MAX)
            continue;
        ask.type = conf_find_type(state.conf, ask.gres->type_name);
        if (ask.type < 0)
            ask.type = ask.gres->type_name ? ASK_LOCAL : ASK_ANY;
        if (!ask.shared)
            count_gpus(&ask, job, given_or_one(min_nodes));
        if (ask.type != ASK_LOCAL)
            request->types |= ask.type >= 0 ? SLOT_BIT(ask.type) : UINT64_MAX;
        request->untyped |= ask.type == ASK_ANY;
        request->shared |= ask.shared;
        request->asks[request->count++] = ask;
    }
    if (type_count() < CONF_TYPES_MAX)
        request->types &= SLOT_BIT(type_count()) - 1;
}

uint64_t request_chosen(const struct request *request, int index)
{
    uint64_t gpus = 0;

    for (size_t i = 0; i < request->count; i++) {
        const gres_job_state_t *gres = request->asks[i].gres;

        if (gres->gres_bit_select && (uint32_t)index < gres->total_node_cnt)
            gpus |= bitmap_to_slots(gres->gres_bit_select[index]);
    }
    return gpus;
}
