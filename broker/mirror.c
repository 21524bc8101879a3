/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sends slurmctld the records that changed in a turn, under one new epoch, and
 * the whole mirror when it has synced. */
#include "broker/state.h"

enum {
    RECORDS_PER_MESSAGE = 500
};

struct batch {
    struct core *core;
    json_t *message;
    int records;
};

void mirror_note_domain(struct core *core, struct domain *domain)
{
    if (!domain->changed)
        g_ptr_array_add(core->changed_domains, domain);
    domain->changed = true;
}

void mirror_note_host(struct core *core, struct host *host)
{
    const int limit = MAX(host->capacity - host->foreign, 0);
    const bool up = host_is_up(host);

    if (!host->changed &&
        (limit != host->shown_limit || up != host->shown_up)) {
        g_ptr_array_add(core->changed_hosts, host);
        host->changed = true;
    }
    host->shown_limit = limit;
    host->shown_up = up;
}

void mirror_note_device(struct core *core, struct device *device)
{
    if (!device->changed)
        g_ptr_array_add(core->changed_devices, device);
    device->changed = true;
}

static void begin(struct batch *batch)
{
    batch->records = 0;
    batch->message = json_pack("{s:s, s:I}", "op", "mirror", "epoch",
                               (json_int_t)batch->core->epoch);
}

static void finish(struct batch *batch, const char *flag)
{
    if (flag)
        json_object_set_new(batch->message, flag, json_true());
    peer_send(batch->core, batch->core->controller, batch->message);
    /* The wire keeps it as text, so a whole mirror never exists as values. */
    peer_flush(batch->core, batch->core->controller);
}

static void add(struct batch *batch, const char *key, json_t *record)
{
    if (batch->records == RECORDS_PER_MESSAGE) {
        finish(batch, "more");
        begin(batch);
    }
    if (!json_object_get(batch->message, key))
        json_object_set_new(batch->message, key, json_array());
    json_array_append_new(json_object_get(batch->message, key), record);
    batch->records++;
}

static void add_domain(struct batch *batch, const struct domain *domain)
{
    add(batch, "fabrics",
        json_pack("{s:s, s:b, s:b}", "name", domain->conf->section.name,
                  "known", domain->known, "up", domain->up));
}

static void add_host(struct batch *batch, const struct host *host)
{
    add(batch, "hosts",
        json_pack("{s:s, s:s, s:i, s:b}", "node", host->node->name, "fabric",
                  host->domain->conf->section.name, "limit", host->shown_limit,
                  "up", host->shown_up));
}

static void add_device(struct batch *batch, const struct device *device)
{
    const struct shown *shown = &device->shown;
    const struct conf_type *types = batch->core->conf->types;

    add(batch, "devices",
        json_pack(
            "{s:s, s:s, s:s, s:s?, s:o, s:b, s:o*, s:o*, s:s*}", "name",
            device->name, "fabric", shown->stock->domain->conf->section.name,
            "type", types[shown->stock->type].section.name, "host",
            shown->host ? shown->host->node->name : nullptr, "slot",
            shown->slot < 0 ? json_null() : json_integer(shown->slot), "usable",
            shown->usable, "pinned", shown->pinned ? json_true() : nullptr,
            "owned", device->home ? json_true() : nullptr, "part_of",
            device->parent ? types[device->parent->stock->type].section.name
                           : nullptr));
}

static void send_mirror(struct core *core)
{
    struct batch batch = {.core = core};

    begin(&batch);
    if (core->mirror_afresh) {
        json_object_set_new(batch.message, "first", json_true());
        for (size_t i = 0; i < core->conf->fabric_count; i++)
            add_domain(&batch, &core->domains[i]);
        for (size_t i = 0; i < core->conf->port_count; i++)
            add_host(&batch, &core->hosts[i]);
        FOR_EACH (struct device, device, core->devices)
            add_device(&batch, device);
    } else {
        FOR_EACH (struct domain, domain, core->changed_domains)
            add_domain(&batch, domain);
        FOR_EACH (struct host, host, core->changed_hosts)
            add_host(&batch, host);
        FOR_EACH (struct device, device, core->changed_devices)
            add_device(&batch, device);
    }
    finish(&batch, core->mirror_ack ? "ack" : nullptr);
}

void mirror_publish(struct core *core)
{
    if (!core->mirror_afresh && !core->mirror_ack &&
        !core->changed_domains->len && !core->changed_hosts->len &&
        !core->changed_devices->len)
        return;
    core->epoch++;
    if (core->synced)
        send_mirror(core);
    FOR_EACH (struct domain, domain, core->changed_domains)
        domain->changed = false;
    FOR_EACH (struct host, host, core->changed_hosts)
        host->changed = false;
    FOR_EACH (struct device, device, core->changed_devices)
        device->changed = false;
    g_ptr_array_set_size(core->changed_domains, 0);
    g_ptr_array_set_size(core->changed_hosts, 0);
    g_ptr_array_set_size(core->changed_devices, 0);
    core->mirror_afresh = core->mirror_ack = false;
}
