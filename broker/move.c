/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes a device from where it is to where it should be: eject, `gone`, detach,
 * attach. Nothing is unplugged that its host may still have, nothing goes to a
 * full host, and nothing moves on while an earlier call may still land. */
#include "broker/attribute.h"
#include "broker/state.h"

enum {
    RESCAN_QUIET = 500, /* ms for what a rescan has found to be reported */
    REST = SECOND,
    REST_MAX = 30 * SECOND,
};

static void call(struct core *core, struct device *device, enum core_verb verb)
{
    const struct core_call request = {verb, device->stock->domain->index,
                                      device->id, device->host->id};

    g_debug("%s: %s %s", device->name,
            verb == CORE_ATTACH ? "attach to" : "detach from",
            device->host->node->name);
    device->calling = true;
    device->doubts++;
    persist_device(core, device);
    g_array_append_val(core->calls, request);
}

static void succeeded(struct core *core, struct device *device,
                      enum core_verb verb, const char *port)
{
    if (device->doubts == 1)
        device->doubts = 0;
    if (verb == CORE_DETACH) {
        device_set_wiring(core, device, WIRING_UNPLUGGED, nullptr);
        return;
    }
    text_set(&device->port, port);
    if (!port)
        device->stock->domain->serial = true;
    device_set_wiring(core, device, WIRING_PLUGGED, device->host);
}

/* The call has changed nothing, so whoever waits had better try another. */
static void declined(struct core *core, struct device *device,
                     const GError *error)
{
    device->doubts--;
    if (error->code == FABRIC_ERROR_REFUSED)
        device_blame(core, device, error->message, true);
    else
        device_drop_aim(core, device, error->message);
    device->unread = error->code == FABRIC_ERROR_FOREIGN || device->doubts > 0;
    device->rest_until =
        core->now + MIN((int64_t)REST * MAX(device->strikes, 1), REST_MAX);
    device->used = core->now;
    if (device->lease && !device_is_granted(device))
        lease_unbind(core, device->lease, error->message);
    if (device->wiring == WIRING_ATTACHING && device->doubts == 0)
        device_set_wiring(core, device, WIRING_UNPLUGGED, nullptr);
}

void core_called(struct core *core, const struct core_call *request,
                 const char *port, const GError *error)
{
    struct domain *domain = &core->domains[request->fabric];
    struct device *device =
        g_hash_table_lookup(domain->devices, request->device);

    device->calling = false;
    device->call_serial = ++core->serial;
    if (!error) {
        succeeded(core, device, request->verb, port);
        return;
    }
    domain->errors++;
    if (error->code != FABRIC_ERROR_REFUSED)
        g_warning("%s: %s", device->name, error->message);
    if (error->code == FABRIC_ERROR_UNKNOWN) {
        device->unread = device->stalled = true;
        device->doubt_until =
            core->now + (int64_t)domain->conf->timeout * SECOND;
    } else {
        declined(core, device, error);
    }
    domain_read_back(core, domain);
    persist_device(core, device);
    device_touch(core, device);
}

static bool may_call(struct core *core, struct device *device)
{
    return device->stock->domain->up && !device->calling && !device->unread &&
           !device->problem &&
           task_due(core, &device->task, device->rest_until);
}

static bool awaits_stranger(const struct node *node)
{
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, other, node->hosts[i].wired)
            if (!other->uuid && !other->sighting &&
                (!other->failure || other->wiring == WIRING_LEAVING))
                return true;
    return false;
}

/* Whether the rivals are unplugged. It sends away those that are not. */
static bool clear_rivals(struct core *core, const struct device *device)
{
    size_t count = 0;
    struct device *const *rivals = device_rivals(device, &count);
    bool clear = true;

    for (size_t i = 0; i < count; i++) {
        struct device *rival = rivals[i];

        clear = clear && !rival->host && !device_in_doubt(rival);
        if (rival->host && !rival->unwanted && !rival->lease) {
            rival->unwanted = true;
            device_touch(core, rival);
        }
    }
    return clear;
}

/* Whether the node's kernel has missed a removal. A process may still have the
 * addresses mapped that the next device would get. */
static bool is_haunted(const struct node *node)
{
    FOR_EACH (struct sighting, sighting, node->sightings)
        if (sighting->ghost && sighting->arrived)
            return true;
    return false;
}

bool node_takes_stranger(const struct node *node)
{
    return !is_haunted(node) && !awaits_stranger(node);
}

static void step_unplugged(struct core *core, struct device *device)
{
    struct host *host = device_target(device);

    if (!host || device_is_granted(device) || device->failure ||
        device->doubts > 0 || !may_call(core, device) || !host_is_up(host) ||
        is_haunted(host->node) || !clear_rivals(core, device) ||
        (int)host->wired->len + host->foreign >= host->capacity ||
        (host->domain->serial && !device->uuid && awaits_stranger(host->node)))
        return;
    device->ours = device->watched = true;
    device_set_wiring(core, device, WIRING_ATTACHING, host);
    call(core, device, CORE_ATTACH);
}

/* The same attach may be repeated, as it is harmless whichever lands. */
static void step_attaching(struct core *core, struct device *device)
{
    if (device->lease && device->lease->host == device->host &&
        may_call(core, device) && host_is_up(device->host))
        call(core, device, CORE_ATTACH);
}

static void heed_sighting(struct core *core, struct device *device)
{
    struct sighting *sighting = device->sighting;

    if (sighting->state == SIGHTING_BROKEN)
        device_fail(core, device,
                    sighting->reason ? sighting->reason : "it is broken");
    if (sighting->state == SIGHTING_READY && !device->failure) {
        device->strikes = 0;
        if (!device->proven) {
            device->host->suspect = nullptr;
            device->host->blind = false;
        }
        if (device->attach_began)
            metrics_observe(&core->tally.attaches,
                            core->now - device->attach_began);
        device->attach_began = 0;
        device->proven = true;
    }
    if (device_is_granted(device))
        return;
    const bool dirty =
        sighting->state == SIGHTING_HELD || sighting->state == SIGHTING_OWNED ||
        (device->dirty &&
         (!sighting->clean || device->failure || device->problem));
    if (dirty != device->dirty) {
        device->dirty = dirty;
        persist_device(core, device);
        device_touch(core, device);
    }
    if (dirty && !sighting->clear_sent &&
        device_is_ready(device, device_target(device))) {
        sighting->clear_sent = true;
        peer_send(core, device->host->node->agent,
                  json_pack("{s:s, s:s}", "op", "clear", "address",
                            sighting->address));
    }
}

static void give_up_looking(struct core *core, struct device *device)
{
    device->stalled = true;
    if (device->suspected) {
        /* Ports have not told the arrivals apart, so order must. */
        device->stock->domain->serial = true;
        if (device->lease)
            lease_unbind(core, device->lease, "it could not be identified");
        device_touch(core, device);
    } else {
        device_blame(core, device,
                     "the fabric attached it, but the host never saw it",
                     false);
    }
}

static void step_plugged(struct core *core, struct device *device)
{
    if (!device->host->node->synced)
        return;
    if (device->sighting)
        heed_sighting(core, device);
    if (device_is_granted(device) || device_anchor(device))
        return;
    if (!device->sighting && !device->failure && !device->stalled) {
        if (!task_due(core, &device->task, device->look_until))
            return;
        give_up_looking(core, device);
    }
    if (device->stalled && !device->lease && !device->unwanted) {
        device->unwanted = true;
        device_touch(core, device);
    }
    if (device_target(device) != device->host && device->doubts == 0 &&
        may_call(core, device))
        device_set_wiring(core, device, WIRING_LEAVING, device->host);
}

/* Whether the agent has confirmed what it last said of the device. It may only
 * be slow to report an arrival, and a report may have crossed an order. */
static bool is_surveyed(struct core *core, struct device *device)
{
    struct node *node = device->host->node;

    if (!device->survey &&
        task_due(core, &device->task, node->rescanned + RESCAN_QUIET)) {
        device->survey = ++core->serial;
        peer_send(core, node->agent,
                  json_pack("{s:s, s:I}", "op", "survey", "serial",
                            (json_int_t)device->survey));
    }
    return device->survey && node->surveyed >= device->survey;
}

/* Every device that it may be has to leave with it. */
static void eject_stranger(struct core *core, struct node *node,
                           struct sighting *sighting)
{
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, other, node->hosts[i].wired)
            if (identify_may_be(core, sighting, other) &&
                (other->wiring == WIRING_ATTACHING || other->anonymous ||
                 (other->wiring == WIRING_PLUGGED && other->doubts > 0) ||
                 device_is_granted(other)))
                return;
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, other, node->hosts[i].wired)
            if (identify_may_be(core, sighting, other) &&
                other->wiring == WIRING_PLUGGED)
                device_set_wiring(core, other, WIRING_LEAVING, other->host);
    agent_eject(core, node, sighting);
}

/* An order is repeated only once it has surely lapsed: a spare one could reach
 * the next device at that address. */
static void eject_sighted(struct core *core, struct device *device)
{
    struct sighting *sighting = device->sighting;

    if (sighting->eject_unsure) {
        if (!sighting->eject_failed && !is_surveyed(core, device))
            return;
        sighting->eject_unsure = false;
        sighting->eject_sent = sighting->state == SIGHTING_EJECTING;
    }
    if ((sighting->state == SIGHTING_HELD ||
         sighting->state == SIGHTING_OWNED || sighting->eject_failed) &&
        device->doubts == 0) {
        device->unwanted = false;
        device_set_wiring(core, device, WIRING_PLUGGED, device->host);
    } else {
        agent_eject(core, device->host->node, sighting);
    }
}

static void step_leaving(struct core *core, struct device *device)
{
    struct node *node = device->host->node;

    if ((!node->synced && !node->fenced) || device_is_granted(device))
        return;
    if (node->fenced) {
        if (device->doubts == 0 && may_call(core, device))
            call(core, device, CORE_DETACH);
    } else if (device->sighting) {
        eject_sighted(core, device);
    } else if (device->suspected) {
        FOR_EACH (struct sighting, sighting, node->sightings)
            if (identify_may_be(core, sighting, device))
                eject_stranger(core, node, sighting);
    } else if (device->doubts == 0 && may_call(core, device) &&
               (device->let_go || is_surveyed(core, device))) {
        call(core, device, CORE_DETACH);
    }
}

/* A hint is worth nothing once the device has arrived, or cannot. */
static void review_aim(struct core *core, struct device *device)
{
    const char *reason = nullptr;

    if (device->aim && !device->move &&
        ((device->host == device->aim && device->wiring == WIRING_PLUGGED) ||
         !host_is_up(device->aim) ||
         device_block(device, &reason) != BLOCK_NONE))
        device_drop_aim(core, device, nullptr);
    if (device->move)
        task_wake(core, &device->move->task);
}

void device_step(struct core *core, struct device *device)
{
    static void (*const steps[])(struct core *, struct device *) = {
        [WIRING_UNPLUGGED] = step_unplugged,
        [WIRING_ATTACHING] = step_attaching,
        [WIRING_PLUGGED] = step_plugged,
        [WIRING_LEAVING] = step_leaving,
    };

    if (!core->started)
        device_set_parent(core, device);
    review_aim(core, device);
    if (device->rest_until &&
        task_due(core, &device->task, device->rest_until)) {
        device->rest_until = 0;
        device_touch(core, device);
    }
    if (device->doubts > 0 && !device->calling && !device->problem &&
        task_due(core, &device->task, device->doubt_until))
        domain_read_back(core, device->stock->domain);
    steps[device->wiring](core, device);
    attribute_discover(core, device);
    device_derive(core, device);
    introduce_review(core, device);
}
