/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A job holds a node's slots until it has left that node, epilog included.
 * Slurm calls no plugin at that moment, so completing jobs are looked at before
 * each decision, and by the link's thread. */
#include "slurm_plugin/select/runs.h"

#include <string.h>

#include "slurm_plugin/select/asks.h"
#include "slurm_plugin/select/link.h"
#include "slurm_plugin/select/nodes.h"
#include "slurm_plugin/select/search.h"

enum {
    /* A job's new credential must be younger than the old one's revocation. */
    REQUEUE_SECONDS = 2,
    /* Time for a step to print the cause, and for srun to exit by itself. */
    FAIL_SECONDS = 3,
    ACCOUNT_MAX = 256, /* bytes; without accounting, users choose the name */
};

static struct run *runs;
static size_t unsettled; /* runs that are stopping or about to be failed */

struct run *runs_first(void)
{
    return runs;
}

static bool is_unsettled(const struct run *run)
{
    return run->stopping || run->fail_at;
}

bool runs_need_reaping(void)
{
    return unsettled > 0;
}

static struct run *find(uint32_t job_id)
{
    struct run *run = runs;

    while (run && run->job_id != job_id)
        run = run->next;
    return run;
}

static void tell(const struct run *run, const char *op)
{
    link_send(json_pack("{s:s, s:s}", "op", op, "run", run->name));
}

/* Moves out of *slots those that come from the same place as the first. */
static json_t *describe_slots(const struct run *run, int node, uint64_t *slots)
{
    const struct conf *pool = state.conf;
    const int first = __builtin_ctzll(*slots);
    const int type = pool_slot_type(state.pool, node, first);
    const int port = pool_slot_port(state.pool, node, first);
    json_t *list = json_array();

    FOR_SLOTS (slot, *slots) {
        if (pool_slot_type(state.pool, node, slot) == type &&
            pool_slot_port(state.pool, node, slot) == port) {
            json_array_append_new(list, json_integer(slot));
            *slots &= ~SLOT_BIT(slot);
        }
    }
    return json_pack("{s:s, s:s, s:s*, s:o}", "node", pool->nodes[node].name,
                     "type", pool->types[type].section.name, "fabric",
                     run->adopted
                         ? nullptr
                         : pool->fabrics[pool->ports[port].fabric].section.name,
                     "slots", list);
}

/* An account that is not UTF-8 is left out. */
static void announce(const struct run *run)
{
    json_t *demand = json_array();

    for (size_t i = 0; i < run->part_count; i++)
        for (uint64_t slots = run->parts[i].slots; slots;)
            json_array_append_new(
                demand, describe_slots(run, run->parts[i].node, &slots));
    json_t *message = json_pack(
        "{s:s, s:s, s:I, s:I, s:I, s:o, s:o*, s:I}", "op", "run", "run",
        run->name, "job", (json_int_t)run->job_id, "uid",
        (json_int_t)run->user_id, "epoch", run->epoch, "demand", demand,
        "account", json_string(run->account), "ends", (json_int_t)run->ends);
    json_object_update_new(message, json_deep_copy(run->offer));
    link_send(message);
}

void runs_announce(void)
{
    for (const struct run *run = runs; run; run = run->next) {
        announce(run);
        if (run->stopping)
            tell(run, "stop");
    }
}

/* `offset` counts among the job's own nodes. */
static uint64_t allocated_slots(const job_record_t *job, int index, int offset)
{
    const struct layout *layout = nodes_layout(index);
    uint64_t slots = 0;

    FOR_EACH (const gres_state_t, gres, job->gres_list_alloc) {
        const gres_job_state_t *given = gres->gres_data;

        if (given->gres_bit_alloc && (uint32_t)offset < given->node_cnt)
            slots |= layout_read(layout, gres, given->gres_bit_alloc[offset]);
    }
    return slots & layout_slots(layout);
}

/* The port that the last search claimed for one more slot, or -1. */
static int claimed_port(int node, int slot, int type)
{
    if (pool_held(state.pool, node) & SLOT_BIT(slot))
        return -1;
    for (size_t i = 0; i < fit.claim.count; i++) {
        struct pool_share *share = &fit.claim.shares[i];

        if (share->type == type && share->count > 0 &&
            state.conf->ports[share->port].node == node) {
            share->count--;
            return share->port;
        }
    }
    return -1;
}

static struct run *add_run(const job_record_t *job, bool adopted)
{
    struct run *run = xmalloc(sizeof(*run));

    /* A job that is requeued counts its restart while it still completes. */
    run->restarts = job->restart_cnt - (IS_JOB_PENDING(job) ? 1 : 0);
    snprintf(run->name, sizeof(run->name), "%u.%u.%lld", job->job_id,
             run->restarts, (long long)job->start_time);
    run->job_id = job->job_id;
    run->user_id = job->user_id;
    run->account = xstrndup(job->account, ACCOUNT_MAX);
    run->epoch = adopted ? 0 : fit.epoch;
    run->adopted = adopted;
    run->offer = adopted ? asks_recall(job) : asks_take();
    run->ends = job->end_time;
    run->next = runs;
    runs = run;
    return run;
}

/* True if any of the slots is new to the run. */
static bool add_slots(struct run *run, int index, uint64_t slots, bool fresh)
{
    const struct layout *layout = nodes_layout(index);
    size_t i = fresh ? run->part_count : 0;

    while (i < run->part_count && run->parts[i].node != layout->node)
        i++;
    if (i == run->part_count) {
        xrecalloc(run->parts, ++run->part_count, sizeof(*run->parts));
        run->parts[i] = (struct part){.node = layout->node};
    }
    slots &= ~run->parts[i].slots;
    run->parts[i].slots |= slots;
    FOR_SLOTS (slot, slots) {
        const int type = layout_type(layout, slot);

        pool_hold(state.pool, layout->node, slot, type,
                  fresh ? claimed_port(layout->node, slot, type) : -1);
    }
    return slots != 0;
}

static struct run *take_slots(job_record_t *job, struct run *run, bool fresh)
{
    bool changed = false;
    int offset = 0;

    if (!job->gres_list_alloc || !job->job_resrcs ||
        !job->job_resrcs->node_bitmap)
        return run;
    FOR_NODES (index, job->job_resrcs->node_bitmap) {
        const uint64_t slots = allocated_slots(job, index, offset++);

        if (slots && !run)
            run = add_run(job, !fresh);
        if (slots)
            changed |= add_slots(run, index, slots, fresh);
    }
    if (changed)
        announce(run);
    return run;
}

void runs_start(job_record_t *job)
{
    take_slots(job, nullptr, true);
}

static void stop(struct run *run)
{
    if (run->stopping)
        return;
    unsettled += !is_unsettled(run);
    run->stopping = true;
    tell(run, "stop");
}

void runs_adopt(job_record_t *job)
{
    const bool active = IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job);

    if (!job->gres_list_alloc || !(active || IS_JOB_COMPLETING(job)))
        return;
    struct run *run = find(job->job_id);
    if (active || !run)
        run = take_slots(job, run, false);
    if (run && !active)
        stop(run);
}

/* slurmstepd may requeue a borrower before the broker asks. */
static bool may_be_our_requeue(const job_record_t *job)
{
    const struct run *run = find(job->job_id);

    return run && (run->requeued || asks_borrows(job));
}

/* `scontrol suspend` takes a job's priority, and only a resume gives it back.
 * Such a job ends when it was suspended. A hold has a reason, though with
 * whole_hetjob only in one component, and `scontrol requeuehold` sets its own
 * after this. */
static void undo_suspension(job_record_t *job)
{
    if (job->priority > 0 || !(job->job_state & JOB_REQUEUE) ||
        job->end_time != job->suspend_time || job->state_reason == WAIT_HELD ||
        job->state_reason == WAIT_HELD_USER)
        return;
    const job_record_t *leader =
        job->het_job_id ? find_job_record(job->het_job_id) : nullptr;
    bool ours = may_be_our_requeue(job);

    if (leader && leader->het_job_list)
        FOR_EACH (const job_record_t, component, leader->het_job_list)
            ours |= may_be_our_requeue(component);
    if (ours)
        set_job_prio(job);
}

void runs_stop(job_record_t *job)
{
    struct run *run = job->gres_list_alloc ? find(job->job_id) : nullptr;

    undo_suspension(job);
    if (run)
        stop(run);
}

void runs_lift(struct run *run, bool lifted)
{
    for (size_t i = 0; run->lifted != lifted && i < run->part_count; i++) {
        const int node = run->parts[i].node;

        FOR_SLOTS (slot, run->parts[i].slots) {
            if (lifted)
                pool_release(state.pool, node, slot);
            else
                pool_hold(state.pool, node, slot,
                          pool_slot_type(state.pool, node, slot),
                          pool_slot_port(state.pool, node, slot));
        }
    }
    run->lifted = lifted;
}

/* Releases the parts on nodes outside `kept`, which may be NULL. */
static bool keep_nodes(struct run *run, bitstr_t *kept)
{
    const size_t before = run->part_count;

    for (size_t i = before; i-- > 0;) {
        const struct part part = run->parts[i];
        const int index = nodes_index(part.node);

        if (kept && index >= 0 && index < bit_size(kept) &&
            bit_test(kept, index))
            continue;
        FOR_SLOTS (slot, part.slots)
            pool_release(state.pool, part.node, slot);
        run->parts[i] = run->parts[--run->part_count];
    }
    if (run->part_count > 0 && run->part_count < before)
        announce(run);
    return run->part_count < before;
}

static void remove_run(struct run **link)
{
    struct run *run = *link;

    *link = run->next;
    unsettled -= is_unsettled(run);
    xfree(run->parts);
    xfree(run->account);
    json_decref(run->offer);
    xfree(run);
}

void runs_clear(void)
{
    while (runs)
        remove_run(&runs);
}

void runs_drop_node(const job_record_t *job, int index)
{
    struct run *run = find(job->job_id);

    if (!run)
        return;
    bitstr_t *kept = bit_alloc(node_record_count);
    bit_not(kept);
    bit_clear(kept, index);
    keep_nodes(run, kept);
    FREE_NULL_BITMAP(kept);
    if (run->part_count == 0)
        stop(run);
}

static bool is_active(const struct run *run, const job_record_t *job)
{
    return job && (IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job)) &&
           job->restart_cnt == run->restarts;
}

/* Slurm makes a requeued job wait out its old credential: two minutes. Ours
 * waits that long only once it has been requeued again and again. */
static void hurry_requeued(job_record_t *job)
{
    if (job && IS_JOB_PENDING(job) && job->details) {
        const int seconds = REQUEUE_SECONDS << MIN(job->restart_cnt / 2, 6);

        job->details->begin_time = time(nullptr) + seconds;
        last_job_update = time(nullptr);
        link_wake_later(REQUEUE_SECONDS + 1);
    }
}

static void hurry_components(job_record_t *job)
{
    const job_record_t *leader =
        job && job->het_job_id ? find_job_record(job->het_job_id) : nullptr;

    hurry_requeued(job);
    if (leader)
        FOR_EACH (job_record_t, component, leader->het_job_list)
            hurry_requeued(component);
}

/* Slurm calls the plugin back from inside these. */
static bool requeue_unlocked(job_record_t *job)
{
    job_record_t *leader =
        job->het_job_id ? find_job_record(job->het_job_id) : nullptr;

    pthread_mutex_unlock(&state.lock);
    const bool done = controller_requeue(leader ? leader : job);
    pthread_mutex_lock(&state.lock);
    return done;
}

static void fail_if_due(struct run *run, job_record_t *job)
{
    if (!run->fail_at || time(nullptr) < run->fail_at)
        return;
    pthread_mutex_unlock(&state.lock);
    controller_fail(job);
    pthread_mutex_lock(&state.lock);
}

bool runs_reap(bool all)
{
    bool released = false;

    for (struct run **link = &runs; (all || unsettled) && *link;) {
        struct run *run = *link;
        job_record_t *job =
            all || run->stopping ? find_job_record(run->job_id) : nullptr;

        if (all && is_active(run, job))
            fail_if_due(run, job);
        else if (all)
            stop(run);
        const bool completing = job && IS_JOB_COMPLETING(job);
        run->requeued |= job && IS_JOB_PENDING(job) && asks_borrows(job);
        if (run->stopping)
            released |=
                keep_nodes(run, completing ? job->node_bitmap_cg : nullptr);
        if (run->part_count > 0 || (run->requeued && completing)) {
            link = &run->next;
            continue;
        }
        if (run->requeued)
            hurry_components(job);
        tell(run, "end");
        remove_run(link);
    }
    return released;
}

static void fail_job(struct run *run, job_record_t *job, const char *reason)
{
    xfree(job->system_comment);
    job->system_comment = xstrdup_printf("hotgres: %s", reason);
    last_job_update = time(nullptr);
    for (size_t i = 0; i < run->part_count; i++)
        nodes_shun(run->parts[i].node);
    run->requeued = true; /* for runs_stop() */
    if (!job->batch_flag || !requeue_unlocked(job))
        run->requeued = false;
    slurm_info("hotgres: job %u %s: %s", run->job_id,
               run->requeued ? "is requeued" : "fails", reason);
    if (run->requeued)
        return;
    srun_user_message(job, job->system_comment);
    unsettled += !is_unsettled(run);
    run->fail_at = time(nullptr) + FAIL_SECONDS;
}

void runs_fail(const char *name, const char *reason)
{
    struct run *run = runs;

    while (run && strcmp(run->name, name) != 0)
        run = run->next;
    job_record_t *job = run ? find_job_record(run->job_id) : nullptr;
    if (job && is_active(run, job) && !run->fail_at)
        fail_job(run, job, reason);
    link_send(json_pack("{s:s, s:s}", "op", "handled", "run", name));
}

time_t runs_end_time(const struct run *run, time_t now)
{
    const job_record_t *job = find_job_record(run->job_id);
    time_t end = job && !run->stopping ? job->end_time : 0;

    if (end && IS_JOB_SUSPENDED(job) && job->suspend_time)
        end += now - job->suspend_time;
    return MAX(end, now + 1);
}
