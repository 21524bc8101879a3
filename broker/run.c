/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A run is granted on all its nodes at once or on none, and by its deadline it
 * is either granted or failed with the cause. Its steps are denied only after
 * slurmctld has had the chance to requeue the job. */
#include "broker/circuits/circuits.h"
#include "broker/history.h"

struct run *run_get(struct core *core, const char *name, json_int_t job,
                    json_int_t uid)
{
    struct run *run = g_hash_table_lookup(core->runs, name);

    if (run)
        return run;
    run = g_new0(struct run, 1);
    run->task.kind = TASK_RUN;
    run->name = g_strdup(name);
    run->job = job;
    run->uid = uid;
    run->holds = g_ptr_array_new();
    g_hash_table_insert(core->runs, run->name, run);
    return run;
}

void run_free(struct core *core, struct run *run)
{
    while (run->holds->len > 0)
        hold_free(core, run->holds->pdata[0]);
    offer_free(core, run->offer);
    circuits_end(core, run);
    task_cancel(core, &run->task);
    g_hash_table_remove(core->runs, run->name);
    g_ptr_array_unref(run->holds);
    text_share(&run->account, nullptr);
    g_free(run->name);
    g_free(run->failure);
    g_free(run->denial);
    g_free(run);
}

void run_fail(struct core *core, struct run *run, const char *format, ...)
{
    va_list args;

    if (run->failure)
        return;
    va_start(args, format);
    g_autofree char *reason = g_strdup_vprintf(format, args);
    va_end(args);
    text_set(&run->failure, reason);
    g_warning("job %lld: %s", run->job, run->failure);
    history_abort(core, run);
    run->deadline = core->now + CONTROLLER_WAIT;
    FOR_EACH (struct hold, hold, run->holds)
        persist_hold(core, hold);
    task_wake(core, &run->task);
}

static void give_up(struct core *core, const struct run *run)
{
    offer_close(core, run->offer);
    FOR_EACH (struct hold, hold, run->holds)
        if (!hold->generation)
            hold_leave_leases(core, hold);
}

void run_deny(struct core *core, struct run *run, const char *reason)
{
    if (run->denial)
        return;
    text_set(&run->denial, reason);
    give_up(core, run);
    FOR_EACH (struct hold, hold, run->holds)
        task_wake(core, &hold->node->task);
}

bool run_awaits_grant(const struct run *run)
{
    FOR_EACH (struct hold, hold, run->holds)
        if (!hold->generation)
            return true;
    return false;
}

void run_end(struct core *core, struct run *run)
{
    run->ended = true;
    offer_close(core, run->offer);
    for (guint i = run->holds->len; i-- > 0;)
        hold_end(core, run->holds->pdata[i]);
    task_wake(core, &run->task);
}

/* Whether the device's contents are those of runs that this one shares with. */
static bool is_shared(const struct lease *lease, const struct hold *hold)
{
    FOR_EACH (struct hold, other, lease->holds)
        if (other->generation && hold_may_share(hold, other) &&
            (other->grant_sent || other->ending))
            return true;
    return false;
}

static const char *device_obstacle(const struct lease *lease,
                                   const struct hold *hold)
{
    const struct device *device = lease->device;

    if (device_is_ready(device, lease->host) && !lease->lost) {
        if (!device->dirty || is_shared(lease, hold))
            return nullptr;
        return "it has not been cleared";
    }
    if (device_in_doubt(device) || device->calling)
        return "the fabric has not confirmed its move";
    if (device->wiring == WIRING_LEAVING)
        return "its last host has not let go of it";
    if (device->host != lease->host)
        return "the host has no room for it, or its turn has not come";
    if (!device->sighting)
        return "the fabric attached it, but the host never saw it";
    return device->sighting->reason ? device->sighting->reason
                                    : "it is not ready";
}

static const char *obstacle(const struct hold *hold, const struct want *want)
{
    const struct lease *lease = want->lease;

    if (!hold->node->synced)
        return "its agent is not connected";
    if (!lease)
        return "an earlier job has not released the slot";
    if (lease->device)
        return device_obstacle(lease, hold);
    if (host_problem(lease->host, false))
        return host_problem(lease->host, false);
    return lease->trouble ? lease->trouble : "none is free";
}

static char *explain(const struct core *core, const struct hold *hold,
                     const struct want *want)
{
    const struct lease *lease = want->lease;

    if (core->store_problem)
        return g_strdup_printf("the broker cannot write its store: %s",
                               core->store_problem);
    if (lease && !lease->host->domain->up)
        return g_strdup_printf("fabric %s is down: %s",
                               lease->host->domain->conf->section.name,
                               lease->host->domain->problem);
    if (!lease || !lease->device)
        return g_strdup(obstacle(hold, want));
    return g_strdup_printf("%s: %s%s%s", lease->device->name,
                           obstacle(hold, want),
                           lease->trouble ? "; before that, " : "",
                           lease->trouble ? lease->trouble : "");
}

static void time_out(struct core *core, const struct hold *hold,
                     const struct want *want)
{
    g_autofree char *cause = explain(core, hold, want);

    run_fail(core, hold->run, "no %s for %s within %d s: %s",
             core->conf->types[want->type].section.name, hold->node->name,
             core->conf->broker.attach_timeout, cause);
}

/* Whether all is ready. If not, it fails the run at its deadline. */
static bool check_ready(struct core *core, struct run *run)
{
    FOR_EACH (struct hold, hold, run->holds)
        for (guint i = 0; !hold->generation && i < hold->wants->len; i++) {
            if (!core->store_problem && !obstacle(hold, hold_at(hold, i)))
                continue;
            if (task_due(core, &run->task, run->deadline))
                time_out(core, hold, hold_at(hold, i));
            return false;
        }
    return true;
}

static void grant(struct core *core, struct hold *hold)
{
    g_autoptr(GString) names = g_string_new(nullptr);

    hold->generation = ++core->serial;
    metrics_observe(&core->tally.grants, core->now - hold->began);
    hold->began = core->now;
    persist_hold(core, hold);
    for (guint i = 0; i < hold->wants->len; i++) {
        struct lease *lease = hold_at(hold, i)->lease;

        history_lease(core, ACTION_LEASED, hold, lease);
        lease->moved = false;
        lease->device->dirty = true;
        persist_device(core, lease->device);
        device_touch(core, lease->device);
        g_string_append_printf(names, " %s", lease->device->name);
    }
    g_message("job %lld: leased on %s:%s", hold->run->job, hold->node->name,
              names->str);
    task_wake(core, &hold->node->task);
}

static void try_grant(struct core *core, struct run *run)
{
    const char *unmet = offer_obstacle(core, run);

    if (!check_ready(core, run))
        return;
    if (unmet) {
        if (task_due(core, &run->task, run->deadline))
            run_fail(core, run, "its wishes were not met within %d s: %s",
                     core->conf->broker.attach_timeout, unmet);
        return;
    }
    offer_close(core, run->offer);
    FOR_EACH (struct hold, hold, run->holds)
        if (!hold->generation)
            grant(core, hold);
}

static void step_failed(struct core *core, struct run *run)
{
    give_up(core, run);
    if (core->synced && run->told != core->session) {
        run->told = core->session;
        peer_send(core, core->controller,
                  json_pack("{s:s, s:s, s:s}", "op", "failed", "run", run->name,
                            "reason", run->failure));
    }
    if (task_due(core, &run->task, run->deadline))
        run_deny(core, run, run->failure);
}

void run_step(struct core *core, struct run *run)
{
    if (!run->offer)
        offers_wake(core); /* one may wait for it to be served */
    if (run->ended) {
        circuits_end(core, run);
        if (run->holds->len == 0)
            run_free(core, run);
    } else if (run->failure) {
        step_failed(core, run);
    } else if (!run->denial) {
        try_grant(core, run);
    }
}
