/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tells which fabric device each of an agent's PCI devices is. No fabric knows
 * a device's UUID and no host knows its fabric id, so the evidence is, from the
 * strongest: a UUID seen before, the address seen earlier in this boot, the
 * port, and being the only arrival. Where it is ambiguous nothing is matched,
 * and the device is neither granted nor unplugged. */
#include "broker/state.h"

typedef bool evidence(const struct core *core, const struct sighting *sighting,
                      const struct device *device);

static struct device *owner_of(const struct core *core,
                               const struct sighting *sighting)
{
    return sighting->uuid ? g_hash_table_lookup(core->by_uuid, sighting->uuid)
                          : nullptr;
}

static bool same_kind(const struct core *core, const struct sighting *sighting,
                      const struct device *device)
{
    /* Its detach may have landed, and another device have taken its place. */
    if (device->wiring == WIRING_LEAVING && device->doubts > 0 &&
        owner_of(core, sighting) != device)
        return false;
    if (device->fixed && g_ascii_strcasecmp(device->id, sighting->address) != 0)
        return false;
    return !sighting->device && !sighting->ghost && !device->sighting &&
           sighting->pci_id == core->conf->types[device->stock->type].pci_id;
}

static bool by_uuid(const struct core *core, const struct sighting *sighting,
                    const struct device *device)
{
    return owner_of(core, sighting) == device;
}

static bool by_address(const struct core *, const struct sighting *sighting,
                       const struct device *device)
{
    return device->fixed ||
           (g_strcmp0(device->address, sighting->address) == 0 &&
            g_strcmp0(device->boot, device->host->node->boot) == 0);
}

/* A device that has only just been attached cannot have been there before. */
static bool by_port(const struct core *, const struct sighting *sighting,
                    const struct device *device)
{
    return device->host->domain->conf->identify == CONF_IDENTIFY_PORT &&
           device->port && (sighting->arrived || !device->watched) &&
           (sighting->arrived || !device->uuid) &&
           g_strcmp0(device->port, sighting->port) == 0;
}

static bool by_arrival_at_port(const struct core *core,
                               const struct sighting *sighting,
                               const struct device *device)
{
    return sighting->arrived && by_port(core, sighting, device);
}

static bool by_arrival(const struct core *core, const struct sighting *sighting,
                       const struct device *)
{
    return sighting->arrived && !owner_of(core, sighting);
}

static bool by_new_arrival(const struct core *core,
                           const struct sighting *sighting,
                           const struct device *device)
{
    return by_arrival(core, sighting, device) &&
           (!device->uuid ||
            (!sighting->uuid && sighting->state != SIGHTING_READY));
}

bool identify_may_be(const struct core *core, const struct sighting *sighting,
                     const struct device *device)
{
    if (!same_kind(core, sighting, device) || owner_of(core, sighting))
        return false;
    return sighting->arrived ||
           (!device->watched && !(sighting->uuid && device->uuid));
}

static void link_up(struct core *core, struct sighting *sighting,
                    struct device *device)
{
    struct node *node = device->host->node;

    sighting->device = device;
    device->sighting = sighting;
    device->let_go = false;
    device->survey = 0;
    if (device->wiring == WIRING_PLUGGED)
        device->stalled = false;
    if (device->rescans > 0)
        node->needs_rescan = true;
    const bool moved = text_set(&device->address, sighting->address);
    if (text_set(&device->boot, node->boot) || moved)
        persist_device(core, device);
    peer_send(core, node->agent,
              json_pack("{s:s, s:s, s:s}", "op", "claim", "address",
                        sighting->address, "name", device->name));
    device_touch(core, device);
}

void identify_forget(struct core *core, struct sighting *sighting)
{
    struct device *device = sighting->device;

    if (!device)
        return;
    device->sighting = nullptr;
    sighting->device = nullptr;
    device_touch(core, device);
}

/* The one device on the node that the evidence ties to the sighting. */
static struct device *sole_device(const struct core *core,
                                  const struct node *node,
                                  const struct sighting *sighting,
                                  evidence *fits)
{
    struct device *found = nullptr;
    int count = 0;

    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired)
            if (same_kind(core, sighting, device) &&
                fits(core, sighting, device)) {
                found = device;
                count++;
            }
    return count == 1 ? found : nullptr;
}

static int count_sightings(const struct core *core, const struct node *node,
                           const struct device *device, evidence *fits)
{
    int count = 0;

    FOR_EACH (struct sighting, sighting, node->sightings)
        count +=
            same_kind(core, sighting, device) && fits(core, sighting, device);
    return count;
}

static void match(struct core *core, struct node *node, evidence *fits)
{
    FOR_EACH (struct sighting, sighting, node->sightings) {
        struct device *device = sighting->device
                                    ? nullptr
                                    : sole_device(core, node, sighting, fits);

        if (device && count_sightings(core, node, device, fits) == 1 &&
            (device->wiring != WIRING_ATTACHING || fits == by_uuid))
            link_up(core, sighting, device);
    }
}

/* A UUID that comes late overrules the weaker evidence. */
static void undo_mistakes(struct core *core, const struct node *node)
{
    FOR_EACH (struct sighting, sighting, node->sightings) {
        struct device *owner = owner_of(core, sighting);

        if (!owner || owner == sighting->device || !owner->host ||
            owner->host->node != node || sighting->ghost ||
            (owner->sighting && owner_of(core, owner->sighting) == owner))
            continue;
        identify_forget(core, sighting);
        if (owner->sighting)
            identify_forget(core, owner->sighting);
    }
}

static void check_uuid(struct core *core, const struct sighting *sighting)
{
    struct device *device = sighting->device;
    const struct device *owner = owner_of(core, sighting);
    g_autofree char *reason = nullptr;

    if (!device || !sighting->uuid || owner == device || device->failure)
        return;
    if (!owner && !device->uuid) {
        device_set_uuid(core, device, sighting->uuid);
        persist_device(core, device);
        device_touch(core, device);
        return;
    }
    reason = g_strdup_printf("%s sees %s in its place, %s %s",
                             device->host->node->name, sighting->uuid,
                             owner ? "which is" : "not",
                             owner ? owner->name : device->uuid);
    device_fail(core, device, reason);
}

static void mark_suspected(struct core *core, struct device *device)
{
    bool suspected = false;
    bool anonymous = false;

    if (!device->sighting)
        FOR_EACH (struct sighting, sighting, device->host->node->sightings)
            if (identify_may_be(core, sighting, device)) {
                suspected = true;
                anonymous = anonymous || !device->ours || !sighting->arrived;
            }
    if (suspected != device->suspected || anonymous != device->anonymous)
        device_touch(core, device);
    device->suspected = suspected;
    device->anonymous = anonymous;
}

void identify_all(struct core *core, struct node *node)
{
    static evidence *const strongest_first[] = {
        by_uuid, by_address,     by_arrival_at_port,
        by_port, by_new_arrival, by_arrival,
    };

    undo_mistakes(core, node);
    for (size_t i = 0; i < G_N_ELEMENTS(strongest_first); i++)
        match(core, node, strongest_first[i]);
    FOR_EACH (struct sighting, sighting, node->sightings)
        check_uuid(core, sighting);
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired)
            mark_suspected(core, device);
}
