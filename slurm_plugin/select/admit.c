/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A job gets local GPUs if it can, or else one pool type, and a mixture only
 * when nothing else lets it start. It preempts only when nothing is free. */
#include "slurm_plugin/select/admit.h"

#include <string.h>

#include "slurm_plugin/select/asks.h"
#include "slurm_plugin/select/hetjob.h"
#include "slurm_plugin/select/limits.h"
#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/picky.h"
#include "slurm_plugin/select/plans.h"
#include "slurm_plugin/select/preempt.h"
#include "slurm_plugin/select/steer.h"

struct kinds {
    struct kind list[CONF_TYPES_MAX + 2];
    size_t count;
};

static void list_kinds(struct kinds *kinds, const struct request *request)
{
    const bool local = nodes_have_local(request->lead) || !request->lead_types;
    const struct kind all = {.local = local, .types = request->types};
    const uint64_t others = request->types & ~request->lead_types;

    kinds->count = 0;
    if (request->lead_count == 1 && local)
        kinds->list[kinds->count++] = (struct kind){true, others};
    if (request->lead_count == 1)
        FOR_SLOTS (type, request->lead_types)
            kinds->list[kinds->count++] =
                (struct kind){.types = SLOT_BIT(type) | others};
    if (kinds->count != 1)
        kinds->list[kinds->count++] = all;
}

static bool could_ever_run(const struct test *test)
{
    static int *room;

    room = scratch(room, pool_group_count(state.pool), sizeof(*room));
    const struct budget budget = {
        .kind = {.local = true, .types = test->request.types},
        .view = POOL_EVER,
        .room = room,
    };

    pool_room(state.pool, POOL_EVER, room);
    if (!test->wishes || !asks_borrows(test->job))
        for (int i = 0; i < (int)pool_group_count(state.pool); i++)
            room[i] -= pool_owned(state.pool, i);
    return search(test, &budget, test->nodes);
}

/* Without `blocked`, limits do not count. */
static bool try_kinds(const struct test *test, const struct kinds *kinds,
                      struct blocked *blocked)
{
    struct outlook outlook;
    bool found = false;

    plans_outlook(&outlook, test->job, false);
    for (size_t i = 0; !found && i < kinds->count; i++) {
        const struct budget budget = {.kind = kinds->list[i],
                                      .view = POOL_NOW,
                                      .room = outlook.now,
                                      .lasting = outlook.lasting};

        found = test->candidates ? search(test, &budget, test->nodes)
                                 : steer_search(test, &budget);
        found = found && (!blocked || limits_allow(test, budget.kind, blocked));
    }
    plans_outlook_free(&outlook);
    return found;
}

static bool start_by_preempting(const struct test *test,
                                const struct kinds *kinds,
                                struct blocked *blocked)
{
    slurm_list *jobs = preempt_lift(test->job);

    if (!jobs && !test->candidates)
        return false;
    const bool found = try_kinds(test, kinds, blocked) &&
                       (!jobs || preempt_choose(test, jobs));
    preempt_restore();
    FREE_NULL_LIST(jobs);
    return found;
}

static bool start_elsewhere(const struct test *test, const struct kinds *kinds,
                            struct blocked *blocked)
{
    struct test elsewhere = *test;

    elsewhere.nodes = nodes_unshunned(test->nodes);
    const bool found = elsewhere.nodes && try_kinds(&elsewhere, kinds, blocked);
    FREE_NULL_BITMAP(elsewhere.nodes);
    return found;
}

static bool start_now(const struct test *test, const struct kinds *kinds)
{
    struct test peaceful = *test;
    struct blocked blocked = {.type = -1};

    peaceful.candidates = nullptr;
    if (start_elsewhere(&peaceful, kinds, &blocked) ||
        try_kinds(&peaceful, kinds, &blocked) ||
        start_by_preempting(test, kinds, &blocked))
        return true;
    if (blocked.type >= 0) {
        const struct kinds one = {{blocked.kind}, 1};

        if (try_kinds(&peaceful, &one, nullptr)) {
            limits_blame(test, blocked.type);
            link_settle_soon();
            return true;
        }
    }
    search_discard(test);
    state.starved = true;
    return false;
}

/* When the last search's nodes and its devices are free together. */
static time_t first_start(const struct test *test,
                          const struct outlook *outlook, const int *need,
                          time_t now)
{
    time_t start = MAX(test->job->start_time, TEST_NOT_BEFORE(&test->extra));
    int port = -1;
    int count = 0;

    if (fit.claim.view == POOL_NOW && start <= now)
        return now;
    start = MAX(start, now + 1);
    for (size_t i = 0; fit.claim.view != POOL_NOW && i < fit.claim.count; i++) {
        const struct pool_share *share = &fit.claim.shares[i];

        count = share->count + (share->port == port ? count : 0);
        port = share->port;
        start = MAX(start, plans_port_free(port, count, now));
    }
    return timeline_fit(&outlook->timeline, start, plans_duration(test->job),
                        need);
}

/* A job takes whichever nodes are free first, so those of a distant plan are a
 * guess, and a wrong one takes warm devices from other jobs for nothing. */
static bool nodes_are_known(const struct test *test, time_t wait)
{
    bitstr_t *required = test->job->details->req_node_bitmap;

    return wait <= NEAR_SECONDS || bit_super_set(test->nodes, fit.nodes) ||
           (required && bit_super_set(fit.nodes, required));
}

/* The best that the kinds tried so far have to offer. */
struct forecast {
    time_t start;
    bitstr_t *nodes;
    slurm_list *victims;
    int *need;
    bool idle; /* its devices are free, and it waits for nodes at most */
};

static void forecast_kind(const struct test *test, struct kind kind,
                          const struct outlook *outlook, struct forecast *best)
{
    const struct budget at_once = {kind, POOL_NOW, outlook->now,
                                   outlook->lasting, nullptr};
    const struct budget later = {kind, POOL_LATER, outlook->later,
                                 outlook->lasting, nullptr};
    const bool now_only = test->job->bit_flags & TEST_NOW_ONLY;

    if (!search(test, &at_once, test->nodes) &&
        (now_only || !kind.types || !search(test, &later, test->nodes)))
        return;
    const time_t now = time(nullptr);
    int *need = group_array();
    search_need(need);
    const time_t start = first_start(test, outlook, need, now);
    if (start == TIMELINE_NEVER || (best->nodes && start >= best->start)) {
        xfree(need);
        return;
    }
    /* Its devices are idle and it waits only for nodes, so they can move. */
    if (outlook->first && fit.claim.view == POOL_NOW && start > now &&
        (test->job->bit_flags & BACKFILL_TEST) &&
        nodes_are_known(test, start - now) &&
        state.conf->broker.steering == CONF_ON)
        plans_hint(test->job);
    xfree(best->need);
    FREE_NULL_BITMAP(best->nodes);
    FREE_NULL_LIST(best->victims);
    *best = (struct forecast){start, fit.nodes, fit.victims, need,
                              fit.claim.view == POOL_NOW};
    fit.nodes = nullptr;
    fit.victims = nullptr;
}

static bool start_some_time(const struct test *test, const struct kinds *kinds)
{
    job_record_t *job = test->job;
    const time_t before = job->start_time;
    slurm_list *lifted = preempt_lift(job);
    struct forecast best = {};
    struct outlook outlook;

    plans_outlook(&outlook, job, true);
    for (size_t i = 0; i < kinds->count; i++)
        if (!best.nodes || best.start > time(nullptr))
            forecast_kind(test, kinds->list[i], &outlook, &best);
    job->start_time = best.nodes ? best.start : before;
    state.starved |= !best.nodes || best.start > time(nullptr);
    if (!best.nodes)
        plans_give_up(job);
    else if (best.idle && plans_is_beyond_window(best.start))
        plans_drop(job);
    else
        plans_record(job, &outlook, best.need);
    plans_outlook_free(&outlook);
    if (lifted)
        preempt_restore();
    FREE_NULL_LIST(lifted);
    if (!best.nodes)
        return false;
    xfree(best.need);
    FREE_NULL_BITMAP(fit.nodes);
    FREE_NULL_LIST(fit.victims);
    fit.nodes = best.nodes;
    fit.victims = best.victims;
    return true;
}

static bool admit_by_counts(const struct test *test)
{
    struct kinds kinds;

    list_kinds(&kinds, &test->request);
    if (test->mode == SELECT_MODE_TEST_ONLY)
        return could_ever_run(test) && hetjob_could_fit(test->job);
    const bool found = test->mode == SELECT_MODE_RUN_NOW
                           ? start_now(test, &kinds)
                           : start_some_time(test, &kinds);
    if (!found || (test->mode == SELECT_MODE_WILL_RUN &&
                   test->job->start_time > time(nullptr)))
        asks_yield(test);
    return found;
}

int admit(const struct test *test, slurm_list **victims)
{
    if (!(test->wishes ? picky_admit(test, admit_by_counts)
                       : admit_by_counts(test)))
        return fit.refusal;
    if (test->mode == SELECT_MODE_RUN_NOW && asks_hold_back(test)) {
        search_discard(test);
        state.starved = true;
        return SLURM_ERROR;
    }
    bit_copybits(test->nodes, fit.nodes);
    if (victims && fit.victims) {
        FREE_NULL_LIST(*victims);
        *victims = fit.victims;
        fit.victims = nullptr;
    }
    return SLURM_SUCCESS;
}
