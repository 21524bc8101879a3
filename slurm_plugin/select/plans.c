/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Backfill reserves nodes, and knows nothing of the pool. So each start that it
 * plans also reserves devices here, against every job behind it in any
 * partition. The components of a heterogeneous job reserve against each other,
 * and start together. */
#include "slurm_plugin/select/plans.h"

#include <string.h>

#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/runs.h"
#include "slurm_plugin/select/search.h"

enum {
    TASKS_MAX = 20, /* of an array: as many as backfill plans by default */
    WINDOW_MINUTES = 1440, /* backfill's default */
};

/* When it starts is in the job's record. Backfill clears that in each cycle, so
 * a plan that it has not renewed reserves nothing. */
struct plan {
    uint32_t job_id, het_job_id, priority;
    part_record_t *partition;
    bool hopeless; /* a component that does not fit beside the others */
    time_t start, duration;
    time_t delays[TASKS_MAX]; /* of each task of an array, after the first */
    int task_count;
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

static void send_hint(uint32_t job_id, json_t *demand)
{
    json_t *message = json_pack("{s:s, s:I, s:o}", "op", "hint", "job",
                                (json_int_t)job_id, "demand", demand);

    if (!json_equal(message, hint))
        link_send(json_deep_copy(message));
    json_decref(hint);
    hint = message;
}

json_t *plans_describe(const struct pool_share *shares, size_t count)
{
    const struct conf *pool = state.conf;
    json_t *demand = json_array();

    for (const struct pool_share *share = shares;
         share && share < shares + count; share++) {
        const struct conf_port *port = &pool->ports[share->port];

        json_array_append_new(
            demand, json_pack("{s:s, s:s, s:s, s:i}", "node",
                              pool->nodes[port->node].name, "type",
                              pool->types[share->type].section.name, "fabric",
                              pool->fabrics[port->fabric].section.name, "count",
                              share->count));
    }
    return demand;
}

void plans_hint(const job_record_t *job)
{
    send_hint(job->job_id, plans_describe(fit.claim.shares, fit.claim.count));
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

static struct plan **find_plan(const job_record_t *job)
{
    struct plan **link = &plans;

    while (*link && (*link)->job_id != job->job_id)
        link = &(*link)->next;
    return link;
}

void plans_drop(const job_record_t *job)
{
    struct plan **link = find_plan(job);

    if (*link)
        remove_plan(link);
}

static struct plan *renew_plan(const job_record_t *job)
{
    const size_t size =
        sizeof(struct plan) + pool_group_count(state.pool) * sizeof(int);
    struct plan **link = find_plan(job);

    if (!*link)
        *link = xmalloc(size);
    struct plan *plan = *link;
    struct plan *next = plan->next;
    memset(plan, 0, size);
    plan->next = next;
    plan->job_id = job->job_id;
    plan->het_job_id = job->het_job_id;
    plan->priority = job->priority;
    plan->partition = job->part_ptr;
    plan->duration = plans_duration(job);
    return plan;
}

void plans_give_up(const job_record_t *job)
{
    const struct plan *plan = *find_plan(job);

    if (job->het_job_id)
        renew_plan(job)->hopeless = true;
    else if (plan && plan->partition == job->part_ptr)
        plans_drop(job);
}

bool plans_is_beyond_window(time_t start)
{
    const char *given = xstrcasestr(slurm_conf.sched_params, "bf_window=");
    const long minutes =
        given ? strtol(strchr(given, '=') + 1, nullptr, 10) : WINDOW_MINUTES;

    return start > time(nullptr) + minutes * 60;
}

bool plans_job_waits(const job_record_t *job)
{
    return IS_JOB_PENDING(job) && job->priority > 0 &&
           (job->state_reason == WAIT_NO_REASON ||
            job->state_reason == WAIT_PRIORITY ||
            job->state_reason == WAIT_RESOURCES ||
            job->state_reason == WAIT_RESERVATION ||
            job->state_reason == WAIT_NODE_NOT_AVAIL);
}

static bool waits_for_resources(const job_record_t *job)
{
    return job->start_time && plans_job_waits(job);
}

bool plans_go_before(job_record_t *planned, part_record_t *partition,
                     uint32_t priority, job_record_t *job)
{
    job_queue_rec_t entries[] = {
        controller_queue_entry(planned, partition, priority),
        controller_queue_entry(job, job->part_ptr, job->priority),
    };
    job_queue_rec_t *first = &entries[0];
    job_queue_rec_t *second = &entries[1];

    return sort_job_queue2(&first, &second) < 0;
}

static bool goes_before(const struct plan *plan, job_record_t *planned,
                        job_record_t *job)
{
    return plans_go_before(planned, plan->partition, plan->priority, job);
}

static void add_event(struct timeline *timeline, time_t time, int group,
                      int change)
{
    const size_t count = timeline->event_count;

    if (count > 0 && timeline->events[count - 1].time == time &&
        (timeline->events[count - 1].change > 0) == (change > 0) &&
        timeline->events[count - 1].group == group) {
        timeline->events[count - 1].change += change;
        return;
    }
    if ((count & (count - 1)) == 0)
        xrecalloc(timeline->events, 2 * count + 1, sizeof(*timeline->events));
    timeline->events[timeline->event_count++] =
        (struct timeline_event){.time = time, .group = group, .change = change};
}

static void reserve(struct timeline *timeline, const struct plan *plan,
                    time_t start)
{
    for (int group = 0; group < (int)timeline->group_count; group++) {
        if (plan->need[group]) {
            add_event(timeline, start, group, -plan->need[group]);
            add_event(timeline, start + plan->duration, group,
                      plan->need[group]);
        }
    }
}

static int tasks_to_plan(const job_record_t *job)
{
    const job_array_struct_t *array = job->array_recs;
    int64_t tasks = array ? array->task_cnt : 1;

    if (array && array->max_run_tasks)
        tasks =
            MIN(tasks, (int64_t)array->max_run_tasks - array->tot_run_tasks);
    return (int)MAX(MIN(tasks, TASKS_MAX), 1);
}

/* A job of several partitions keeps the plan that is earliest, or else ranks
 * highest. */
void plans_record(job_record_t *job, struct outlook *outlook, const int *need)
{
    const struct plan *old = *find_plan(job);

    if (old && old->partition != job->part_ptr &&
        old->start <= job->start_time && goes_before(old, job, job))
        return;
    struct plan *plan = renew_plan(job);
    memcpy(plan->need, need, pool_group_count(state.pool) * sizeof(*need));
    plan->start = job->start_time;
    for (time_t start = plan->start; start != TIMELINE_NEVER;) {
        plan->delays[plan->task_count++] = start - plan->start;
        if (plan->task_count == tasks_to_plan(job))
            break;
        reserve(&outlook->timeline, plan, start);
        timeline_sort(&outlook->timeline);
        start = timeline_fit(&outlook->timeline, start, plan->duration, need);
    }
}

/* When all of a job's components start, or 0 if they cannot. */
static time_t joint_start(const job_record_t *planned)
{
    time_t start = planned->start_time;

    for (const struct plan *plan = plans; planned->het_job_id && plan;
         plan = plan->next) {
        if (are_siblings(plan, planned) && plan->hopeless)
            return 0;
        if (are_siblings(plan, planned))
            start = MAX(start, plan->start);
    }
    return start;
}

static void add_plan(struct outlook *outlook, int *room,
                     const struct plan *plan, job_record_t *planned,
                     job_record_t *job)
{
    if (are_siblings(plan, job)) {
        outlook->first = false;
        for (size_t group = 0; group < pool_group_count(state.pool); group++) {
            room[group] -= plan->need[group];
            outlook->later[group] -= plan->need[group];
        }
        return;
    }
    const time_t start =
        waits_for_resources(planned) ? joint_start(planned) : 0;
    if (!start || !goes_before(plan, planned, job))
        return;
    outlook->first = false;
    for (int task = 0; task < plan->task_count; task++)
        reserve(&outlook->timeline, plan,
                MAX(start, time(nullptr)) + plan->delays[task]);
}

static void add_plans(struct outlook *outlook, int *room, job_record_t *job)
{
    for (struct plan **link = &plans; *link;) {
        struct plan *plan = *link;
        job_record_t *planned = find_job_record(plan->job_id);

        if (!planned || !IS_JOB_PENDING(planned)) {
            remove_plan(link);
            continue;
        }
        if (planned != job)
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

/* By node, the held slots that stay held until `end`. NULL if no plan wants any
 * device before then, so that holding one longer costs nothing. */
static uint64_t *find_lasting(const struct timeline *timeline, time_t now,
                              time_t end)
{
    size_t i = 0;

    while (i < timeline->event_count && timeline->events[i].change > 0)
        i++;
    if (i == timeline->event_count || timeline->events[i].time >= end)
        return nullptr;
    uint64_t *lasting = xcalloc(state.conf->node_count + 1, sizeof(*lasting));
    for (const struct run *run = runs_first(); run; run = run->next)
        for (i = 0; i < run->part_count && runs_end_time(run, now) >= end; i++)
            lasting[run->parts[i].node] |= run->parts[i].slots;
    return lasting;
}

void plans_outlook(struct outlook *outlook, job_record_t *job,
                   bool with_timeline)
{
    const time_t now = time(nullptr);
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
    const time_t start = time(nullptr);
    timeline_room(&outlook->timeline, start, start + plans_duration(job),
                  outlook->now);
    outlook->lasting =
        find_lasting(&outlook->timeline, start, start + plans_duration(job));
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
    xfree(outlook->lasting);
}
