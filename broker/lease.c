/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A slot has one lease at a time, and a device one lease. Before its grant a
 * lease may change devices freely; afterwards it can only lose its device. */
#include "broker/history.h"

enum {
    RELEASE_GRACE = 2 * SECOND /* then slurmctld stops counting on the device */
};

struct lease *lease_find(const struct node *node, int slot)
{
    FOR_EACH (struct lease, lease, node->leases)
        if (lease->slot == slot)
            return lease;
    return nullptr;
}

bool lease_is_granted(const struct lease *lease)
{
    FOR_EACH (struct hold, hold, lease->holds)
        if (hold->generation)
            return true;
    return false;
}

bool lease_is_ending(const struct lease *lease)
{
    FOR_EACH (struct hold, hold, lease->holds)
        if (!hold->ending)
            return false;
    return true;
}

bool lease_wants_device(const struct lease *lease)
{
    const struct device *device = lease->device;

    return !lease_is_granted(lease) &&
           (!device ||
            (device->stalled && !device->unread && !device->calling));
}

bool lease_admits(const struct lease *lease, const struct hold *hold,
                  const struct want *want)
{
    if (lease->lost || lease->stock->type != want->type)
        return false;
    FOR_EACH (struct hold, other, lease->holds)
        if (hold_may_share(hold, other))
            return true;
    return false;
}

struct host *lease_likely_host(const struct node *node, int type)
{
    struct host *best = &node->hosts[0];
    int best_score = -1;

    for (size_t i = 0; i < node->host_count; i++) {
        const struct stock *stock = &node->hosts[i].domain->stocks[type];
        const int score =
            (stock->total > 0) + g_sequence_get_length(stock->shelf);

        if (score > best_score) {
            best = &node->hosts[i];
            best_score = score;
        }
    }
    return best;
}

static void touch(struct core *core, struct lease *lease)
{
    if (lease->device)
        device_touch(core, lease->device);
    task_wake(core, &lease->host->node->task);
}

void lease_join(struct core *core, struct hold *hold, struct want *want)
{
    struct lease *lease = lease_find(hold->node, want->slot);

    if (!lease) {
        lease = g_new0(struct lease, 1);
        lease->host =
            want->host ? want->host : lease_likely_host(hold->node, want->type);
        lease->stock = &lease->host->domain->stocks[want->type];
        lease->slot = want->slot;
        lease->holds = g_ptr_array_new();
        lease->epoch = hold->run->epoch;
        g_ptr_array_add(hold->node->leases, lease);
    }
    g_ptr_array_add(lease->holds, hold);
    want->lease = lease;
    touch(core, lease);
}

static void stop_waiting(struct lease *lease)
{
    if (lease->link.data)
        g_queue_unlink(&lease->stock->waiting, &lease->link);
    lease->link.data = nullptr;
}

static void persist_holds(struct core *core, const struct lease *lease)
{
    FOR_EACH (struct hold, hold, lease->holds)
        persist_hold(core, hold);
}

void lease_unbind(struct core *core, struct lease *lease, const char *trouble)
{
    struct device *device = lease->device;

    if (trouble) {
        g_autofree char *text =
            g_strdup_printf("%s: %s", device->name, trouble);

        text_set(&lease->trouble, text);
    }
    device_touch(core, device);
    device->lease = nullptr;
    lease->device = nullptr;
    device_touch(core, device);
    persist_holds(core, lease);
}

void lease_bind(struct core *core, struct lease *lease, struct device *device)
{
    if (lease->device)
        lease_unbind(core, lease, "it did not arrive in time");
    stop_waiting(lease);
    lease->device = device;
    lease->moved = device->host != lease->host;
    device->lease = lease;
    device->unwanted = device->hinted = false;
    device_drop_aim(core, device, "a job has taken it");
    persist_holds(core, lease);
}

void lease_leave(struct core *core, struct hold *hold, struct want *want)
{
    struct lease *lease = g_steal_pointer(&want->lease);

    if (!lease)
        return;
    g_ptr_array_remove(lease->holds, hold);
    if (hold->generation)
        history_lease(core, ACTION_RELEASED, hold, lease);
    if (hold->generation && lease->device)
        lease->device->used = core->now;
    lease->lost = lease->lost && lease_is_granted(lease);
    touch(core, lease);
    if (lease->holds->len > 0)
        return;
    if (lease->device) {
        struct device *device = lease->device;

        /* What was brought for a run that could not start goes back. */
        device->unwanted = lease->moved && device->host == lease->host &&
                           hold->run->failure && !hold->generation;
        /* A whole device has its functions back only once it is unplugged. */
        device->unwanted |= device->functions && device->host;
        lease_unbind(core, lease, nullptr);
    }
    stop_waiting(lease);
    g_ptr_array_remove(hold->node->leases, lease);
    g_ptr_array_unref(lease->holds);
    g_free(lease->address);
    g_free(lease->trouble);
    g_free(lease);
}

void lease_lose(struct core *core, struct lease *lease, const char *cause)
{
    if (lease->lost || !lease_is_granted(lease))
        return;
    lease->lost = true;
    FOR_EACH (struct hold, hold, lease->holds)
        if (hold->generation && !hold->ending)
            run_fail(core, hold->run, "%s in slot %d of %s %s",
                     lease->device ? lease->device->name : "the device",
                     lease->slot, hold->node->name, cause);
}

/* Finds the device of a grant that was taken over from its agent. */
static void find_adopted(struct core *core, struct lease *lease)
{
    const struct sighting *sighting =
        sighting_find(lease->host->node, lease->address);
    struct device *device = sighting ? sighting->device : nullptr;

    if (!sighting || (device && device_is_granted(device))) {
        lease_lose(core, lease, "is gone");
    } else if (device) {
        if (device->lease)
            lease_unbind(core, device->lease, nullptr);
        stop_waiting(lease);
        lease->host = device->host;
        lease->stock = device->stock;
        device->dirty = true;
        persist_device(core, device);
        lease_bind(core, lease, device);
    }
}

static void review_granted(struct core *core, struct lease *lease)
{
    const struct device *device = lease->device;

    if (lease->lost)
        return;
    if (!device) {
        find_adopted(core, lease);
    } else if (device->failure) {
        g_autofree char *cause =
            g_strconcat("has failed: ", device->failure, nullptr);

        lease_lose(core, lease, cause);
    } else if (!device->sighting && !device->suspected) {
        lease_lose(core, lease, "is gone");
    } else if (!device->sighting &&
               task_due(core, &lease->host->node->task, device->look_until)) {
        lease_lose(core, lease, "can no longer be told from other devices");
    }
}

static void review_overdue(struct core *core, struct lease *lease)
{
    const bool ending = lease_is_ending(lease);

    if (!ending || !lease->ended)
        lease->ended = ending ? core->now : 0;
    const bool overdue = ending && task_due(core, &lease->host->node->task,
                                            lease->ended + RELEASE_GRACE);
    if (overdue != lease->overdue)
        touch(core, lease);
    lease->overdue = overdue;
}

void lease_review(struct core *core, struct lease *lease)
{
    const char *reason = nullptr;

    review_overdue(core, lease);
    if (lease_is_granted(lease))
        review_granted(core, lease);
    else if (lease->device &&
             device_block(lease->device, &reason) == BLOCK_TOTAL)
        lease_unbind(core, lease, reason);
    if (!lease_wants_device(lease) || lease_offer(lease)) {
        stop_waiting(lease);
        return;
    }
    if (!lease->link.data) {
        lease->link.data = lease;
        g_queue_push_tail_link(&lease->stock->waiting, &lease->link);
    }
    task_wake(core, &lease->stock->task);
}
