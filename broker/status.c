/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What follows from a device's record: whether it may be used, where it should
 * be, and how it appears to slurmctld and to users. A reason is borrowed. */
#include "broker/site.h"
#include "broker/lend.h"

const char *node_staleness(const struct node *node, bool named)
{
    return named || !node->stale
               ? node->stale
               : "a device has vanished, and may still be mapped";
}

const char *host_problem(const struct host *host, bool named)
{
    return host->problem ? host->problem : node_staleness(host->node, named);
}

bool host_is_up(const struct host *host)
{
    return host->node->synced && !host->node->fencing && host->capacity > 0 &&
           !host_problem(host, false);
}

bool device_in_doubt(const struct device *device)
{
    return device->unread || device->doubts > (int)device->calling;
}

bool device_is_granted(const struct device *device)
{
    return device->lease && lease_is_granted(device->lease);
}

static bool is_in_state(const struct device *device, enum sighting_state state)
{
    return device->sighting && device->sighting->state == state;
}

static const char *reported(const struct device *device, const char *fallback)
{
    return device->sighting->reason ? device->sighting->reason : fallback;
}

static const char *own_fault(const struct device *device)
{
    if (device->problem)
        return device->problem;
    if (device->failure)
        return device->failure;
    return is_in_state(device, SIGHTING_STUCK)
               ? reported(device, "its removal is stuck")
               : nullptr;
}

static const char *fault(const struct device *device)
{
    const char *own = own_fault(device);

    return own || !device->parent ? own : own_fault(device->parent);
}

const char *device_anchor(const struct device *device)
{
    if (!device->host)
        return nullptr;
    if (!device->host->node->synced)
        return "its host's agent is away";
    if (device->host->node->fencing)
        return "fence_command is running for its host";
    if (device->host->problem)
        return device->host->problem;
    if (is_in_state(device, SIGHTING_HELD))
        return reported(device, "a process holds it");
    if (is_in_state(device, SIGHTING_STUCK))
        return reported(device, "its removal is stuck");
    if (device->sighting && device->sighting->eject_failed)
        return reported(device, "its removal has failed");
    if (device->anonymous)
        return "its host has devices of this kind, and nothing tells which of "
               "them it is";
    return device->problem;
}

const struct device *device_drainer(const struct device *device)
{
    if (device->drain)
        return device;
    return device->parent && device->parent->drain ? device->parent : nullptr;
}

struct device *const *device_rivals(const struct device *device, size_t *count)
{
    if (device->parent || !device->functions) {
        *count = device->parent != nullptr;
        return &device->parent;
    }
    *count = device->functions->len;
    return (struct device **)device->functions->pdata;
}

static const char *rivalry(const struct device *device)
{
    size_t count = 0;
    struct device *const *rivals = device_rivals(device, &count);

    for (size_t i = 0; i < count; i++)
        if (rivals[i]->lease || rivals[i]->move ||
            (rivals[i]->host && device_anchor(rivals[i])))
            return device->parent ? "the whole device is in use"
                                  : "one of its functions is in use";
    return nullptr;
}

enum block device_block(const struct device *device, const char **reason)
{
    const struct device *drainer = device_drainer(device);

    if ((*reason = fault(device)) || (*reason = lend_refusal(device)) ||
        (*reason = device_anchor(device)) || (*reason = rivalry(device)))
        return BLOCK_TOTAL;
    if (device->lease && device->lease->overdue) {
        *reason = "its job has ended, and its host has not released it";
        return BLOCK_TOTAL;
    }
    if (device_in_doubt(device)) {
        *reason = "a call to the fabric has an unknown outcome";
        /* Where it was only found, the call may well be a detach. */
        return device->wiring == WIRING_PLUGGED && !device->ours ? BLOCK_TOTAL
                                                                 : BLOCK_DOUBT;
    }
    *reason = drainer ? drainer->drain : nullptr;
    return drainer ? BLOCK_DRAINED : BLOCK_NONE;
}

bool device_is_idle(const struct core *core, const struct device *device)
{
    return !device->lease && !(device->move && device->move->acked) &&
           !device->stalled &&
           (device->rest_until <= core->now ||
            device->wiring == WIRING_ATTACHING);
}

const struct offer *device_claimant(const struct device *device)
{
    const struct offer *offer = device->offer;
    size_t count = 0;
    struct device *const *rivals = device_rivals(device, &count);

    for (size_t i = 0; i < count; i++)
        if (rivals[i]->offer && !(offer && offer_is_binding(offer)))
            offer = rivals[i]->offer;
    return offer;
}

bool device_is_for_all(const struct device *device)
{
    const struct offer *offer = device_claimant(device);

    return !wish_guards(device) && !(offer && offer_is_binding(offer));
}

bool device_is_ready(const struct device *device, const struct host *host)
{
    return device->host == host && device->wiring == WIRING_PLUGGED &&
           is_in_state(device, SIGHTING_READY) && !fault(device);
}

struct host *device_pin(const struct device *device)
{
    return device->failure || device->problem || device->drain ? nullptr
                                                               : device->pin;
}

struct host *device_target(const struct device *device)
{
    if (device->lease)
        return device->lease->host;
    if (lend_homing(device))
        return device->home;
    if (device->aim && (!device->move || device->move->acked))
        return device->aim;
    if (device_pin(device) && !device->unwanted)
        return device->pin;
    return device->unwanted || device->wiring == WIRING_LEAVING ? nullptr
                                                                : device->host;
}

static enum device_state state_of(const struct device *device)
{
    if (fault(device))
        return STATE_FAILED;
    if (device_is_granted(device))
        return STATE_BUSY;
    if (device->wiring == WIRING_LEAVING)
        return STATE_DETACHING;
    if (device->wiring == WIRING_ATTACHING || device->lease ||
        (device->host && device->watched && !device->address))
        return STATE_ATTACHING;
    if (lend_is_returned(device))
        return STATE_OWNED;
    /* It is on its way home, or is being cleared there. */
    if (lend_refusal(device))
        return !device->host || device->host == device->home ? STATE_ATTACHING
                                                             : STATE_DETACHING;
    if (device_drainer(device))
        return STATE_DRAINED;
    return device->host ? STATE_WARM : STATE_FREE;
}

static int compare_shelved(const void *left, const void *right, void *)
{
    const struct device *a = left;
    const struct device *b = right;

    if (a->shelf_rank != b->shelf_rank)
        return a->shelf_rank - b->shelf_rank;
    if (a->shelf_time != b->shelf_time)
        return a->shelf_time < b->shelf_time ? -1 : 1;
    return strverscmp(a->name, b->name);
}

struct device *device_first_of_rank(const struct stock *stock,
                                    enum shelf_rank rank)
{
    struct device before = {.shelf_rank = rank, .shelf_time = INT64_MIN};
    GSequenceIter *i =
        g_sequence_search(stock->shelf, &before, compare_shelved, nullptr);
    struct device *first =
        g_sequence_iter_is_end(i) ? nullptr : g_sequence_get(i);

    return first && first->shelf_rank == before.shelf_rank ? first : nullptr;
}

/* Free devices come first, strangers last of them, then those that are leaving
 * anyway, then the longest idle; after them those that have failed before or
 * are coveted, and last the drained, the pinned and those set aside. */
static int rank_of(const struct device *device, enum block block)
{
    if (block == BLOCK_DRAINED || device->pin || device_claimant(device))
        return RANK_KEPT;
    if (device->strikes > 0 || device->coveter)
        return RANK_STRUCK;
    if (introduce_is_due(device))
        return RANK_STRANGER;
    return device_target(device) ? RANK_WARM
           : device->host        ? RANK_LEAVING
                                 : RANK_FREE;
}

static void shelve(struct core *core, struct device *device, enum block block)
{
    const bool idle = block <= BLOCK_DRAINED && device_is_idle(core, device) &&
                      !wish_guards(device);
    const int rank = rank_of(device, block);

    if (idle && device->shelved && rank == device->shelf_rank &&
        device->used == device->shelf_time)
        return;
    g_clear_pointer(&device->shelved, g_sequence_remove);
    if (!idle)
        return;
    device->shelf_rank = rank;
    device->shelf_time = device->used;
    device->shelved = g_sequence_insert_sorted(device->stock->shelf, device,
                                               compare_shelved, nullptr);
    task_wake(core, &device->stock->task);
}

static void count(struct core *core, struct device *device)
{
    struct stock *stock = device->stock;
    const enum device_state state = state_of(device);
    const bool releasing =
        device->lease && lease_is_ending(device->lease) && device->shown.usable;

    if (releasing != device->releasing)
        task_wake(core, &stock->task);
    stock->releasing += releasing - device->releasing;
    device->releasing = releasing;
    if (state == device->state)
        return;
    stock->states[device->state]--;
    stock->states[state]++;
    device->state = state;
    if (core->started)
        device->since = core->now;
}

/* A pinned device that a job has on another host counts for nobody. */
static struct shown shown_of(const struct device *device, enum block block)
{
    const struct host *pin = device_pin(device);
    const struct lease *lease = device->lease;
    const struct host *aim = pin ? pin : device->aim;
    const struct host *host = aim && !lease ? aim : device_target(device);

    return (struct shown){
        .stock = device->stock,
        .host = host,
        .slot = lease ? lease->slot : -1,
        .usable = block == BLOCK_NONE && !device_claimant(device) &&
                  !wish_guards(device) && (!pin || pin == host),
        .pinned = pin != nullptr,
    };
}

void device_derive(struct core *core, struct device *device)
{
    const char *reason = nullptr;
    const enum block block = device_block(device, &reason);
    const struct shown was = device->shown;
    const struct shown now = shown_of(device, block);

    device->shown = now;
    if (now.stock != was.stock || now.host != was.host ||
        now.slot != was.slot || now.usable != was.usable ||
        now.pinned != was.pinned)
        mirror_note_device(core, device);
    /* A lease elsewhere, or a rival, may have been counting on it. */
    if (block != device->block)
        device_touch(core, device);
    device->block = block;
    shelve(core, device, block);
    site_account(core, device);
    count(core, device);
    offers_wake(core);
}
