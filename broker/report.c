/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Describes the pool to users. A summary comes from counters, so its cost does
 * not depend on the number of devices. */
#include "broker/attribute.h"
#include "broker/site.h"
#include "broker/lend.h"
#include "broker/bench.h"

#include "hotgres-config.h"

enum {
    ROWS_PER_MESSAGE = 200
};

const char *const report_states[STATES] = {"free",   "attaching", "busy",
                                           "warm",   "detaching", "drained",
                                           "failed", "owned"};

static json_t *jobs_of(const struct core *core, struct peer *peer,
                       const struct lease *lease)
{
    json_t *jobs = json_array();

    for (guint i = 0; lease && i < lease->holds->len; i++) {
        const struct hold *hold = lease->holds->pdata[i];
        bool repeated = false;

        for (size_t j = 0; j < json_array_size(jobs); j++)
            repeated =
                repeated ||
                json_integer_value(json_array_get(jobs, j)) == hold->run->job;
        if (!repeated &&
            privacy_allows(core, peer, SECRET_JOBS, hold->run->uid))
            json_array_append_new(jobs, json_integer(hold->run->job));
    }
    return jobs;
}

static json_t *uids_of(const struct core *core, struct peer *peer,
                       const struct lease *lease)
{
    json_t *uids = json_array();

    FOR_EACH (struct hold, hold, lease->holds) {
        const json_int_t uid = hold->run->uid;
        bool repeated = false;

        for (size_t i = 0; i < json_array_size(uids); i++)
            repeated |= json_integer_value(json_array_get(uids, i)) == uid;
        if (!repeated && privacy_allows(core, peer, SECRET_JOBS, uid))
            json_array_append_new(uids, json_integer(uid));
    }
    return uids;
}

static const char *reason_of(const struct core *core, struct peer *peer,
                             const struct device *device)
{
    const struct sighting *sighting = device->sighting;
    const char *reason = nullptr;

    device_block(device, &reason);
    if (device->state == STATE_DRAINED && device_drainer(device))
        reason = device_drainer(device)->drain;
    /* The agent's words name the user and the command. */
    if (reason && sighting && reason == sighting->reason &&
        sighting->state == SIGHTING_HELD &&
        !privacy_allows(core, peer, SECRET_JOBS, -1))
        reason = "a process holds it";
    return reason ? reason : bench_verdict(device);
}

json_t *report_device(const struct core *core, struct peer *peer,
                      const struct device *device)
{
    const struct conf_type *type = &core->conf->types[device->stock->type];
    const struct sighting *sighting = device->sighting;

    return json_pack(
        "{s:s, s:s, s:s, s:s?, s:s, s:s?, s:o, s:s, s:s, s:o?, s:s?, s:s?,"
        " s:o?, s:I, s:s*, s:s*, s:s*, s:s*, s:o*, s:s*, s:s*, s:o}",
        "name", device->name, "class", class_names[type->class], "type",
        type->section.name, "uuid", device->uuid, "state",
        report_states[device->state], "host",
        device->host ? device->host->node->name : nullptr, "jobs",
        jobs_of(core, peer, device->lease), "fabric",
        device->stock->domain->conf->section.name, "id", device->id, "slot",
        device->lease ? json_integer(device->lease->slot) : nullptr, "address",
        device->address, "reason", reason_of(core, peer, device), "link",
        sighting && sighting->link ? json_loads(sighting->link, 0, nullptr)
                                   : nullptr,
        "since", (json_int_t)(device->since / SECOND), "enclosure",
        site_enclosure(core, device), "peer_group", site_group(core, device),
        "peer_kind", site_kind(core, device), "pin",
        device->pin ? device->pin->node->name : nullptr, "uids",
        device->lease ? uids_of(core, peer, device->lease) : nullptr, "owner",
        lend_owner(device), "home",
        device->home ? device->home->node->name : nullptr, "attributes",
        attribute_all(core, device));
}

json_t *report_in_full(const struct core *core, struct peer *peer,
                       const struct device *device)
{
    json_t *record = report_device(core, peer, device);

    if (device->bench)
        json_object_set_new(record, "bench", bench_report(device));
    return record;
}

/* What a table shows, at a fraction of the cost of a record. */
static json_t *report_row(const struct core *core, struct peer *peer,
                          const struct device *device)
{
    return json_pack("[s, s, s, s?, o, s?]", device->name,
                     core->conf->types[device->stock->type].section.name,
                     report_states[device->state],
                     device->host ? device->host->node->name : nullptr,
                     jobs_of(core, peer, device->lease),
                     reason_of(core, peer, device));
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp((*(struct device *const *)left)->name,
                      (*(struct device *const *)right)->name);
}

void report_sort(struct core *core)
{
    if (!core->sorted)
        g_ptr_array_sort(core->devices, compare_names);
    core->sorted = true;
}

void report_all_devices(struct core *core, struct peer *peer, bool brief)
{
    json_t *(*report)(const struct core *, struct peer *,
                      const struct device *) =
        brief ? report_row : report_device;
    guint next = 0;

    report_sort(core);
    do {
        const guint end =
            MIN(next + (brief ? ROWS_PER_MESSAGE : DEVICES_PER_MESSAGE),
                core->devices->len);
        json_t *devices = json_array();

        for (; next < end; next++)
            json_array_append_new(
                devices, report(core, peer, core->devices->pdata[next]));
        core->effects->send(
            peer->link, json_pack("{s:s, s:o, s:b}", "op", "devices", "devices",
                                  devices, "more", next < core->devices->len));
    } while (next < core->devices->len);
}

static json_t *report_stock(const struct core *core, const struct stock *stock)
{
    const struct conf_type *type = &core->conf->types[stock->type];
    json_t *states = json_object();

    for (int i = 0; i < STATES; i++)
        if (stock->states[i] > 0)
            json_object_set_new(states, report_states[i],
                                json_integer(stock->states[i]));
    return json_pack("{s:s, s:s, s:s, s:i, s:o}", "fabric",
                     stock->domain->conf->section.name, "type",
                     type->section.name, "class", class_names[type->class],
                     "total", stock->total, "states", states);
}

json_t *report_info(const struct core *core)
{
    json_t *fabrics = json_array();
    json_t *types = json_array();

    for (size_t i = 0; i < core->conf->fabric_count; i++) {
        const struct domain *domain = &core->domains[i];

        json_array_append_new(fabrics,
                              json_pack("{s:s, s:s, s:b, s:s?, s:i}", "name",
                                        domain->conf->section.name, "driver",
                                        domain->conf->driver, "up", domain->up,
                                        "reason", domain->problem,
                                        "unidentified", domain->strangers));
        for (size_t j = 0; j < core->conf->type_count; j++)
            if (domain->stocks[j].total > 0)
                json_array_append_new(types,
                                      report_stock(core, &domain->stocks[j]));
    }
    return json_pack(
        "{s:s, s:s, s:b, s:{s:i, s:i}, s:o, s:o, s:i, s:o}", "op", "info",
        "version", PACKAGE_VERSION, "controller", core->synced, "agents",
        "connected", core->agents, "configured", (int)core->conf->node_count,
        "fabrics", fabrics, "types", types, "degraded", core->degraded,
        "waiting", core->waiting ? json_incref(core->waiting) : json_array());
}
