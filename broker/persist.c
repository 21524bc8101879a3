/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns the core's state into rows and back. A run is stored from its grant on:
 * until then it holds nothing, and slurmctld will name it again. */
#include "broker/circuits/circuits.h"
#include "broker/attribute.h"
#include "broker/bench.h"
#include "broker/history.h"
#include "broker/site.h"

enum {
    BATCH = 2048
};

static const char *const wiring_names[] = {"unplugged", "attaching", "plugged",
                                           "leaving", nullptr};

void persist_row(struct core *core, enum store_table table, bool remove,
                 json_t *row)
{
    const struct store_change change = {table, remove, row};

    g_array_append_val(core->changes, change);
}

void persist_domain(struct core *core, const struct domain *domain)
{
    persist_row(core, STORE_FABRIC, false,
                json_pack("{s:s}", "name", domain->conf->section.name));
}

void persist_host(struct core *core, const struct host *host)
{
    persist_row(core, STORE_HOST, false,
                json_pack("{s:s, s:s, s:i}", "fabric",
                          host->domain->conf->section.name, "node",
                          host->node->name, "capacity", host->capacity));
}

void persist_device(struct core *core, struct device *device)
{
    if (!device->unsaved)
        g_ptr_array_add(core->unsaved_devices, device);
    device->unsaved = true;
}

void persist_hold(struct core *core, struct hold *hold)
{
    if (!hold->generation || hold->unsaved)
        return;
    g_ptr_array_add(core->unsaved_holds, hold);
    hold->unsaved = true;
}

void persist_release(struct core *core, struct hold *hold)
{
    if (hold->unsaved)
        g_ptr_array_remove(core->unsaved_holds, hold);
    for (guint i = 0; hold->generation && i < hold->wants->len; i++)
        persist_row(core, STORE_LEASE, true,
                    json_pack("{s:s, s:s, s:i}", "run", hold->run->name, "node",
                              hold->node->name, "slot",
                              hold_at(hold, i)->slot));
}

static json_t *device_row(const struct core *core, const struct device *d)
{
    g_autofree char *attributes = attribute_dump(d);
    g_autofree char *bench = bench_dump(d);

    return json_pack(
        "{s:s?, s:s?, s:s, s:s, s:s, s:s, s:s?, s:s?, s:s, s:i, s:s?, s:s?,"
        " s:s?, s:s?, s:i, s:s?, s:s?, s:s?, s:i, s:i, s:I, s:I, s:s?, s:s?}",
        "attributes", attributes, "bench", bench, "fabric",
        d->stock->domain->conf->section.name, "id", d->id, "name", d->name,
        "type", core->conf->types[d->stock->type].section.name, "uuid", d->uuid,
        "parent", d->parent_id, "wiring", wiring_names[d->wiring], "doubts",
        d->doubts, "node", d->host ? d->host->node->name : nullptr, "port",
        d->port, "address", d->address, "boot", d->boot, "dirty", d->dirty,
        "drain", d->drain, "failure", d->failure, "problem", d->problem,
        "vanished", d->vanished, "ours", d->ours, "since", (json_int_t)d->since,
        "used", (json_int_t)d->used, "enclosure", d->enclosure, "pin",
        d->pin ? d->pin->node->name : nullptr);
}

static json_t *lease_row(const struct core *core, const struct hold *hold,
                         const struct lease *lease)
{
    const struct run *run = hold->run;

    return json_pack(
        "{s:s, s:s, s:i, s:I, s:I, s:I, s:s, s:s, s:s?, s:i, s:s?, s:s?, s:I}",
        "run", run->name, "node", hold->node->name, "slot", lease->slot, "job",
        run->job, "uid", run->uid, "generation", (json_int_t)hold->generation,
        "type", core->conf->types[lease->stock->type].section.name, "fabric",
        lease->host->domain->conf->section.name, "device",
        lease->device ? lease->device->id : nullptr, "ending", hold->ending,
        "failure", run->failure, "account", run->account, "granted",
        (json_int_t)hold->began);
}

/* Adds the rows of what has been marked, as it is now, less those that
 * save_unused() takes. */
static void collect(struct core *core)
{
    const guint batched = core->unsaved_devices->len / BATCH * BATCH;

    for (guint i = 0; i < core->unsaved_devices->len; i++) {
        const struct device *device = core->unsaved_devices->pdata[i];

        if (i >= batched || device->used)
            persist_row(core, STORE_DEVICE, false, device_row(core, device));
    }
    FOR_EACH (struct hold, hold, core->unsaved_holds)
        for (guint i = 0; i < hold->wants->len; i++)
            persist_row(core, STORE_LEASE, false,
                        lease_row(core, hold, hold_at(hold, i)->lease));
}

static void mark_saved(struct core *core)
{
    FOR_EACH (struct device, device, core->unsaved_devices)
        device->unsaved = false;
    FOR_EACH (struct hold, hold, core->unsaved_holds)
        hold->unsaved = false;
    g_ptr_array_set_size(core->unsaved_devices, 0);
    g_ptr_array_set_size(core->unsaved_holds, 0);
    g_array_set_size(core->changes, 0);
    if (!text_set(&core->store_problem, nullptr))
        return;
    g_message("the store works again");
    for (size_t i = 0; i < core->conf->node_count; i++)
        task_wake(core, &core->nodes[i].task);
}

/* Saves the changes from `first` on. */
static bool save(struct core *core, guint first, GError **error)
{
    return first == core->changes->len ||
           core->effects->save(
               core->data,
               &g_array_index(core->changes, struct store_change, first),
               core->changes->len - first, error);
}

/* The rows of a whole fabric would take more memory than the rest of the
 * broker. Nothing else in the store rests on a device that no job has left yet,
 * so those go ahead in batches. */
static bool save_unused(struct core *core, GError **error)
{
    struct device **devices = (struct device **)core->unsaved_devices->pdata;
    const guint earlier = core->changes->len;

    for (guint end = BATCH; end <= core->unsaved_devices->len; end += BATCH) {
        for (guint i = end - BATCH; i < end; i++)
            if (!devices[i]->used)
                persist_row(core, STORE_DEVICE, false,
                            device_row(core, devices[i]));
        if (!save(core, earlier, error))
            return false;
        g_array_set_size(core->changes, earlier);
    }
    return true;
}

bool persist_commit(struct core *core)
{
    const guint earlier = core->changes->len;
    g_autoptr(GError) error = nullptr;

    if (core->now < core->save_after)
        return false;
    if (save_unused(core, &error))
        collect(core);
    if (!error && save(core, 0, &error)) {
        mark_saved(core);
        return true;
    }
    g_array_set_size(core->changes, earlier);
    core->save_after = core->now + SECOND;
    if (text_set(&core->store_problem, error->message))
        g_warning("nothing is granted or moved until the store works: %s",
                  error->message);
    return false;
}

static void restore_wiring(struct core *core, struct device *device,
                           const json_t *row)
{
    const struct domain *domain = device->stock->domain;
    struct host *host =
        host_find(node_find(core, text_of(row, "node")), domain);
    const int wiring = text_find(wiring_names, text_of(row, "wiring"));

    if (host && wiring > WIRING_UNPLUGGED) {
        device->wiring = wiring;
        device->host = host;
        device->ours = number_of(row, "ours");
        g_ptr_array_add(host->wired, device);
        text_set(&device->port, text_of(row, "port"));
        text_set(&device->address, text_of(row, "address"));
        text_set(&device->boot, text_of(row, "boot"));
    }
    device->doubts = (int)number_of(row, "doubts");
    device->unplaced = device->doubts > 0 && !device->host;
    device->doubt_until = core->now + (int64_t)domain->conf->timeout * SECOND;
    device->unread = device->doubts > 0 || (!host && text_of(row, "node"));
}

static void restore_device(struct core *core, struct domain *domain,
                           const json_t *row)
{
    const char *id = text_of(row, "id");
    const char *name = text_of(row, "name");
    const int stored = conf_find_type(core->conf, text_of(row, "type"));
    const int type =
        domain && id ? domain_type_of(core, domain, id, stored) : -1;

    if (type < 0 || g_hash_table_contains(domain->devices, id)) {
        if (name && !g_hash_table_contains(core->names, name))
            g_hash_table_insert(core->names, g_strdup(name), nullptr);
        return;
    }
    struct device *device = device_new(core, &domain->stocks[type], id, name);
    device_set_uuid(core, device, text_of(row, "uuid"));
    text_set(&device->parent_id, text_of(row, "parent"));
    text_set(&device->drain, text_of(row, "drain"));
    text_set(&device->failure, text_of(row, "failure"));
    text_set(&device->problem, text_of(row, "problem"));
    device->dirty = number_of(row, "dirty");
    device->vanished = number_of(row, "vanished");
    device->since = number_of(row, "since");
    device->used = number_of(row, "used");
    text_set(&device->enclosure, text_of(row, "enclosure"));
    site_locate(core, device);
    device->pin = host_find(node_find(core, text_of(row, "pin")), domain);
    attribute_restore(core, device, text_of(row, "attributes"));
    bench_restore(core, device, text_of(row, "bench"));
    restore_wiring(core, device, row);
    if (device->pin)
        device_touch(core, device);
}

static void restore_lease(struct core *core, struct host *host,
                          const json_t *row)
{
    const int type = conf_find_type(core->conf, text_of(row, "type"));
    const char *name = text_of(row, "run");
    const char *id = text_of(row, "device");

    if (!host || type < 0 || !name) {
        persist_row(core, STORE_LEASE, true, json_deep_copy(row));
        return;
    }
    struct run *run =
        run_get(core, name, number_of(row, "job"), number_of(row, "uid"));
    struct hold *hold = hold_get(core, run, host->node);
    struct want *want = hold_want(hold, number_of(row, "slot"), type, host);
    struct device *device =
        id ? g_hash_table_lookup(host->domain->devices, id) : nullptr;

    hold->generation = number_of(row, "generation");
    hold->began = number_of(row, "granted");
    text_share(&run->account, text_of(row, "account"));
    hold->ending = number_of(row, "ending");
    lease_join(core, hold, want);
    if (device && !device->lease && !want->lease->device) {
        want->lease->device = device;
        device->lease = want->lease;
    }
    if (text_set(&run->failure, text_of(row, "failure")))
        run->deadline = core->now + CONTROLLER_WAIT;
}

void core_restore(void *data, enum store_table table, json_t *row)
{
    struct core *core = data;

    if (table == STORE_CIRCUIT) {
        circuits_restore(core, row);
        return;
    }
    if (table == STORE_EVENT) {
        history_restore(core, row);
        return;
    }
    struct domain *domain = domain_find(
        core, text_of(row, table == STORE_FABRIC ? "name" : "fabric"));
    struct host *host =
        host_find(node_find(core, text_of(row, "node")), domain);

    if (table == STORE_FABRIC && domain)
        domain->known = true;
    else if (table == STORE_HOST && host)
        host->capacity = (int)number_of(row, "capacity");
    else if (table == STORE_DEVICE)
        restore_device(core, domain, row);
    else if (table == STORE_LEASE)
        restore_lease(core, host, row);
    if (host)
        task_wake(core, &host->node->task);
}
