/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm checks a typed limit only against a typed request. Here the type that
 * a job would get counts too, since it is accounted under that type. */
#include "slurm_plugin/select/limits.h"

#include <string.h>

static uint32_t blamed_job;
static const gres_job_state_t *blamed_gres;

static int tres_position(int type)
{
    const struct conf_type *its = &state.conf->types[type];
    slurmdb_tres_rec_t tres = {.type = "gres",
                               .name = xstrdup_printf("%s:%s",
                                                      class_names[its->class],
                                                      its->section.name)};
    const int position = assoc_mgr_find_tres_pos(&tres, false);

    xfree(tres.name);
    return position;
}

bool limits_allow(const struct test *test)
{
    job_record_t *job = test->job;
    uint64_t counts[CONF_TYPES_MAX] = {0};
    bool limited = false;

    if (!(accounting_enforce & ACCOUNTING_ENFORCE_LIMITS) ||
        !test->request.untyped || test->request.shared || !job->tres_req_cnt)
        return true;
    uint64_t *tres = xcalloc((size_t)slurmctld_tres_cnt, sizeof(*tres));
    for (size_t i = 0; i < fit.claim.count; i++)
        counts[fit.claim.shares[i].type] += (uint64_t)fit.claim.shares[i].count;
    for (int type = 0; type < type_count(); type++) {
        const int position = counts[type] ? tres_position(type) : -1;

        if (position >= 0 && position < slurmctld_tres_cnt) {
            tres[position] = counts[type];
            limited = true;
        }
    }
    const bool allowed =
        !limited || acct_policy_job_runnable_post_select(job, tres, false);
    xfree(tres);
    return allowed;
}

void limits_blame(const struct test *test, int type)
{
    gres_job_state_t *gres = test->request.asks[0].gres;

    blamed_job = test->job->job_id;
    if (!gres->type_name) {
        gres->type_name = xstrdup(state.conf->types[type].section.name);
        blamed_gres = gres;
    }
}

bool limits_undo(void)
{
    const job_record_t *job = blamed_job ? find_job_record(blamed_job) : NULL;
    const bool blamed = blamed_job != 0;

    if (job) {
        FOR_EACH (const gres_state_t, gres, job->gres_list_req) {
            gres_job_state_t *request = gres->gres_data;

            if (request == blamed_gres && request->type_id == 0)
                xfree(request->type_name);
        }
    }
    blamed_job = 0;
    blamed_gres = NULL;
    return blamed;
}
