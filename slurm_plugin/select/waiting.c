/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Counts the jobs that wait only for their turn and could use the pool. A job
 * that is held, or waits for a dependency or a limit, is no demand. */
#include "slurm_plugin/select/waiting.h"

#include "common/net.h"
#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/plans.h"
#include "slurm_plugin/select/request.h"

enum {
    REPORT_MS = 4000
};

struct demand {
    json_int_t jobs, devices;
};

/* The entry after the last type is for jobs that name none. */
static void add_job(struct demand *demand, const job_record_t *job)
{
    const json_int_t tasks =
        job->array_recs ? MAX(job->array_recs->task_cnt, 1) : 1;
    struct request request;

    request_read(&request, job, job->details->min_nodes);
    for (size_t i = 0; i < request.count; i++) {
        const struct ask *ask = &request.asks[i];

        if (ask->type == ASK_LOCAL)
            continue;
        const int type = ask->type == ASK_ANY ? type_count() : ask->type;
        demand[type].jobs += tasks;
        demand[type].devices += tasks * ask->least;
    }
}

void waiting_report(void)
{
    static int64_t report_at;
    static bool was_empty = true;
    struct demand demand[CONF_TYPES_MAX + 1] = {};

    if (net_now() < report_at)
        return;
    report_at = net_now() + REPORT_MS;
    FOR_EACH (const job_record_t, job, job_list)
        if (job->gres_list_req && job->details && plans_job_waits(job))
            add_job(demand, job);
    json_t *list = json_array();
    for (int type = 0; type <= type_count(); type++)
        if (demand[type].jobs > 0)
            json_array_append_new(
                list, json_pack("{s:s?, s:I, s:I}", "type",
                                type < type_count()
                                    ? state.conf->types[type].section.name
                                    : nullptr,
                                "jobs", demand[type].jobs, "devices",
                                demand[type].devices));
    const bool empty = json_array_size(list) == 0;
    if (!empty || !was_empty)
        link_send(json_pack("{s:s, s:O}", "op", "waiting", "demand", list));
    was_empty = empty;
    json_decref(list);
}
