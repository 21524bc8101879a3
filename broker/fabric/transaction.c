/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Makes many changes in one transaction of a driver's. Nothing is sent for a
 * device that another host has, and no change has succeeded before a listing
 * shows it. A change that the manager refuses does not take the others with it.
 */
#include "broker/fabric/driver.h"

enum {
    HOSTS_AT_ONCE = 16
};

/* A driver is lent the step. */
struct item {
    struct fabric_step step;
    struct fabric_change *change;
};

struct transaction {
    const struct fabric *fabric;
    int64_t deadline; /* for beginning to send */
};

static void fail_all(struct fabric_change *const *changes, size_t count,
                     const GError *error)
{
    for (size_t i = 0; i < count; i++)
        changes[i]->error = g_error_copy(error);
}

/* Whether the device is as the change wants it; then that has succeeded. */
static bool confirm(struct fabric_change *change,
                    const struct fabric_device *device)
{
    if (!device || (change->attach ? !fabric_same_id(device->host, change->host)
                                   : device->host != nullptr))
        return false;
    change->port = change->attach ? g_strdup(device->port) : nullptr;
    return true;
}

static bool check_not_foreign(const struct fabric_change *change,
                              const struct fabric_device *device,
                              GError **error)
{
    return !device || !device->host ||
           fabric_same_id(device->host, change->host) ||
           fabric_fail(error, FABRIC_ERROR_FOREIGN, "%s is on %s, not on %s",
                       change->device, device->host, change->host);
}

static bool check_room(const struct fabric_inventory *inventory,
                       const GPtrArray *items, const struct fabric_host *host,
                       GError **error)
{
    int count = 0;

    for (unsigned i = 0; host->limit && i < inventory->devices->len; i++) {
        const struct fabric_device *device = inventory->devices->pdata[i];

        count += fabric_same_id(device->host, host->id);
    }
    for (unsigned i = 0; i < items->len; i++) {
        const struct fabric_step *step = items->pdata[i];

        count += step->attach && step->host == host;
    }
    return !host->limit || count < host->limit ||
           fabric_fail(error, FABRIC_ERROR_REFUSED,
                       "%s already has its limit of %d devices", host->id,
                       host->limit);
}

static bool check_sound(const char *id, const char *problem, GError **error)
{
    return !problem ||
           fabric_fail(error, FABRIC_ERROR_REFUSED, "%s: %s", id, problem);
}

/* Adds an item for the change, unless it is made already or cannot be. */
static void plan(const struct fabric_inventory *before, GPtrArray *items,
                 struct fabric_change *change)
{
    const struct fabric_device *device =
        fabric_find_device(before, change->device);
    const struct fabric_host *host = fabric_find_host(before, change->host);
    GError **error = &change->error;

    if (confirm(change, device) || !check_not_foreign(change, device, error))
        return;
    if (!device || !host) {
        fabric_fail(error, FABRIC_ERROR_REFUSED, "the manager has no %s %s",
                    device ? "host" : "device",
                    device ? change->host : change->device);
        return;
    }
    if (change->attach && (!check_sound(device->id, device->problem, error) ||
                           !check_sound(host->id, host->problem, error) ||
                           !check_room(before, items, host, error)))
        return;
    const struct item item = {{change->attach, device, host, nullptr}, change};
    g_ptr_array_add(items, g_memdup2(&item, sizeof(item)));
}

static bool check_unmoved(const struct fabric_inventory *now,
                          const struct fabric_device *before, GError **error)
{
    const struct fabric_device *device = fabric_find_device(now, before->id);

    return (device && g_strcmp0(device->host, before->host) == 0) ||
           fabric_fail(error, FABRIC_ERROR_DOWN,
                       "not sent: somebody else has moved %s", before->id);
}

bool transaction_yield(const struct fabric *fabric, const GPtrArray *steps,
                       int64_t since, GError **error)
{
    (*error)->code = FABRIC_ERROR_DOWN;
    if (!fabric_back_off(fabric, since, 0))
        return false;
    g_clear_error(error);
    struct fabric_inventory *now = fabric_glance(fabric, error);
    bool ok = now != nullptr;
    for (unsigned i = 0; ok && i < steps->len; i++) {
        const struct fabric_step *step = steps->pdata[i];

        ok = check_unmoved(now, step->device, error);
    }
    fabric_inventory_free(now);
    return ok;
}

static bool send_steps(const struct transaction *t, const GPtrArray *steps,
                       GError **error)
{
    return fabric_check_time(t->fabric, t->deadline, error) &&
           t->fabric->driver->send(t->fabric->state, steps, error);
}

static void send_group(void *group, void *data)
{
    const GPtrArray *steps = group;
    g_autoptr(GError) error = nullptr;

    if (send_steps(data, steps, &error))
        return;
    for (unsigned i = 0; i < steps->len; i++) {
        struct fabric_step *step = steps->pdata[i];
        g_autoptr(GPtrArray) alone = g_ptr_array_new();
        GError *own = nullptr;

        if (step->error)
            continue;
        g_ptr_array_add(alone, step);
        if (steps->len == 1 || error->code != FABRIC_ERROR_REFUSED)
            own = g_error_copy(error);
        else
            send_steps(data, alone, &own);
        if (step->error)
            g_clear_error(&own);
        else
            step->error = own;
    }
}

static void free_group(void *group)
{
    g_ptr_array_unref(group);
}

/* The groups borrow the steps. */
static GPtrArray *group_steps(const GPtrArray *items, enum fabric_scope scope)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(free_group);
    g_autoptr(GHashTable) by_host = g_hash_table_new(nullptr, nullptr);

    for (unsigned i = 0; i < items->len; i++) {
        struct fabric_step *step = items->pdata[i];
        void *key = scope == FABRIC_SCOPE_ALL ? nullptr : (void *)step->host;
        GPtrArray *group = g_hash_table_lookup(by_host, key);

        if (!group) {
            group = g_ptr_array_new();
            g_hash_table_insert(by_host, key, group);
            g_ptr_array_add(groups, group);
        }
        g_ptr_array_add(group, step);
    }
    return groups;
}

int transaction_width(const struct fabric *fabric)
{
    const enum fabric_scope scope = fabric->driver->scope;

    return scope == FABRIC_SCOPE_HOST_AT_ONCE   ? HOSTS_AT_ONCE
           : scope == FABRIC_SCOPE_HOST_IN_TURN ? 1
                                                : 0;
}

static void send_all(const struct fabric *fabric, const GPtrArray *items)
{
    const enum fabric_scope scope = fabric->driver->scope;
    struct transaction t = {fabric, fabric_deadline(fabric)};
    g_autoptr(GPtrArray) groups = group_steps(items, scope);

    if (scope != FABRIC_SCOPE_HOST_AT_ONCE || groups->len < 2) {
        g_ptr_array_foreach(groups, send_group, &t);
        return;
    }
    GThreadPool *pool =
        g_thread_pool_new(send_group, &t, HOSTS_AT_ONCE, FALSE, nullptr);
    for (unsigned i = 0; i < groups->len; i++)
        g_thread_pool_push(pool, groups->pdata[i], nullptr);
    g_thread_pool_free(pool, FALSE, TRUE);
}

/* Whether the change has its result. One that failed gets one look, which may
 * be missing: it was sent only once, so if that shows it, it is over. */
static bool settle(struct item *item, const struct fabric_inventory *after)
{
    struct fabric_change *change = item->change;
    g_autoptr(GError) failure = g_steal_pointer(&item->step.error);
    const struct fabric_device *device =
        after ? fabric_find_device(after, change->device) : nullptr;

    if (confirm(change, device))
        return true;
    if (check_not_foreign(change, device, &change->error))
        change->error = g_steal_pointer(&failure);
    else if (!failure || failure->code == FABRIC_ERROR_UNKNOWN)
        fabric_doubt(&change->error);
    return change->error != nullptr;
}

static void read_back(const struct fabric *fabric, GPtrArray *items)
{
    const int64_t since = g_get_monotonic_time();
    g_autoptr(GError) failure = nullptr;

    do {
        g_clear_error(&failure);
        struct fabric_inventory *after = fabric_glance(fabric, &failure);
        for (unsigned i = items->len; i-- > 0;)
            if (settle(items->pdata[i], after))
                g_ptr_array_remove_index_fast(items, i);
        fabric_inventory_free(after);
    } while (items->len > 0 && fabric_back_off(fabric, since, 0));
    for (unsigned i = 0; i < items->len; i++) {
        const struct item *item = items->pdata[i];

        fabric_fail(&item->change->error, FABRIC_ERROR_UNKNOWN,
                    "the manager accepted the change of %s, but %s%s",
                    item->change->device,
                    failure ? "then: " : "does not show it",
                    failure ? failure->message : "");
    }
}

void transaction_run(const struct fabric *fabric,
                     struct fabric_change *const *changes, size_t count)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) error = nullptr;
    struct fabric_inventory *before = fabric_glance(fabric, &error);

    if (!before) {
        fail_all(changes, count, error);
        return;
    }
    for (size_t i = 0; i < count; i++)
        plan(before, items, changes[i]);
    if (items->len > 0) {
        send_all(fabric, items);
        read_back(fabric, items);
    }
    fabric_inventory_free(before);
}
