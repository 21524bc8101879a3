/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Brings one node in line: its devices identified, its slots leased, room made,
 * and its agent told all that it has not heard on this connection. */
#include "broker/lend.h"

enum {
    RESCAN_PAUSE = 100, /* ms; it doubles with each rescan */
    RESCAN_DOUBLINGS_MAX = 6,
};

static bool is_awaited(const struct device *device)
{
    return device->wiring == WIRING_PLUGGED && !device->sighting &&
           !device->anonymous && !device->failure && !device->problem &&
           !(device->stalled && !device->lease);
}

/* A rescan would bring back a device that the host has let go of. */
static bool needs_rescan_now(struct core *core, struct node *node)
{
    bool due = false;

    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired) {
            if (device->wiring == WIRING_LEAVING)
                return false;
            if (is_awaited(device) &&
                task_due(core, &node->task, device->rescan_at))
                due = true;
        }
    return due;
}

static void rescan(struct core *core, struct node *node)
{
    if (!needs_rescan_now(core, node))
        return;
    peer_send(core, node->agent, json_pack("{s:s}", "op", "rescan"));
    node->rescanned = core->now;
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired) {
            if (!is_awaited(device))
                continue;
            device->rescan_at =
                core->now +
                (RESCAN_PAUSE << MIN(device->rescans, RESCAN_DOUBLINGS_MAX));
            device->rescans++;
            task_due(core, &node->task, device->rescan_at);
        }
}

/* A kernel that missed a removal keeps a dead device until it is told. */
static void eject_ghosts(struct core *core, struct node *node)
{
    FOR_EACH (struct lease, lease, node->leases)
        if (lease->lost)
            return;
    FOR_EACH (struct sighting, sighting, node->sightings)
        if (sighting->ghost)
            agent_eject(core, node, sighting);
}

static void take_leases(struct core *core, struct hold *hold)
{
    if (hold->run->failure || hold->run->denial)
        return;
    for (guint i = 0; i < hold->wants->len; i++) {
        struct want *want = hold_at(hold, i);
        const struct lease *lease =
            want->lease ? nullptr : lease_find(hold->node, want->slot);

        if (!want->lease && (!lease || lease_admits(lease, hold, want)))
            lease_join(core, hold, want);
    }
}

static void serve_agent(struct core *core, struct node *node)
{
    identify_all(core, node);
    FOR_EACH (struct hold, hold, node->holds)
        take_leases(core, hold);
    FOR_EACH (struct lease, lease, node->leases)
        lease_review(core, lease);
    place_on_node(core, node);
    for (size_t i = 0; i < node->host_count; i++) {
        place_make_room(core, &node->hosts[i]);
        introduce_to(core, &node->hosts[i]);
    }
    FOR_EACH (struct hold, hold, node->holds) {
        hold_tell_agent(core, hold);
        lend_recall(core, hold);
        if (!hold->generation)
            task_wake(core, &hold->run->task);
    }
    eject_ghosts(core, node);
    rescan(core, node);
    if (!node->answered)
        peer_send(core, node->agent, json_pack("{s:s}", "op", "synced"));
    node->answered = true;
}

void node_step(struct core *core, struct node *node)
{
    if (node->lender)
        lend_step(core, node);
    if (node->synced)
        serve_agent(core, node);
    else
        fence_step(core, node);
    if (node->drain && core->synced) {
        peer_send(core, core->controller,
                  json_pack("{s:s, s:s, s:s}", "op", "drain_node", "node",
                            node->name, "reason", node->drain));
        text_set(&node->drain, nullptr);
    }
    for (size_t i = 0; i < node->host_count; i++) {
        struct host *host = &node->hosts[i];

        mirror_note_host(core, host);
        FOR_EACH (struct device, device, host->wired)
            task_wake(core, &device->task);
        FOR_EACH (struct device, device, host->inbound)
            task_wake(core, &device->task);
    }
}
