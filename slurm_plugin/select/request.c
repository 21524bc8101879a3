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

static void count_devices(struct ask *ask, const job_record_t *job,
                          uint64_t nodes)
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

uint64_t request_types_of(int class)
{
    uint64_t types = 0;

    for (int type = 0; type < type_count(); type++)
        if ((int)state.conf->types[type].class == class)
            types |= SLOT_BIT(type);
    return types;
}

static void choose_lead(struct request *request)
{
    request->lead = request->count ? DEVICE_NIC : DEVICE_GPU;
    request->lead_count = 0;
    for (size_t i = 0; i < request->count; i++)
        if (request->asks[i].type != ASK_LOCAL || !request->types)
            request->lead = MIN(request->lead, request->asks[i].class);
    for (size_t i = 0; i < request->count; i++)
        request->lead_count += request->asks[i].class == request->lead;
    request->lead_types = request->types & request_types_of(request->lead);
}

void request_read(struct request *request, const job_record_t *job,
                  uint32_t min_nodes)
{
    request->count = 0;
    request->types = 0;
    request->untyped = request->shared = false;
    FOR_EACH (const gres_state_t, gres, job->gres_list_req) {
        const uint64_t types = request_types_of(gres_class(gres));

        if (!types || request->count == ASKS_MAX)
            continue;
        struct ask ask = {.whole = gres,
                          .gres = gres->gres_data,
                          .class = gres_class(gres),
                          .shared = gres_is_part_of_gpu(gres)};
        ask.type =
            conf_find_type_of(state.conf, ask.class, ask.gres->type_name);
        if (ask.type < 0)
            ask.type = ask.gres->type_name ? ASK_LOCAL : ASK_ANY;
        if (!ask.shared)
            count_devices(&ask, job, given_or_one(min_nodes));
        if (ask.type != ASK_LOCAL)
            request->types |= ask.type >= 0 ? SLOT_BIT(ask.type) : types;
        request->untyped |= ask.type == ASK_ANY;
        request->shared |= ask.shared;
        request->asks[request->count++] = ask;
    }
    choose_lead(request);
}

uint64_t request_chosen(const struct request *request, int index)
{
    uint64_t slots = 0;

    for (size_t i = 0; i < request->count; i++) {
        const gres_job_state_t *gres = request->asks[i].gres;

        if (gres->gres_bit_select && (uint32_t)index < gres->total_node_cnt)
            slots |= layout_read(nodes_layout(index), request->asks[i].whole,
                                 gres->gres_bit_select[index]);
    }
    return slots;
}
