/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes down what agents say. What an agent has reported counts only while it
 * is connected: when it leaves, nothing is known of its node. */
#include "broker/circuits/circuits.h"
#include "broker/lend.h"

enum {
    SIGHTINGS_MAX = 256
};

static const char *const state_names[] = {"arriving", "ready", "held",
                                          "ejecting", "stuck", "broken",
                                          "owned",    nullptr};

void sighting_free(void *data)
{
    struct sighting *sighting = data;

    g_free(sighting->address);
    g_free(sighting->port);
    g_free(sighting->uuid);
    g_free(sighting->reason);
    g_free(sighting->link);
    g_free(sighting);
}

struct sighting *sighting_find(const struct node *node, const char *address)
{
    FOR_EACH (struct sighting, sighting, node->sightings)
        if (g_strcmp0(sighting->address, address) == 0)
            return sighting;
    return nullptr;
}

void agent_eject(struct core *core, struct node *node,
                 struct sighting *sighting)
{
    if (sighting->eject_sent || sighting->eject_failed ||
        sighting->state == SIGHTING_HELD || sighting->state == SIGHTING_STUCK ||
        sighting->state == SIGHTING_OWNED)
        return;
    sighting->eject_sent = true;
    if (sighting->device)
        sighting->device->survey = 0;
    peer_send(
        core, node->agent,
        json_pack("{s:s, s:s}", "op", "eject", "address", sighting->address));
}

void agent_leave(struct core *core, struct node *node)
{
    FOR_EACH (struct sighting, sighting, node->sightings)
        identify_forget(core, sighting);
    g_ptr_array_set_size(node->sightings, 0);
    FOR_EACH (struct hold, hold, node->holds)
        hold->grant_sent = hold->deny_sent = hold->revoke_sent =
            hold->recall_sent = false;
    core->agents -= node->synced;
    node->agent = nullptr;
    text_set(&node->stale, nullptr);
    node->synced = node->answered = false;
    task_wake(core, &node->task);
}

static void drain_node(struct core *core, struct node *node, const char *reason)
{
    g_warning("%s is at fault: %s", node->name, reason);
    text_set(&node->drain, reason);
    task_wake(core, &node->task);
}

static void change_state(struct core *core, struct node *node,
                         struct sighting *sighting, enum sighting_state state)
{
    if (state == SIGHTING_STUCK && sighting->state != SIGHTING_STUCK) {
        g_autofree char *reason = g_strdup_printf(
            "%s cannot be removed: %s",
            sighting->device ? sighting->device->name : sighting->address,
            sighting->reason ? sighting->reason : "the kernel does not finish");

        drain_node(core, node, reason);
    }
    if (state == SIGHTING_BROKEN && sighting->state == SIGHTING_EJECTING)
        sighting->eject_failed = true;
    if (state == SIGHTING_READY)
        sighting->eject_failed = false;
    if (state == SIGHTING_HELD || state == SIGHTING_OWNED ||
        (state != sighting->state && state != SIGHTING_EJECTING &&
         state != SIGHTING_STUCK && sighting->state != SIGHTING_ARRIVING))
        sighting->eject_unsure = sighting->eject_sent;
    if (state == SIGHTING_HELD && !sighting->device)
        sighting->eject_sent = sighting->eject_unsure = false;
    if (state != SIGHTING_READY)
        sighting->clear_sent = false;
    sighting->state = state;
}

static bool parse_pci_id(const char *text, uint32_t *pci_id)
{
    char *end = nullptr;
    const unsigned long vendor = strtoul(text, &end, 16);

    if (*end != ':')
        return false;
    const unsigned long device = strtoul(end + 1, &end, 16);
    *pci_id = (uint32_t)(vendor << 16 | device);
    return !*end && vendor <= UINT16_MAX && device <= UINT16_MAX;
}

static void keep_link(struct sighting *sighting, const json_t *link)
{
    g_autofree char *text = json_dumps(link, JSON_COMPACT);

    text_set(&sighting->link, text);
    sighting->link_width = (float)number_of(link, "width");
    sighting->link_gts =
        text_of(link, "speed")
            ? (float)g_ascii_strtod(text_of(link, "speed"), nullptr)
            : 0;
}

static bool on_device(struct core *core, struct peer *peer, json_t *message,
                      struct err *err)
{
    struct node *node = peer->node;
    const char *address = nullptr;
    const char *pci_text = nullptr;
    const int state = text_find(state_names, text_of(message, "state"));
    uint32_t pci_id = 0;
    int clean = 0;
    int arrived = 0;

    if (!peer_unpack(message, err, "{s:s, s:s, s:b, s:b}", "address", &address,
                     "pci_id", &pci_text, "clean", &clean, "arrived", &arrived))
        return false;
    if (state < 0 || !parse_pci_id(pci_text, &pci_id))
        return err_set(err, "%s has no valid state or pci_id", address);
    struct sighting *sighting = sighting_find(node, address);
    if (!sighting) {
        if (node->sightings->len >= SIGHTINGS_MAX)
            return err_set(err, "more than %d devices", SIGHTINGS_MAX);
        sighting = g_new0(struct sighting, 1);
        text_set(&sighting->address, address);
        g_ptr_array_add(node->sightings, sighting);
    }
    sighting->pci_id = pci_id;
    sighting->clean = clean;
    sighting->arrived = arrived;
    text_set(&sighting->port, text_of(message, "port"));
    text_set(&sighting->uuid, text_of(message, "uuid"));
    text_set(&sighting->reason, text_of(message, "reason"));
    keep_link(sighting, json_object_get(message, "link"));
    sighting->vram_gb =
        (float)json_number_value(json_object_get(message, "vram_gb"));
    change_state(core, node, sighting, state);
    if (sighting->device)
        device_touch(core, sighting->device);
    task_wake(core, &node->task);
    return true;
}

static void lose_device(struct core *core, struct device *device, bool ejected)
{
    device->let_go = true;
    text_set(&device->address, nullptr);
    persist_device(core, device);
    if (device->wiring != WIRING_PLUGGED)
        return;
    if (ejected) {
        device_set_wiring(core, device, WIRING_LEAVING, device->host);
        return;
    }
    g_autofree char *reason = g_strdup_printf(
        "it vanished from %s without warning", device->host->node->name);

    /* The listing will tell whether somebody has moved it. */
    device->vanished = device->vanished || !device->failure;
    device->watched = false;
    device_fail(core, device, reason);
    domain_read_back(core, device->stock->domain);
}

static bool on_gone(struct core *core, struct peer *peer, json_t *message,
                    struct err *err)
{
    const char *address = nullptr;
    int ejected = 0;

    if (!peer_unpack(message, err, "{s:s, s:b}", "address", &address, "ejected",
                     &ejected))
        return false;
    struct sighting *sighting = sighting_find(peer->node, address);
    if (!sighting)
        return true;
    if (sighting->device)
        lose_device(core, sighting->device, ejected);
    identify_forget(core, sighting);
    g_ptr_array_remove(peer->node->sightings, sighting);
    task_wake(core, &peer->node->task);
    return true;
}

static bool on_released(struct core *core, struct peer *peer, json_t *message,
                        struct err *err)
{
    const char *name = nullptr;

    if (!peer_unpack(message, err, "{s:s}", "run", &name))
        return false;
    struct hold *hold =
        hold_find(peer->node, g_hash_table_lookup(core->runs, name));
    if (hold && hold->ending)
        hold_free(core, hold);
    return true;
}

static bool check_slots(const struct core *core, json_t *slots, struct err *err)
{
    json_t *entry = nullptr;
    size_t i = 0;

    json_array_foreach (slots, i, entry) {
        const char *address = nullptr;
        const char *type = nullptr;
        int slot = 0;

        if (!peer_unpack(entry, err, "{s:i, s:s, s:s}", "slot", &slot,
                         "address", &address, "type", &type))
            return false;
        if (slot < 0 || slot >= SLOT_MAX ||
            conf_find_type(core->conf, type) < 0)
            return err_set(err, "no slot %d of type %s", slot, type);
    }
    return true;
}

/* Takes the agent's word for a grant that the store may have lost. */
static void adopt(struct core *core, struct hold *hold, json_t *grant)
{
    json_t *entry = nullptr;
    size_t i = 0;

    if (!hold->generation) {
        hold_leave_leases(core, hold);
        g_array_set_size(hold->wants, 0);
        hold->generation = MAX(number_of(grant, "generation"), 1);
        if (number_of(grant, "granted") > 0)
            hold->began = MIN(number_of(grant, "granted"), core->now);
        persist_hold(core, hold);
    }
    json_array_foreach (json_object_get(grant, "slots"), i, entry) {
        struct want *want = hold_want(
            hold, number_of(entry, "slot"),
            conf_find_type(core->conf, text_of(entry, "type")), nullptr);

        if (!want->lease)
            lease_join(core, hold, want);
        if (!want->lease->device && !hold->run->failure)
            text_set(&want->lease->address, text_of(entry, "address"));
    }
}

static bool on_grant(struct core *core, struct peer *peer, json_t *message,
                     struct err *err)
{
    const char *name = nullptr;
    json_t *slots = nullptr;
    json_int_t job = 0;
    json_int_t uid = 0;

    if (!peer_unpack(message, err, "{s:s, s:I, s:I, s:o}", "run", &name, "job",
                     &job, "uid", &uid, "slots", &slots) ||
        !check_slots(core, slots, err))
        return false;
    struct run *run = run_get(core, name, job, uid);
    const bool known = hold_find(peer->node, run);
    struct hold *hold = hold_get(core, run, peer->node);

    adopt(core, hold, message);
    if (!known && (run->ended || core->synced))
        hold_end(core, hold);
    if (core->synced && run->session != core->session)
        run_end(core, run);
    if (!hold->ending)
        circuits_confirm(core, run, message);
    /* The agent has ended the job by itself, while the broker was away. */
    if (text_of(message, "recalled") && !run->ended)
        run_fail(core, run, "%s", text_of(message, "recalled"));
    return true;
}

static bool on_synced(struct core *core, struct peer *peer, json_t *,
                      struct err *)
{
    struct node *node = peer->node;

    core->agents += !node->synced;
    node->synced = true;
    element_join(core, element_find(core, node->name), peer);
    for (size_t i = 0; i < node->host_count; i++)
        FOR_EACH (struct device, device, node->hosts[i].wired) {
            /* It may have been enumerated at boot, as local devices are. */
            device->watched = device->let_go = false;
            device->survey = 0;
            device_look_for(core, device);
        }
    task_wake(core, &node->task);
    return true;
}

static bool on_surveyed(struct core *core, struct peer *peer, json_t *message,
                        struct err *)
{
    peer->node->surveyed = number_of(message, "serial");
    task_wake(core, &peer->node->task);
    return true;
}

static bool on_fault(struct core *core, struct peer *peer, json_t *message,
                     struct err *err)
{
    const char *reason = nullptr;

    if (!peer_unpack(message, err, "{s:s}", "reason", &reason))
        return false;
    drain_node(core, peer->node, reason);
    return true;
}

static bool on_stale(struct core *core, struct peer *peer, json_t *message,
                     struct err *)
{
    struct node *node = peer->node;

    if (text_set(&node->stale, text_of(message, "reason")))
        g_message("%s takes %s%s", node->name,
                  node->stale ? "no device: " : "devices again",
                  node->stale ? node->stale : "");
    task_wake(core, &node->task);
    return true;
}

const struct handler agent_handlers[] = {
    {"device", on_device},     {"gone", on_gone},
    {"released", on_released}, {"grant", on_grant},
    {"synced", on_synced},     {"fault", on_fault},
    {"surveyed", on_surveyed}, {"lending", lend_on_lending},
    {"stale", on_stale},       {"programmed", element_programmed},
    {nullptr, nullptr},
};
