/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A run's part on one node. Once granted, it lasts until that node's agent says
 * that it has released it, however long that takes. */
#include "broker/circuits/circuits.h"
#include "broker/site.h"
#include "broker/wish.h"

struct hold *hold_find(const struct node *node, const struct run *run)
{
    FOR_EACH (struct hold, hold, node->holds)
        if (hold->run == run)
            return hold;
    return nullptr;
}

struct hold *hold_get(struct core *core, struct run *run, struct node *node)
{
    struct hold *hold = hold_find(node, run);

    if (hold)
        return hold;
    hold = g_new0(struct hold, 1);
    hold->run = run;
    hold->node = node;
    hold->wants = g_array_new(FALSE, FALSE, sizeof(struct want));
    hold->born = core->serial;
    hold->began = core->now;
    g_ptr_array_add(run->holds, hold);
    g_ptr_array_add(node->holds, hold);
    if (!run->failure)
        run->deadline = core->now + core_attach_timeout(core);
    task_wake(core, &run->task);
    task_wake(core, &node->task);
    return hold;
}

struct want *hold_want(struct hold *hold, int slot, int type, struct host *host)
{
    const struct want want = {.slot = slot, .type = type, .host = host};

    for (guint i = 0; i < hold->wants->len; i++)
        if (hold_at(hold, i)->slot == slot)
            return hold_at(hold, i);
    g_array_append_val(hold->wants, want);
    return hold_at(hold, hold->wants->len - 1);
}

/* A run that slurmctld has not named since it last connected may be over. */
bool hold_may_share(const struct hold *hold, const struct hold *other)
{
    return other->run->job == hold->run->job ||
           (!other->ending && !other->run->failure &&
            other->run->session >= hold->run->session);
}

void hold_leave_leases(struct core *core, struct hold *hold)
{
    for (guint i = 0; i < hold->wants->len; i++)
        lease_leave(core, hold, hold_at(hold, i));
}

void hold_free(struct core *core, struct hold *hold)
{
    persist_release(core, hold);
    hold_leave_leases(core, hold);
    g_ptr_array_remove_fast(hold->run->holds, hold);
    g_ptr_array_remove(hold->node->holds, hold);
    task_wake(core, &hold->run->task);
    task_wake(core, &hold->node->task);
    g_array_unref(hold->wants);
    g_free(hold);
}

static void revoke_hold(struct core *core, struct hold *hold)
{
    hold->revoke_sent = true;
    peer_send(core, hold->node->agent,
              json_pack("{s:s, s:s}", "op", "revoke", "run", hold->run->name));
}

void hold_end(struct core *core, struct hold *hold)
{
    if (!hold->generation) {
        if (hold->deny_sent)
            revoke_hold(core, hold);
        hold_free(core, hold);
    } else if (!hold->ending) {
        hold->ending = true;
        persist_hold(core, hold);
        task_wake(core, &hold->node->task);
    }
}

/* NULL while one of the devices has not been identified. */
static json_t *granted_slots(const struct core *core, const struct hold *hold)
{
    json_t *slots = json_array();

    for (guint i = 0; i < hold->wants->len; i++) {
        const struct lease *lease = hold_at(hold, i)->lease;
        const struct device *device = lease->device;

        if (!device || !device->sighting || lease->lost) {
            json_decref(slots);
            return nullptr;
        }
        json_array_append_new(
            slots, json_pack("{s:i, s:s, s:s, s:s, s:s, s:o*}", "slot",
                             lease->slot, "address", device->sighting->address,
                             "uuid", device->uuid ? device->uuid : device->name,
                             "name", device->name, "type",
                             core->conf->types[lease->stock->type].section.name,
                             "lent", device->home ? json_true() : nullptr));
    }
    return slots;
}

static void grant(struct core *core, struct hold *hold)
{
    const struct run *run = hold->run;
    json_t *slots = granted_slots(core, hold);

    if (!slots)
        return;
    json_t *places = json_array();
    for (guint i = 0; i < hold->wants->len; i++) {
        struct device *device = hold_at(hold, i)->lease->device;

        device->sighting->clean = device->sighting->clear_sent = false;
        json_array_append_new(places, site_describe(core, device));
    }
    hold->grant_sent = true;
    peer_send(
        core, hold->node->agent,
        json_pack("{s:s, s:s, s:I, s:I, s:I, s:I, s:o, s:s, s:o, s:b, s:o*}",
                  "op", "grant", "run", run->name, "generation",
                  (json_int_t)hold->generation, "granted",
                  (json_int_t)hold->began, "job", run->job, "uid", run->uid,
                  "slots", slots, "node", hold->node->name, "places", places,
                  "peers_required", wish_peer_binds(run), "circuits",
                  circuits_map(core, hold)));
}

void hold_tell_agent(struct core *core, struct hold *hold)
{
    const struct run *run = hold->run;

    if (hold->ending) {
        if (!hold->revoke_sent)
            revoke_hold(core, hold);
    } else if (run->denial && !hold->deny_sent) {
        hold->deny_sent = true;
        peer_send(core, hold->node->agent,
                  json_pack("{s:s, s:s, s:I, s:s}", "op", "deny", "run",
                            run->name, "job", run->job, "reason", run->denial));
    } else if (hold->generation && !hold->grant_sent && !run->failure) {
        grant(core, hold);
    }
}
