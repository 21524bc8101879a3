/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Silence is not consent. A node whose agent is away keeps its devices until it
 * is fenced: an administrator or fence_command has said that it is off. That
 * holds until its devices are out or its agent is back. It is not stored, so a
 * new broker asks again. While the command runs, the node gets no device. */
#include "broker/history.h"

/* A device at its owner's home is no reason to cut the power, and stays. */
static bool is_away(const struct device *device)
{
    return device->host != device->home;
}

static bool has_devices(const struct node *node)
{
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired)
            if (is_away(device))
                return true;
    return false;
}

static bool has_jobs(const struct node *node)
{
    FOR_EACH (struct hold, hold, node->holds)
        if (hold->generation && !hold->ending)
            return true;
    return false;
}

static void evict(struct core *core, struct node *node)
{
    for (guint i = node->holds->len; i-- > 0;) {
        struct hold *hold = node->holds->pdata[i];

        if (!hold->ending)
            run_fail(core, hold->run, "%s was fenced", node->name);
        if (hold->generation)
            hold_free(core, hold);
    }
}

void fence_node(struct core *core, struct node *node, const struct peer *peer)
{
    const char *by = peer ? "by an administrator" : "by fence_command";

    g_message("%s is fenced %s", node->name, by);
    history_fence(core, node, peer, by);
    node->fenced = true;
    evict(core, node);
    task_wake(core, &node->task);
}

/* The command may cut the power, so it waits until Slurm has ended the jobs
 * that have devices there: a node can outlive its agent. */
static void consider(struct core *core, struct node *node)
{
    const struct conf_broker *conf = &core->conf->broker;

    if (!node->away)
        node->away = core->now;
    if (!conf->fence_command || node->fencing || !has_devices(node) ||
        has_jobs(node) ||
        !task_due(core, &node->task,
                  node->away + (int64_t)conf->fence_after * SECOND))
        return;
    if (!core->synced) {
        task_due(core, &node->task, core->now + SECOND);
        return;
    }
    node->fencing = true;
    node->returned = false;
    core->effects->fence(core->data, node->name);
}

void fence_step(struct core *core, struct node *node)
{
    if (node->agent)
        return;
    if (!node->fenced) {
        consider(core, node);
        return;
    }
    node->fenced = has_devices(node);
    node->away = 0;
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired)
            if (device->wiring == WIRING_PLUGGED && device->doubts == 0 &&
                is_away(device))
                device_set_wiring(core, device, WIRING_LEAVING, device->host);
}

/* A node that had no device and none on its way may have been switched on. */
void fence_doubt(struct core *core)
{
    for (size_t n = 0; n < core->conf->node_count; n++) {
        struct node *node = &core->nodes[n];

        for (size_t i = 0; node->fenced && i < node->host_count; i++)
            FOR_EACH (struct device, device, node->hosts[i].wired)
                node->fenced &= device->wiring != WIRING_ATTACHING;
        task_wake(core, &node->task);
    }
}

void fence_lift(struct node *node)
{
    node->away = 0;
    node->fenced = false;
    node->returned = true;
}

void core_fenced(struct core *core, const char *name, const char *failure)
{
    struct node *node = node_find(core, name);

    node->fencing = false;
    node->away = 0;
    if (failure)
        g_warning("fence_command has failed for %s: %s", name, failure);
    else if (!node->returned)
        fence_node(core, node, nullptr);
    task_wake(core, &node->task);
}
