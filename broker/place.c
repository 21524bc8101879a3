/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Chooses devices for leases: one that is pinned to the host, one that is warm
 * there or about to be, then a free one, then the longest idle elsewhere. Hints
 * get what no lease wants. Among equals, topology decides: see nearby.c. */
#include "broker/site.h"
#include "broker/lend.h"

enum {
    HINT_IDLE = 500,     /* ms that a device is left to its host's next job */
    HINT_SCAN_MAX = 256, /* devices of the shelf that a hint considers */
};

/* Whether a device that is pinned to the lease's host is idle, or soon will be.
 * Then the lease must take that: slurmctld may have promised the rest
 * elsewhere.
 */
static bool pin_is_coming(const struct lease *lease)
{
    GPtrArray *const lists[] = {lease->host->wired, lease->host->inbound};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        FOR_EACH (struct device, device, lists[i])
            if (device_pin(device) == lease->host &&
                device->stock == lease->stock && device->block == BLOCK_NONE &&
                !device->stalled && !device_claimant(device) &&
                !wish_guards(device) &&
                (!device->lease || lease_is_ending(device->lease)))
                return true;
    return false;
}

/* How well a device that is on the host, or coming, suits; 0 is not at all. */
static int warmth(const struct core *core, const struct lease *lease,
                  const struct device *device)
{
    const char *reason = nullptr;

    if (device->stock != lease->stock || !device_is_idle(core, device) ||
        device_drainer(device) || (device->pin && device->pin != lease->host))
        return 0;
    if (device_claimant(device) || wish_guards(device) ||
        (device->coveter && !device->pin))
        return 0;
    const enum block block = device_block(device, &reason);
    const bool here =
        device->host == lease->host && device->wiring != WIRING_LEAVING;

    if (block == BLOCK_TOTAL || (!here && device->heading != lease->host))
        return 0;
    if (block == BLOCK_DOUBT)
        return here;
    /* After a release, this runs before the device's step has reset dirty. */
    if (device_is_ready(device, lease->host))
        return device->dirty && !device->sighting->clean ? 4 : 5;
    return here ? 3 : 2;
}

static void take_warm(struct core *core, struct lease *lease)
{
    GPtrArray *const lists[] = {lease->host->wired, lease->host->inbound};
    g_autoptr(GPtrArray) best = g_ptr_array_new();
    int best_warmth = 1;
    const bool pinned = pin_is_coming(lease);

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        FOR_EACH (struct device, device, lists[i]) {
            const int score =
                pinned && !device->pin ? 0 : warmth(core, lease, device);

            if (score > best_warmth)
                g_ptr_array_set_size(best, 0);
            if (score >= best_warmth)
                g_ptr_array_add(best, device);
            best_warmth = MAX(best_warmth, score);
        }
    if (best->len > 0)
        lease_bind(core, lease, nearby_warm(core, lease, best));
}

void place_on_node(struct core *core, struct node *node)
{
    FOR_EACH (struct lease, lease, node->leases)
        if (lease_offer(lease))
            offer_serve(core, lease_offer(lease), lease);
        else if (lease_wants_device(lease))
            take_warm(core, lease);
}

static bool stays(const struct device *device)
{
    return device_anchor(device) || (device->wiring != WIRING_LEAVING &&
                                     device_target(device) == device->host);
}

/* What no job can use goes first, then the longest idle. */
static int64_t worth(const struct device *device)
{
    return device->failure || device_drainer(device) ? -1 : device->used;
}

static struct trial *find_trial(const GList *trials,
                                const struct device *device)
{
    for (; trials; trials = trials->next)
        if (((struct trial *)trials->data)->device == device)
            return trials->data;
    return nullptr;
}

static bool is_spare(const struct device *device)
{
    return !device->lease && !device->move && !device_pin(device) &&
           !lend_homing(device);
}

/* It passes over the devices of the trials. */
static struct device *least_needed(const struct host *host, const GList *trials)
{
    struct device *least = nullptr;

    FOR_EACH (struct device, device, host->inbound)
        if (is_spare(device) && !find_trial(trials, device))
            return device;
    FOR_EACH (struct device, device, host->wired)
        if (stays(device) && is_spare(device) && !find_trial(trials, device) &&
            !device_anchor(device) && !device_in_doubt(device) &&
            (!least || worth(device) < worth(least)))
            least = device;
    return least;
}

int place_spare_room(const struct host *host)
{
    int room = host->capacity - host->foreign - (int)host->inbound->len;

    FOR_EACH (struct device, device, host->wired)
        room -= stays(device);
    return room;
}

/* What would leave after the trials. A device that has just been moved counts
 * as just used. */
static const struct device *find_victim(const struct host *host,
                                        const GList *trials)
{
    const struct device *victim = least_needed(host, trials);
    int room = place_spare_room(host);

    for (; trials; trials = trials->next) {
        const struct trial *trial = trials->data;
        const struct device *device = trial->device;

        room +=
            (device->host == host && stays(device)) || device->heading == host;
        if (trial->host != host)
            continue;
        room--;
        if (!trial->pinned && is_spare(device) &&
            (!victim || (worth(device) < 0 && worth(victim) >= 0)))
            victim = device;
    }
    return room > 0 ? nullptr : victim;
}

static void add_trial(GList **trials, const struct trial *trial)
{
    struct trial *old = find_trial(*trials, trial->device);

    *trials = g_list_append(g_list_remove(*trials, old),
                            g_memdup2(trial, sizeof(*trial)));
    g_free(old);
}

const struct host *place_after(const GList *trials, const struct device *device)
{
    const struct trial *trial = find_trial(trials, device);

    return trial ? trial->host : device->host;
}

const struct device *place_try(GList **trials, const struct trial *trial)
{
    const struct device *victim =
        place_after(*trials, trial->device) == trial->host
            ? nullptr
            : find_victim(trial->host, *trials);

    if (victim)
        add_trial(trials, &(struct trial){.device = victim});
    add_trial(trials, trial);
    return victim;
}

void place_make_room(struct core *core, struct host *host)
{
    struct device *device = nullptr;

    while (host->inbound->len > 0 && place_spare_room(host) < 0 &&
           (device = least_needed(host, nullptr))) {
        device->unwanted = device->host == host;
        device_drop_aim(core, device, nullptr);
    }
}

/* Whether the host is releasing a device that no run awaits in its slot. */
static bool warm_is_coming(const struct lease *lease)
{
    const struct node *node = lease->host->node;
    uint64_t slots = 0;

    FOR_EACH (struct device, device, lease->host->wired)
        if (device->releasing && device->stock == lease->stock)
            slots |= SLOT_BIT(device->lease->slot);
    FOR_EACH (struct hold, hold, node->holds)
        for (guint i = 0; slots && i < hold->wants->len; i++)
            if (!hold_at(hold, i)->lease)
                slots &= ~SLOT_BIT(hold_at(hold, i)->slot);
    return slots != 0;
}

/* A drained or pinned device serves a run that was admitted before slurmctld
 * knew. */
static struct device *pick(const struct lease *lease)
{
    const struct stock *stock = lease->stock;

    for (GSequenceIter *i = g_sequence_get_begin_iter(stock->shelf);
         !g_sequence_iter_is_end(i); i = g_sequence_iter_next(i)) {
        struct device *device = g_sequence_get(i);
        const struct device *drainer = device_drainer(device);

        if ((drainer || device->pin || device_claimant(device)) &&
            stock->releasing > 0)
            break;
        if (device_is_for_all(device) &&
            (!drainer || lease->epoch < drainer->drain_epoch) &&
            (!device->pin || device->pin == lease->host ||
             lease->epoch < device->pin_epoch))
            return device;
    }
    return nullptr;
}

/* For a device that is neither drained nor pinned. */
static bool serves_lease(struct core *, const void *data,
                         const struct device *device)
{
    const struct lease *lease = data;

    return lease->stock->domain->up || device->host == lease->host;
}

static int count_toward(const struct stock *stock, const struct host *host)
{
    int count = 0;

    FOR_EACH (struct device, device, host->wired)
        count += device->stock == stock && device->block == BLOCK_NONE &&
                 stays(device);
    FOR_EACH (struct device, device, host->inbound)
        count += device->stock == stock;
    return count;
}

static bool is_hinted(const struct stock *stock, const struct host *host)
{
    for (guint i = 0; host && i < stock->hints->len; i++)
        if (g_array_index(stock->hints, struct hint, i).host == host)
            return true;
    return false;
}

/* A device follows one hint between leases, so changing hints cannot thrash. */
static bool serves_hint(struct core *core, const void *,
                        const struct device *device)
{
    struct stock *stock = device->stock;

    return device->block == BLOCK_NONE && !device->hinted && !device->aim &&
           !device->strikes && !device->pin && !device_claimant(device) &&
           !device->parent && !device->functions &&
           !is_hinted(stock, device->host) &&
           (!device->host ||
            task_due(core, &stock->task, device->used + HINT_IDLE));
}

static struct device *pick_for_hint(struct core *core, struct stock *stock,
                                    const struct hint *hint)
{
    const int need = hint->count - count_toward(stock, hint->host);
    GSequenceIter *i = g_sequence_get_begin_iter(stock->shelf);

    for (int n = 0; n < HINT_SCAN_MAX && !g_sequence_iter_is_end(i);
         n++, i = g_sequence_iter_next(i)) {
        struct device *device = g_sequence_get(i);

        if (serves_hint(core, nullptr, device))
            return nearby_for_hint(core, hint->host, need, device, serves_hint);
    }
    return nullptr;
}

static void follow_hints(struct core *core, struct stock *stock)
{
    for (guint i = 0; i < stock->hints->len; i++) {
        const struct hint *hint = &g_array_index(stock->hints, struct hint, i);

        while (host_is_up(hint->host) && place_spare_room(hint->host) > 0 &&
               count_toward(stock, hint->host) < hint->count) {
            struct device *device = pick_for_hint(core, stock, hint);

            if (!device)
                return;
            device->aim = hint->host;
            device->hinted = true;
            device->used = core->now;
            device_touch(core, device);
        }
    }
}

/* It gives out one device a step: the steps that this wakes come first, and
 * keep the shelf true. */
void stock_step(struct core *core, struct stock *stock)
{
    if (g_sequence_is_empty(stock->shelf))
        return;
    for (const GList *i = stock->waiting.head; i; i = i->next) {
        struct lease *lease = i->data;
        struct device *device = nullptr;

        if (!host_is_up(lease->host) || !lease_wants_device(lease) ||
            warm_is_coming(lease) || pin_is_coming(lease) ||
            !(device = pick(lease)) || !serves_lease(core, lease, device))
            continue;
        lease_bind(core, lease,
                   nearby_for_lease(core, lease, device, serves_lease));
        task_wake(core, &stock->task);
        return;
    }
    if (!stock->waiting.head && stock->domain->up)
        follow_hints(core, stock);
}
