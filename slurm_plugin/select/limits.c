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

static bool may_have(job_record_t *job, int type, uint64_t count)
{
    const int position = count ? tres_position(type) : -1;

    if (position < 0 || position >= slurmctld_tres_cnt)
        return true;
    uint64_t *tres = xcalloc((size_t)slurmctld_tres_cnt, sizeof(*tres));
    tres[position] = count;
    const bool allowed = acct_policy_job_runnable_post_select(job, tres, false);
    xfree(tres);
    return allowed;
}

static bool is_gres_limit(uint32_t reason)
{
    return (reason >= WAIT_ASSOC_GRP_GRES &&
            reason <= WAIT_ASSOC_MAX_GRES_MINS_PER_JOB) ||
           (reason >= WAIT_QOS_GRP_GRES && reason <= WAIT_QOS_MIN_GRES) ||
           reason == WAIT_QOS_MAX_GRES_PER_ACCT;
}

/* A refusal of another type has left its reason in the job, which would then
 * get no offer. Slurm clears it only when it checks a type that it tracks, and
 * in 22.05 not even then. */
static void forget_refusal(job_record_t *job)
{
    if (!is_gres_limit(job->state_reason))
        return;
    job->state_reason = WAIT_NO_REASON;
    xfree(job->state_desc);
}

bool limits_allow(const struct test *test, struct kind kind,
                  struct blocked *blocked)
{
    uint64_t counts[CONF_TYPES_MAX] = {};

    if (!(accounting_enforce & ACCOUNTING_ENFORCE_LIMITS) ||
        !test->request.untyped || test->request.shared ||
        !test->job->tres_req_cnt)
        return true;
    for (size_t i = 0; i < fit.claim.count; i++)
        counts[fit.claim.shares[i].type] += (uint64_t)fit.claim.shares[i].count;
    for (int type = 0; type < type_count(); type++) {
        if (may_have(test->job, type, counts[type]))
            continue;
        const uint64_t rivals =
            kind.types & request_types_of((int)state.conf->types[type].class);
        if (blocked->type < 0 && rivals == SLOT_BIT(type))
            *blocked = (struct blocked){type, kind};
        return false;
    }
    forget_refusal(test->job);
    return true;
}

void limits_blame(const struct test *test, int type)
{
    const struct conf_type *its = &state.conf->types[type];

    blamed_job = test->job->job_id;
    for (size_t i = 0; i < test->request.count; i++) {
        const struct ask *ask = &test->request.asks[i];

        if (ask->class == its->class && !ask->gres->type_name) {
            ask->gres->type_name = xstrdup(its->section.name);
            blamed_gres = ask->gres;
            return;
        }
    }
}

bool limits_undo(void)
{
    const job_record_t *job =
        blamed_job ? find_job_record(blamed_job) : nullptr;
    const bool blamed = blamed_job != 0;

    if (job) {
        FOR_EACH (const gres_state_t, gres, job->gres_list_req) {
            gres_job_state_t *request = gres->gres_data;

            if (request == blamed_gres && request->type_id == 0)
                xfree(request->type_name);
        }
    }
    blamed_job = 0;
    blamed_gres = nullptr;
    return blamed;
}
