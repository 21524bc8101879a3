/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Who may preempt whom is Slurm's decision alone. A job is a victim only if the
 * preemptor cannot do without its devices. */
#include "slurm_plugin/select/preempt.h"

#include "slurm_plugin/select/plans.h"
#include "slurm_plugin/select/runs.h"

/* Slurm looks for victims on the nodes of the job's partition only. */
static slurm_list *find_anywhere(job_record_t *job)
{
    part_record_t *own = job->part_ptr;
    part_record_t everywhere = *own;

    everywhere.node_bitmap = bit_alloc(node_record_count);
    bit_not(everywhere.node_bitmap);
    job->part_ptr = &everywhere;
    slurm_list *jobs = slurm_find_preemptable_jobs(job);
    job->part_ptr = own;
    FREE_NULL_BITMAP(everywhere.node_bitmap);
    return jobs;
}

/* A suspended job keeps its GPUs. */
static int keeps_devices(void *job, void *)
{
    const uint16_t mode = slurm_job_preempt_mode(job);

    return mode != PREEMPT_MODE_REQUEUE && mode != PREEMPT_MODE_CANCEL;
}

/* True if the job, or a component that it leads, holds slots. */
static bool lift_job(const job_record_t *job, bool lifted)
{
    bool found = false;

    for (struct run *run = runs_first(); run; run = run->next) {
        const job_record_t *holder =
            job->het_job_id ? find_job_record(run->job_id) : nullptr;

        if (run->job_id == job->job_id ||
            (holder && holder->het_job_id == job->het_job_id)) {
            runs_lift(run, lifted);
            found = true;
        }
    }
    return found;
}

static int lift_or_skip(void *job, void *)
{
    return !lift_job(job, true);
}

static void lift_completing(bool lifted)
{
    for (struct run *run = runs_first(); run; run = run->next)
        if (run->stopping)
            runs_lift(run, lifted);
}

slurm_list *preempt_lift(job_record_t *job)
{
    if (!slurm_preemption_enabled() || !IS_JOB_PENDING(job) || !job->part_ptr)
        return nullptr;
    slurm_list *jobs = find_anywhere(job);
    if (!jobs)
        return nullptr;
    list_delete_all(jobs, keeps_devices, nullptr);
    list_delete_all(jobs, lift_or_skip, nullptr);
    if (list_is_empty(jobs))
        FREE_NULL_LIST(jobs);
    else
        lift_completing(true);
    return jobs;
}

void preempt_restore(void)
{
    for (struct run *run = runs_first(); run; run = run->next)
        runs_lift(run, false);
}

static bool still_fits(const struct test *test)
{
    struct outlook outlook;

    plans_outlook(&outlook, test->job, false);
    const struct budget budget = {
        .view = POOL_NOW, .room = outlook.now, .lasting = outlook.lasting};
    const bool fits = search_recheck(test, &budget);
    plans_outlook_free(&outlook);
    return fits;
}

static int is_same(void *a, void *b)
{
    return a == b;
}

static int frees_devices(void *job, void *unused)
{
    return !keeps_devices(job, unused);
}

bool preempt_choose(const struct test *test, slurm_list *jobs)
{
    slurm_list *last_first = list_create(nullptr);

    FOR_EACH (job_record_t, job, jobs)
        if (!fit.victims || !list_find_first(fit.victims, is_same, job))
            list_prepend(last_first, job);
    FOR_EACH (job_record_t, job, last_first) {
        lift_job(job, false);
        if (still_fits(test))
            continue;
        lift_job(job, true);
        if (!fit.victims)
            fit.victims = list_create(nullptr);
        list_append(fit.victims, job);
    }
    FREE_NULL_LIST(last_first);
    lift_completing(false);
    /* Slurm starts the job at once unless it has to wait for a victim. */
    return still_fits(test) ||
           (fit.victims &&
            list_find_first(fit.victims, frees_devices, nullptr));
}
