/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A mapping outlives its device, and then shows whichever device is given the
 * same addresses. So from a surprise removal until a search finds no such
 * mapping, the broker is told to plug nothing into this node. */
#include "agent/stale.h"

#include "agent/work.h"
#include "daemon/channel.h"

#define UNSEARCHED "a device has vanished, and may still be mapped"

enum {
    RETRY_MS = 1000 /* a holder's exit is an event, but its munmap() is not */
};

struct stale {
    struct inventory *inventory;
    json_t *addresses;
    char *reason; /* NULL if there is no address */
    struct work *search;
    guint timer, watch;
};

void stale_report(const struct stale *stale)
{
    if (stale->reason)
        inventory_send(stale->inventory, json_pack("{s:s, s:s}", "op", "stale",
                                                   "reason", stale->reason));
}

static void set_reason(struct stale *stale, const char *reason)
{
    g_autofree char *old = stale->reason;

    stale->reason = g_utf8_make_valid(reason, -1);
    if (g_strcmp0(old, stale->reason) != 0)
        stale_report(stale);
}

static void stop_waiting(struct stale *stale)
{
    g_clear_pointer(&stale->search, work_cancel);
    g_clear_handle_id(&stale->timer, g_source_remove);
    g_clear_handle_id(&stale->watch, g_source_remove);
}

static gboolean search(void *data);

static void on_search_over(void *owner, const void *block, const char *failure)
{
    struct stale *stale = owner;
    const struct holders_batch *batch = block;
    const struct holders_query *found = nullptr;

    stale->search = nullptr;
    for (size_t i = 0; !failure && !found && i < batch->count; i++)
        found = batch->queries[i].pid ? &batch->queries[i] : nullptr;
    if (!found && !failure) {
        json_object_clear(stale->addresses);
        g_clear_pointer(&stale->reason, g_free);
        inventory_send(stale->inventory,
                       json_pack("{s:s, s:n}", "op", "stale", "reason"));
        inventory_touch(stale->inventory);
        return;
    }
    g_autofree char *reason =
        g_strconcat("a device has vanished, and ",
                    found ? found->holder : failure, nullptr);
    set_reason(stale, reason);
    stale->timer = g_timeout_add(RETRY_MS, search, stale);
    if (found)
        stale->watch = work_watch_pid(found->pid, search, stale);
}

/* A device's BARs go by its address, and its removed nodes by their range. */
static gboolean search(void *data)
{
    static const struct work_kind kind = {"the search for its mappings",
                                          WORK_THREAD, holders_find_batch,
                                          on_search_over};
    struct stale *stale = data;
    const struct inventory *inventory = stale->inventory;
    const GArray *ranges = inventory->guard;
    /* Devices without nodes have no range, and still have BARs. */
    const guint each = MAX(ranges->len, 1);
    const size_t size =
        holders_batch_size(json_object_size(stale->addresses) * each);
    g_autofree struct holders_batch *batch = g_malloc0(size);
    const char *address = nullptr;
    json_t *unused = nullptr;

    stop_waiting(stale);
    json_object_foreach (stale->addresses, address, unused)
        for (guint i = 0; i < each; i++)
            batch->queries[batch->count++] = (struct holders_query){
                .pci = pci_at(inventory->root, address),
                .scope = HOLDERS_USERS,
                .leftovers = i < ranges->len
                                 ? g_array_index(ranges, struct minor_range, i)
                                 : (struct minor_range){},
            };
    stale->search = work_start(&kind, batch, size,
                               inventory->conf->broker.detach_timeout, stale);
    return G_SOURCE_REMOVE;
}

/* The search waits a turn, for the caller to remove the device's nodes. */
void stale_add(struct stale *stale, const char *address)
{
    json_object_set_new(stale->addresses, address, json_true());
    if (!stale->reason)
        set_reason(stale, UNSEARCHED);
    stop_waiting(stale);
    stale->timer = g_timeout_add(0, search, stale);
}

struct stale *stale_new(struct inventory *inventory, json_t *saved)
{
    struct stale *stale = g_new(struct stale, 1);

    *stale = (struct stale){.inventory = inventory, .addresses = json_object()};
    if (json_object_size(saved) == 0)
        return stale;
    json_object_update(stale->addresses, saved);
    stale->reason = g_strdup(UNSEARCHED);
    stale->timer = g_timeout_add(0, search, stale);
    return stale;
}

json_t *stale_save(const struct stale *stale)
{
    return json_copy(stale->addresses);
}

void stale_free(struct stale *stale)
{
    stop_waiting(stale);
    json_decref(stale->addresses);
    g_free(stale->reason);
    g_free(stale);
}
