/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Backfill reserves nodes, and knows nothing of the pool. So each start that it
 * plans also reserves devices here, against every job of lower priority in any
 * partition. The components of a heterogeneous job reserve against each other,
 * and start together. */
#include "slurm_plugin/select/plans.h"

#include <string.h>

#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/runs.h"
#include "slurm_plugin/select/search.h"

/* Backfill renews a plan in each cycle that reaches the job. */
enum {
    PLAN_SECONDS = 600
};

struct plan {
    uint32_t job_id, het_job_id, tier;
    time_t start, duration, made;
    struct plan *next;
    int need[];
};

static struct plan *plans;
static json_t *hint; /* the last one sent, unless withdrawn */

time_t plans_duration(const job_record_t *job)
{
    const part_record_t *partition = job->part_ptr;
    uint32_t minutes = job->time_limit;

    if (minutes == NO_VAL && partition)
        minutes = partition->default_time != NO_VAL ? partition->default_time
                                                    : partition->max_time;
    return minutes >= NO_VAL ? YEAR_SECONDS : (time_t)MAX(minutes, 1) * 60;
}

static uint32_t tier_of(const job_record_t *job)
{
    return job->part_ptr ? job->part_ptr->priority_tier : 0;
}

static void send_hint(uint32_t job_id, json_t *demand)
{
    json_t *message = json_pack("{s:s, s:I, s:o}", "op", "hint", "job",
                                (json_int_t)job_id, "demand", demand);

    if (!json_equal(message, hint))
        link_send(json_deep_copy(message));
    json_decref(hint);
    hint = message;
}

void plans_hint(const job_record_t *job)
{
    const struct conf *pool = state.conf;
    json_t *demand = json_array();

    for (size_t i = 0; i < fit.claim.count; i++) {
        const struct pool_share *share = &fit.claim.shares[i];
        const struct conf_port *port = &pool->ports[share->port];

        json_array_append_new(
            demand, json_pack("{s:s, s:s, s:s, s:i}", "node",
                              pool->nodes[port->node].name, "type",
                              pool->types[share->type].section.name, "fabric",
                              pool->fabrics[port->fabric].section.name, "count",
                              share->count));
    }
    send_hint(job->job_id, demand);
}

static void remove_plan(struct plan **link)
{
    struct plan *plan = *link;

    if (json_integer_value(json_object_get(hint, "job")) == plan->job_id)
        send_hint(plan->job_id, json_array());
    *link = plan->next;
    xfree(plan);
}

void plans_clear(void)
{
    while (plans)
        remove_plan(&plans);
}

static bool are_siblings(const struct plan *plan, const job_record_t *job)
{
    return job->het_job_id && plan->het_job_id == job->het_job_id;
}

void plans_drop(const job_record_t *job, bool whole)
{
    for (struct plan **link = &plans; *link;) {
        if ((*link)->job_id == job->job_id ||
            (whole && are_siblings(*link, job)))
            remove_plan(link);
        else
            link = &(*link)->next;
    }
}

void plans_record(const job_record_t *job, time_t start, const int *need)
{
    const size_t size = pool_group_count(state.pool) * sizeof(*need);
    struct plan *plan = NULL;

    for (struct plan *other = plans; other; other = other->next) {
        if (other->job_id == job->job_id)
            plan = other;
        else if (are_siblings(other, job))
            other->start = MAX(other->start, start);
    }
    if (!plan) {
        plan = xmalloc(sizeof(*plan) + size);
        plan->next = plans;
        plans = plan;
    }
    plan->job_id = job->job_id;
    plan->het_job_id = job->het_job_id;
    plan->tier = tier_of(job);
    plan->start = start;
    plan->duration = plans_duration(job);
    plan->made = time(NULL);
    memcpy(plan->need, need, size);
}

/* A job that waits for anything but its turn holds nothing back. */
static bool waits_for_resources(const job_record_t *job)
{
    return job && IS_JOB_PENDING(job) && job->priority > 0 &&
           (job->state_reason == WAIT_NO_REASON ||
            job->state_reason == WAIT_PRIORITY ||
            job->state_reason == WAIT_RESOURCES ||
            job->state_reason == WAIT_NODE_NOT_AVAIL);
}

static bool goes_before(const struct plan *plan, const job_record_t *planned,
                        const job_record_t *job)
{
    if (plan->tier != tier_of(job))
        return plan->tier > tier_of(job);
    if (planned->priority != job->priority)
        return planned->priority > job->priority;
    return planned->job_id < job->job_id;
}

static void add_event(struct timeline *timeline, time_t time, int group,
                      int change)
{
    const size_t count = timeline->event_count;

    if (count > 0 && timeline->events[count - 1].time == time &&
        timeline->events[count - 1].group == group) {
        timeline->events[count - 1].change += change;
        return;
    }
    if ((count & (count - 1)) == 0)
        xrecalloc(timeline->events, 2 * count + 1, sizeof(*timeline->events));
    timeline->events[timeline->event_count++] =
        (struct timeline_event){.time = time, .group = group, .change = change};
}

static void add_plan(struct outlook *outlook, int *room,
                     const struct plan *plan, const job_record_t *planned,
                     const job_record_t *job)
{
    const bool sibling = are_siblings(plan, job);
    const time_t start = MAX(MAX(plan->start, planned->start_time), time(NULL));

    if (!sibling && !goes_before(plan, planned, job))
        return;
    outlook->first = false;
    for (int group = 0; group < (int)pool_group_count(state.pool); group++) {
        const int need = plan->need[group];

        if (sibling) {
            room[group] -= need;
            outlook->later[group] -= need;
        } else if (need) {
            add_event(&outlook->timeline, start, group, -need);
            add_event(&outlook->timeline, start + plan->duration, group, need);
        }
    }
}

static void add_plans(struct outlook *outlook, int *room,
                      const job_record_t *job)
{
    const time_t now = time(NULL);

    for (struct plan **link = &plans; *link;) {
        struct plan *plan = *link;
        const job_record_t *planned = find_job_record(plan->job_id);

        if (!planned || !IS_JOB_PENDING(planned) ||
            plan->made + PLAN_SECONDS < now) {
            remove_plan(link);
            continue;
        }
        if (planned != job && waits_for_resources(planned))
            add_plan(outlook, room, plan, planned, job);
        link = &plan->next;
    }
}

/* Whether a run is the last to leave one of its slots. */
static bool leaves_last(const struct run *run, time_t end, int node, int slot,
                        time_t now)
{
    bool behind = false;

    if (pool_slot_holders(state.pool, node, slot) == 1)
        return true;
    for (const struct run *other = runs_first(); other; other = other->next) {
        behind |= other == run;
        for (size_t i = 0; other != run && i < other->part_count; i++)
            if (!other->lifted && other->parts[i].node == node &&
                (other->parts[i].slots & SLOT_BIT(slot)) &&
                runs_end_time(other, now) + behind > end)
                return false;
    }
    return true;
}

/* With a port, the events are that port's slots, as group 0. */
static void add_runs(struct timeline *timeline, int port, time_t now)
{
    for (const struct run *run = runs_first(); run; run = run->next) {
        const time_t end = runs_end_time(run, now);

        for (size_t i = 0; !run->lifted && i < run->part_count; i++) {
            const int node = run->parts[i].node;

            FOR_SLOTS (slot, run->parts[i].slots) {
                int group = pool_slot_group(state.pool, node, slot);

                if (port >= 0)
                    group =
                        pool_slot_port(state.pool, node, slot) == port ? 0 : -1;
                if (group >= 0 && leaves_last(run, end, node, slot, now))
                    add_event(timeline, end, group, 1);
            }
        }
    }
    timeline_sort(timeline);
}

time_t plans_port_free(int port, int count, time_t now)
{
    const int room = pool_port_room(state.pool, POOL_NOW, port);
    int scratch = 0;
    struct timeline timeline = {
        .room = &room, .scratch = &scratch, .group_count = 1};

    if (room >= count)
        return now;
    add_runs(&timeline, port, now);
    const time_t start = timeline_fit(&timeline, now, 1, &count);
    xfree(timeline.events);
    return MAX(start, now);
}

void plans_outlook(struct outlook *outlook, const job_record_t *job,
                   bool with_timeline)
{
    const time_t now = time(NULL);
    int *room = group_array();

    *outlook = (struct outlook){
        .timeline = {.room = room,
                     .scratch = group_array(),
                     .group_count = pool_group_count(state.pool)},
        .now = group_array(),
        .later = group_array(),
        .first = true,
    };
    pool_room(state.pool, POOL_NOW, room);
    pool_room(state.pool, POOL_LATER, outlook->later);
    add_plans(outlook, room, job);
    if (with_timeline || outlook->timeline.event_count > 0)
        add_runs(&outlook->timeline, -1, now);
    const time_t start = time(NULL);
    timeline_room(&outlook->timeline, start, start + plans_duration(job),
                  outlook->now);
    /* What a job frees in the next second is not there yet. */
    for (size_t group = 0; group < outlook->timeline.group_count; group++)
        outlook->now[group] = MIN(outlook->now[group], room[group]);
}

void plans_outlook_free(struct outlook *outlook)
{
    void *room = (void *)outlook->timeline.room;

    xfree(room);
    xfree(outlook->timeline.scratch);
    xfree(outlook->timeline.events);
    xfree(outlook->now);
    xfree(outlook->later);
}
