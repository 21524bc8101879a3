/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The changes that can be made to a device. Each keeps the indexes right, marks
 * the record for the store, and wakes what depends on it. */
#include "broker/bench.h"
#include "broker/history.h"
#include "broker/site.h"
#include "broker/lend.h"

enum {
    STRIKES_MAX = 3,
    FIRST_RESCAN = 50, /* ms that a hot-plug event gets to come by itself */
};

static char *choose_name(struct core *core, const struct stock *stock,
                         const char *id, const char *stored)
{
    const struct conf_device *named =
        g_hash_table_lookup(stock->domain->named, id);
    const enum device_class class = core->conf->types[stock->type].class;
    char *name = g_strdup(named ? named->section.name : stored);

    while (!named && (!name || g_hash_table_contains(core->names, name))) {
        g_free(name);
        name = g_strdup_printf("%s%u", class_names[class],
                               core->next_number[class]++);
    }
    return name;
}

struct device *device_new(struct core *core, struct stock *stock,
                          const char *id, const char *name)
{
    struct device *device = g_new0(struct device, 1);

    device->task.kind = TASK_DEVICE;
    device->id = g_strdup(id);
    device->name = choose_name(core, stock, id, name);
    device->section = g_hash_table_lookup(stock->domain->named, id);
    device->stock = stock;
    device->dirty = true;
    device->since = core->now;
    device->spot = (struct spot){-1, -1};
    site_locate(core, device);
    stock->total++;
    stock->states[device->state]++;
    g_hash_table_insert(stock->domain->devices, device->id, device);
    g_hash_table_insert(core->names, g_strdup(device->name), device);
    g_ptr_array_add(core->devices, device);
    core->sorted = false;
    lend_adopt(core, device);
    wish_redescribe(core);
    if (g_strcmp0(name, device->name) != 0)
        persist_device(core, device);
    task_wake(core, &device->task);
    return device;
}

void device_free(void *data)
{
    struct device *device = data;

    g_free(device->name);
    g_free(device->id);
    g_free(device->uuid);
    g_free(device->parent_id);
    g_free(device->enclosure);
    json_decref(device->attributes);
    g_free(device->path);
    g_free(device->port);
    g_free(device->address);
    g_free(device->boot);
    g_free(device->drain);
    g_free(device->failure);
    g_free(device->problem);
    bench_free(device->bench);
    g_clear_pointer(&device->functions, g_ptr_array_unref);
    g_free(device);
}

static void wake_with_nodes(struct core *core, struct device *device)
{
    struct host *const hosts[] = {device->host, device->heading, device->home,
                                  device->lease ? device->lease->host
                                                : nullptr};

    task_wake(core, &device->task);
    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++)
        if (hosts[i])
            task_wake(core, &hosts[i]->node->task);
}

void device_touch(struct core *core, struct device *device)
{
    struct host *target = device_target(device);
    size_t count = 0;
    struct device *const *rivals = device_rivals(device, &count);

    wake_with_nodes(core, device);
    for (size_t i = 0; i < count; i++)
        wake_with_nodes(core, rivals[i]);
    if (target == device->host && device->wiring != WIRING_LEAVING)
        target = nullptr;
    if (target == device->heading)
        return;
    if (device->heading)
        g_ptr_array_remove(device->heading->inbound, device);
    device->heading = target;
    if (target) {
        g_ptr_array_add(target->inbound, device);
        task_wake(core, &target->node->task);
    }
}

void device_set_uuid(struct core *core, struct device *device, const char *uuid)
{
    struct device *owner =
        uuid ? g_hash_table_lookup(core->by_uuid, uuid) : nullptr;

    if (owner && owner != device) {
        device_set_uuid(core, owner, nullptr);
        persist_device(core, owner);
    }
    if (!uuid || (device->uuid && g_ascii_strcasecmp(device->uuid, uuid) != 0))
        bench_forget(core, device);
    if (device->uuid)
        g_hash_table_remove(core->by_uuid, device->uuid);
    if (text_set(&device->uuid, uuid))
        wish_redescribe(core);
    if (uuid)
        g_hash_table_insert(core->by_uuid, device->uuid, device);
}

void device_set_parent(struct core *core, struct device *device)
{
    struct device *parent =
        device->parent_id ? g_hash_table_lookup(device->stock->domain->devices,
                                                device->parent_id)
                          : nullptr;

    if (parent && parent->parent_id)
        parent = nullptr;
    if (parent == device->parent)
        return;
    device_touch(core, device);
    if (device->parent)
        g_ptr_array_remove(device->parent->functions, device);
    device->parent = parent;
    mirror_note_device(core, device);
    if (parent && !parent->functions)
        parent->functions = g_ptr_array_new();
    if (parent)
        g_ptr_array_add(parent->functions, device);
    device_touch(core, device);
}

void device_set_stock(struct core *core, struct device *device,
                      struct stock *stock)
{
    g_clear_pointer(&device->shelved, g_sequence_remove);
    device->stock->total--;
    device->stock->states[device->state]--;
    device->stock->releasing -= device->releasing;
    device->releasing = false;
    device->stock = stock;
    stock->total++;
    stock->states[device->state]++;
    device->dirty = true;
    device_set_uuid(core, device, nullptr);
    wish_redescribe(core);
    persist_device(core, device);
    device_touch(core, device);
}

void device_look_for(struct core *core, struct device *device)
{
    device->look_until = core->now + core_attach_timeout(core) / 3;
    device->rescan_at =
        core->now + (device->host->node->needs_rescan ? 0 : FIRST_RESCAN);
    device->rescans = 0;
}

static void change_host(struct core *core, struct device *device,
                        struct host *host)
{
    if (device->sighting) {
        device->sighting->ghost = true;
        identify_forget(core, device->sighting);
    }
    if (device->host)
        g_ptr_array_remove(device->host->wired, device);
    if (host)
        g_ptr_array_add(host->wired, device);
    device->host = host;
    text_set(&device->port, nullptr);
    text_set(&device->address, nullptr);
    text_set(&device->boot, nullptr);
    device->unwanted = device->suspected = device->let_go = false;
    device->proven = device->anonymous = false;
}

void device_set_wiring(struct core *core, struct device *device,
                       enum wiring wiring, struct host *host)
{
    history_wiring(core, device, wiring, host);
    device_touch(core, device);
    if (host != device->host)
        change_host(core, device, host);
    device->wiring = wiring;
    device->survey = 0;
    if (wiring != WIRING_PLUGGED)
        device->attach_began = wiring == WIRING_ATTACHING ? core->now : 0;
    if (wiring != WIRING_LEAVING)
        device->stalled = false;
    if (wiring == WIRING_PLUGGED)
        device_look_for(core, device);
    persist_device(core, device);
    device_touch(core, device);
}

void device_drop_aim(struct core *core, struct device *device,
                     const char *reason)
{
    if (device->move) {
        text_set(&device->move->failure, reason);
        task_wake(core, &device->move->task);
    }
    device->move = nullptr;
    device->aim = nullptr;
    device_touch(core, device);
}

void device_fail(struct core *core, struct device *device, const char *reason)
{
    if (device->failure)
        return;
    text_set(&device->failure, reason);
    g_warning("%s has failed: %s", device->name, device->failure);
    history_device(core, ACTION_FAILED, device, reason);
    device->dirty = true;
    persist_device(core, device);
    device_drop_aim(core, device, reason);
}

/* Once two devices have failed on a host with no success between them, the
 * host is the likelier cause, and its failures count against no device. Nor
 * does failing there again, unless the fabric has refused the device outright.
 */
void device_blame(struct core *core, struct device *device, const char *reason,
                  bool refused)
{
    struct host *host = device->host;
    const bool telling = refused || host->suspect != device;

    g_warning("%s on %s: %s", device->name, host->node->name, reason);
    if (host->suspect && host->suspect != device)
        host->blind = true;
    host->suspect = device;
    if (!host->blind && telling && ++device->strikes >= STRIKES_MAX) {
        g_autofree char *text =
            g_strdup_printf("set aside after %d failures, the last on %s: %s",
                            device->strikes, host->node->name, reason);

        device_fail(core, device, text);
    }
    device_drop_aim(core, device, reason);
}
