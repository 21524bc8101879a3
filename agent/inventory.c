/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Events are hints: sysfs says what is true, except that a removal is announced
 * a moment before sysfs shows it. All that one turn of the loop brings shares
 * one pass, and one search for holders. */
#include "agent/inventory.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/inotify.h>

#include "agent/claims.h"
#include "agent/eject.h"
#include "agent/guard.h"
#include "agent/home.h"
#include "agent/stale.h"
#include "agent/work.h"
#include "daemon/channel.h"

struct device *inventory_find(const struct inventory *inventory,
                              const char *address)
{
    for (guint i = 0; i < inventory->devices->len; i++) {
        struct device *device = inventory->devices->pdata[i];

        if (strcmp(device->pci.address, address) == 0)
            return device;
    }
    return nullptr;
}

bool inventory_has_node(const struct inventory *inventory, dev_t number)
{
    for (guint i = 0; i < inventory->devices->len; i++) {
        const struct device *device = inventory->devices->pdata[i];

        if (devnodes_have(&device->facts.own, number))
            return true;
    }
    return false;
}

void inventory_send(const struct inventory *inventory, json_t *message)
{
    inventory->handlers->send(inventory->data, message);
}

void inventory_fault(struct inventory *inventory, const char *reason)
{
    g_warning("%s", reason);
    g_free(inventory->fault);
    inventory->fault = g_utf8_make_valid(reason, -1);
    inventory_touch(inventory);
}

static void on_search_over(void *owner, const void *block, const char *failure)
{
    struct inventory *inventory = owner;
    const struct holders_batch *batch = block;

    inventory->search = nullptr;
    inventory_touch(inventory);
    for (size_t i = 0; i < batch->count; i++) {
        const struct holders_query *answer = &batch->queries[i];
        struct device *device = inventory_find(inventory, answer->pci.address);

        if (!device || device->search != SEARCH_RUNNING)
            continue;
        if (!failure) {
            device_take_answer(device, answer);
            continue;
        }
        device->search = SEARCH_DONE;
        device->departure = DEPARTURE_NONE;
        device_fail(device, "%s", failure);
    }
}

static void start_search(struct inventory *inventory)
{
    static const struct work_kind kind = {"the search for holders", WORK_THREAD,
                                          holders_find_batch, on_search_over};
    struct holders_batch *batch =
        g_malloc(holders_batch_size(inventory->devices->len));

    batch->count = 0;
    for (guint i = 0; i < inventory->devices->len; i++) {
        struct device *device = inventory->devices->pdata[i];

        /* The agent's own child would be found. */
        if (device->search != SEARCH_WANTED || device->work)
            continue;
        if (device->awaited && !device->facts.own.count && !device->departure &&
            !device->holder) {
            /* There is nothing to hold yet; its first node asks again. */
            device->search = SEARCH_DONE;
            continue;
        }
        device->search = SEARCH_RUNNING;
        batch->queries[batch->count++] = device_query(device);
    }
    if (batch->count > 0)
        inventory->search =
            work_start(&kind, batch, holders_batch_size(batch->count),
                       inventory->conf->broker.detach_timeout, inventory);
    g_free(batch);
}

static void log_change(const struct device *device, const json_t *report)
{
    const json_t *state = json_object_get(report, "state");
    const json_t *reason = json_object_get(report, "reason");
    const json_t *last = json_object_get(device->reported, "reason");
    const bool news = reason && !device_is_on_its_way(device);

    if (json_equal(state, json_object_get(device->reported, "state")) &&
        (reason == last || json_equal(reason, last)))
        return;
    g_log(G_LOG_DOMAIN, news ? G_LOG_LEVEL_MESSAGE : G_LOG_LEVEL_DEBUG,
          "%s is %s%s%s", device->pci.address, json_string_value(state),
          reason ? ": " : "", reason ? json_string_value(reason) : "");
}

static void report(struct device *device, bool again)
{
    g_autoptr(json_t) message = device_describe(device);

    if (!again && json_equal(message, device->reported))
        return;
    log_change(device, message);
    json_decref(device->reported);
    device->reported = json_incref(message);
    inventory_send(device->inventory, json_incref(message));
    if (device->departure == DEPARTURE_STUCK) {
        g_autofree char *reason =
            g_strdup_printf("%s: %s", device->pci.address, device->fault);

        inventory_fault(device->inventory, reason);
    }
}

void inventory_report_all(struct inventory *inventory)
{
    for (guint i = 0; i < inventory->devices->len; i++)
        report(inventory->devices->pdata[i], true);
    stale_report(inventory->stale);
    inventory_touch(inventory);
}

static void caution_once(struct inventory *inventory,
                         const struct device *device)
{
    if (inventory->cautioned || !device->vendor->caution ||
        !device_is_ready(device))
        return;
    inventory->cautioned = true;
    device->vendor->caution(inventory->root);
}

static gboolean run_pass(void *data)
{
    struct inventory *inventory = data;

    for (guint i = 0; i < inventory->devices->len; i++)
        home_advance(inventory->devices->pdata[i]);
    if (!inventory->search)
        start_search(inventory);
    eject_advance(inventory);
    for (guint i = 0; i < inventory->devices->len; i++) {
        struct device *device = inventory->devices->pdata[i];

        device_advance(device);
        home_advance(device);
        caution_once(inventory, device);
        /* What will be known in a moment is worth waiting for. */
        if (device_is_settled(device) || device->fault || device->departure)
            report(device, false);
    }
    if (inventory->fault &&
        inventory->handlers->send(
            inventory->data,
            json_pack("{s:s, s:s}", "op", "fault", "reason", inventory->fault)))
        g_clear_pointer(&inventory->fault, g_free);
    inventory->pass = 0;
    inventory->handlers->changed(inventory->data);
    return G_SOURCE_REMOVE;
}

void inventory_touch(struct inventory *inventory)
{
    if (!inventory->pass)
        inventory->pass =
            g_idle_add_full(G_PRIORITY_DEFAULT, run_pass, inventory, nullptr);
}

/* A device of a configured type that the inventory has not met yet is about to
 * be announced, so it is not local. */
static bool write_guard(const struct inventory *inventory, struct err *err)
{
    g_autoptr(GArray) locals = pci_list(inventory->root);

    for (guint i = locals->len; i-- > 0;) {
        const struct pci *pci = &g_array_index(locals, struct pci, i);
        const struct device *device = inventory_find(inventory, pci->address);

        if (device ? device->pooled
                   : conf_find_pci_id(inventory->conf, pci_id(pci)) >= 0)
            g_array_remove_index(locals, i);
    }
    return guard_write(inventory->root, inventory->guard, locals, err);
}

static gboolean update_guard(void *data)
{
    struct inventory *inventory = data;
    struct err err;

    inventory->guard_update = 0;
    if (!write_guard(inventory, &err))
        inventory_fault(inventory, err.text);
    return G_SOURCE_REMOVE;
}

void inventory_locals_changed(struct inventory *inventory)
{
    if (!inventory->guard_update)
        inventory->guard_update = g_idle_add_full(
            G_PRIORITY_DEFAULT, update_guard, inventory, nullptr);
}

void inventory_forget(struct inventory *inventory, struct device *device)
{
    const bool ejected = device->departure >= DEPARTURE_UNDERWAY;

    g_log(G_LOG_DOMAIN, ejected ? G_LOG_LEVEL_DEBUG : G_LOG_LEVEL_WARNING,
          "%s is gone%s", device->pci.address,
          ejected ? "" : " without having been ejected");
    if (device->pooled && !ejected)
        stale_add(inventory->stale, device->pci.address);
    inventory_send(inventory,
                   json_pack("{s:s, s:s, s:b}", "op", "gone", "address",
                             device->pci.address, "ejected", ejected));
    device_drop_nodes(device);
    if (device->name)
        claims_remove(inventory->claims, device->name);
    if (device->pooled)
        eject_check_driver(inventory, device->vendor);
    else
        inventory_locals_changed(inventory);
    g_ptr_array_remove(inventory->devices, device);
    inventory_touch(inventory);
}

static void meet(struct inventory *inventory, const struct pci *pci,
                 bool arrived, json_t *saved)
{
    struct device *device = device_new(inventory, pci, arrived, saved);

    if (!device)
        return;
    g_ptr_array_add(inventory->devices, device);
    device_verify(device);
}

/* A removal that is under way tells of its own end: the kernel takes a device
 * off the bus before it is done with it, and its slot may still have power. */
static void take_absence(struct inventory *inventory, struct device *device)
{
    if (device->work && device->departure == DEPARTURE_UNDERWAY &&
        !pci_instance(&device->pci))
        device_drop_nodes(device);
    else
        inventory_forget(inventory, device);
}

/* After any event but an arrival, a new device at the address is left to its
 * own events, which are still queued behind the last one's removal. */
static void look_at(struct inventory *inventory, const struct pci *pci,
                    bool arrival)
{
    struct device *device = inventory_find(inventory, pci->address);

    if (device && device->instance == pci_instance(pci)) {
        device_verify(device);
        return;
    }
    if (device)
        take_absence(inventory, device);
    if (arrival && !inventory_find(inventory, pci->address))
        meet(inventory, pci, true, nullptr);
}

void inventory_refresh(struct inventory *inventory)
{
    g_autoptr(GArray) all = pci_list(inventory->root);

    for (guint i = inventory->devices->len; i-- > 0;) {
        struct device *device = inventory->devices->pdata[i];

        if (device->instance != pci_instance(&device->pci))
            take_absence(inventory, device);
    }
    for (guint i = 0; i < all->len; i++)
        look_at(inventory, &g_array_index(all, struct pci, i), true);
    inventory_locals_changed(inventory);
    inventory_touch(inventory);
}

static void take_own_event(struct inventory *inventory, const struct pci *pci,
                           const char *action)
{
    struct device *device = inventory_find(inventory, pci->address);

    if (strcmp(action, "remove") != 0)
        look_at(inventory, pci,
                strcmp(action, "add") == 0 || strcmp(action, "bind") == 0);
    else if (device)
        take_absence(inventory, device);
}

/* An error on a link may be announced only for the bridge above it. */
static void take_error(const struct inventory *inventory, const struct pci *pci,
                       const char *error)
{
    for (guint i = 0; i < inventory->devices->len; i++) {
        struct device *device = inventory->devices->pdata[i];

        if (device->pooled && !device->departure &&
            pci_is_at_or_below(&device->pci, pci->address))
            device_fail(device, "the kernel reports a PCIe error at %s (%s)",
                        pci->address, error);
    }
}

void inventory_take_event(struct inventory *inventory, const char *action,
                          const char *devpath, const char *error)
{
    g_auto(GStrv) parts = g_strsplit(devpath, "/", 0);
    int last = (int)g_strv_length(parts) - 1;

    while (last >= 0 && !pci_is_address(parts[last]))
        last--;
    if (last < 0)
        return;
    const struct pci pci = pci_at(inventory->root, parts[last]);
    const struct device *device = inventory_find(inventory, pci.address);
    const bool pooled = device && device->pooled;
    if (!parts[last + 1])
        take_own_event(inventory, &pci, action);
    else if (device)
        look_at(inventory, &pci, false);
    if (error)
        take_error(inventory, &pci, error);
    device = inventory_find(inventory, pci.address);
    if (!pooled && !(device && device->pooled) && pci_instance(&pci) &&
        strcmp(action, "change") != 0)
        inventory_locals_changed(inventory);
}

void inventory_watch_nodes(const struct inventory *inventory,
                           const struct devnodes *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        g_autofree char *path =
            g_strconcat(inventory->root, nodes->items[i].path, nullptr);
        g_autofree char *directory = g_path_get_dirname(path);

        g_mkdir_with_parents(directory, 0755);
        if (inotify_add_watch(inventory->inotify, directory,
                              IN_ATTRIB | IN_CREATE | IN_MOVED_TO) < 0)
            g_warning("watch %s: %s", directory, g_strerror(errno));
    }
}

static bool has_node_named(const struct device *device, const char *name)
{
    for (size_t i = 0; i < device->facts.own.count; i++)
        if (!strcmp(strrchr(device->facts.own.items[i].path, '/') + 1, name))
            return true;
    return false;
}

static gboolean on_nodes_changed(int fd, GIOCondition, void *data)
{
    const struct inventory *inventory = data;
    alignas(struct inotify_event) char events[4096];
    const ssize_t length = read(fd, events, sizeof(events));

    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const void *)&events[at];

        for (guint i = 0; i < inventory->devices->len; i++) {
            struct device *device = inventory->devices->pdata[i];

            if ((event->mask & IN_Q_OVERFLOW) ||
                (event->len && has_node_named(device, event->name)))
                device_guard_nodes(device);
        }
        at += (ssize_t)(sizeof(*event) + event->len);
    }
    return G_SOURCE_CONTINUE;
}

json_t *inventory_save(const struct inventory *inventory)
{
    json_t *saved = json_pack("{s:[], s:{}, s:o}", "types", "devices", "stale",
                              stale_save(inventory->stale));

    for (size_t i = 0; i < inventory->conf->type_count; i++)
        json_array_append_new(json_object_get(saved, "types"),
                              json_integer(inventory->conf->types[i].pci_id));
    for (guint i = 0; i < inventory->devices->len; i++) {
        const struct device *device = inventory->devices->pdata[i];

        json_object_set_new(json_object_get(saved, "devices"),
                            device->pci.address, device_save(device));
    }
    return saved;
}

static bool was_looked_for(const json_t *saved, uint32_t id)
{
    const json_t *types = json_object_get(saved, "types");

    for (size_t i = 0; i < json_array_size(types); i++)
        if (json_integer_value(json_array_get(types, i)) == id)
            return true;
    return false;
}

/* What the last agent had and this one has not found has vanished meanwhile. */
static void find_vanished(struct inventory *inventory, json_t *saved)
{
    g_autoptr(json_t) vanished = json_object();
    const char *address = nullptr;
    json_t *record = nullptr;

    json_object_update(vanished, json_object_get(saved, "stale"));
    json_object_foreach (json_object_get(saved, "devices"), address, record) {
        const struct pci pci = pci_at(inventory->root, address);

        if (device_was_lost(record, pci_instance(&pci)))
            json_object_set_new(vanished, address, json_true());
    }
    inventory->stale = stale_new(inventory, vanished);
}

static bool start(struct inventory *inventory, json_t *saved, struct err *err)
{
    g_autoptr(GArray) all = pci_list(inventory->root);

    inventory->guard = guard_ranges(inventory->root, inventory->conf, err);
    if (!inventory->guard)
        return false;
    inventory->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inventory->inotify < 0)
        return err_set(err, "watch the device nodes: %s", strerror(errno));
    inventory->inotify_source =
        g_unix_fd_add(inventory->inotify, G_IO_IN, on_nodes_changed, inventory);
    find_vanished(inventory, saved);
    for (guint i = 0; i < all->len; i++) {
        const struct pci *pci = &g_array_index(all, struct pci, i);

        /* What the last agent looked for and did not see has come since. */
        meet(inventory, pci, was_looked_for(saved, pci_id(pci)),
             json_object_get(json_object_get(saved, "devices"), pci->address));
    }
    return write_guard(inventory, err);
}

struct inventory *inventory_new(const char *root, const struct conf *conf,
                                const struct home *home, json_t *saved,
                                const struct inventory_handlers *handlers,
                                void *data, struct err *err)
{
    struct inventory *inventory = g_new(struct inventory, 1);

    *inventory = (struct inventory){
        .root = root,
        .conf = conf,
        .home = home,
        .handlers = handlers,
        .data = data,
        .devices = g_ptr_array_new_with_free_func((GDestroyNotify)device_free),
        .claims = claims_load(root),
        .inotify = -1,
    };
    if (start(inventory, saved, err))
        return inventory;
    inventory_free(inventory);
    return nullptr;
}

void inventory_free(struct inventory *inventory)
{
    g_ptr_array_unref(inventory->devices);
    g_clear_pointer(&inventory->stale, stale_free);
    g_clear_pointer(&inventory->guard, g_array_unref);
    g_clear_pointer(&inventory->search, work_cancel);
    g_clear_pointer(&inventory->rescan, work_cancel);
    g_clear_pointer(&inventory->checkup, work_cancel);
    g_clear_handle_id(&inventory->inotify_source, g_source_remove);
    g_clear_handle_id(&inventory->pass, g_source_remove);
    g_clear_handle_id(&inventory->guard_update, g_source_remove);
    if (inventory->inotify >= 0)
        close(inventory->inotify);
    claims_free(inventory->claims);
    g_free(inventory->fault);
    g_free(inventory);
}
