/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Builds the core from the configuration, and ends each turn in the one order
 * that is safe: decide, save, and only then act. */
#include "broker/circuits/circuits.h"
#include "broker/attribute.h"
#include "broker/history.h"
#include "broker/site.h"
#include "broker/lend.h"

struct domain *domain_find(struct core *core, const char *name)
{
    const int index = conf_find_fabric(core->conf, name);

    return index < 0 ? nullptr : &core->domains[index];
}

struct node *node_find(struct core *core, const char *name)
{
    const int index = conf_find_node(core->conf, name);

    return index < 0 ? nullptr : &core->nodes[index];
}

struct host *host_find(const struct node *node, const struct domain *domain)
{
    for (size_t i = 0; node && i < node->host_count; i++)
        if (node->hosts[i].domain == domain)
            return &node->hosts[i];
    return nullptr;
}

int64_t core_attach_timeout(const struct core *core)
{
    return (int64_t)core->conf->broker.attach_timeout * SECOND;
}

static void domain_init(struct core *core, int index)
{
    struct domain *domain = &core->domains[index];

    domain->task.kind = TASK_DOMAIN;
    domain->index = index;
    domain->conf = &core->conf->fabrics[index];
    domain->serial = domain->conf->identify == CONF_IDENTIFY_ARRIVAL;
    domain->problem = g_strdup("it has not answered yet");
    domain->devices = text_table_new(nullptr);
    domain->hosts = text_table_new(nullptr);
    domain->named = text_table_new(nullptr);
    domain->ignored = text_table_new(nullptr);
    for (size_t i = 0; i < domain->conf->ignore.count; i++)
        g_hash_table_add(domain->ignored, domain->conf->ignore.items[i]);
    domain->stocks = g_new0(struct stock, core->conf->type_count);
    for (size_t i = 0; i < core->conf->type_count; i++)
        domain->stocks[i] = (struct stock){
            .task.kind = TASK_STOCK,
            .domain = domain,
            .type = (int)i,
            .shelf = g_sequence_new(nullptr),
            .hints = g_array_new(FALSE, FALSE, sizeof(struct hint)),
        };
    task_wake(core, &domain->task);
}

static void domain_clear(const struct core *core, struct domain *domain)
{
    for (size_t i = 0; i < core->conf->type_count; i++) {
        g_sequence_free(domain->stocks[i].shelf);
        g_array_unref(domain->stocks[i].hints);
    }
    g_free(domain->stocks);
    g_free(domain->problem);
    g_hash_table_unref(domain->devices);
    g_hash_table_unref(domain->hosts);
    g_hash_table_unref(domain->named);
    g_hash_table_unref(domain->ignored);
}

static void node_init(struct core *core, size_t index)
{
    const struct conf_node *conf = &core->conf->nodes[index];
    struct node *node = &core->nodes[index];

    *node = (struct node){
        .task.kind = TASK_NODE,
        .name = conf->name,
        .hosts = &core->hosts[conf->ports - core->conf->ports],
        .host_count = conf->port_count,
        .sightings = g_ptr_array_new_with_free_func(sighting_free),
        .leases = g_ptr_array_new(),
        .holds = g_ptr_array_new(),
    };
    for (size_t i = 0; i < conf->port_count; i++) {
        struct host *host = &node->hosts[i];

        *host = (struct host){
            .node = node,
            .domain = &core->domains[conf->ports[i].fabric],
            .id = conf->ports[i].id,
            .wired = g_ptr_array_new(),
            .inbound = g_ptr_array_new(),
        };
        g_hash_table_insert(host->domain->hosts, conf->ports[i].id, host);
    }
}

static void node_clear(struct node *node)
{
    for (size_t i = 0; i < node->host_count; i++) {
        g_ptr_array_unref(node->hosts[i].wired);
        g_ptr_array_unref(node->hosts[i].inbound);
        g_free(node->hosts[i].problem);
    }
    g_ptr_array_unref(node->sightings);
    g_ptr_array_unref(node->leases);
    g_ptr_array_unref(node->holds);
    lend_free(node->lender);
    g_free(node->boot);
    g_free(node->drain);
    g_free(node->stale);
}

static void change_clear(void *change)
{
    json_decref(((struct store_change *)change)->row);
}

static void reserve_names(struct core *core)
{
    for (size_t i = 0; i < core->conf->device_count; i++) {
        struct conf_device *named = &core->conf->devices[i];

        g_hash_table_insert(domain_find(core, named->fabric)->named, named->id,
                            named);
        g_hash_table_insert(core->names, g_strdup(named->section.name),
                            nullptr);
        lend_expect(core, named);
    }
}

struct core *core_new(const struct conf *conf,
                      const struct core_effects *effects, void *data,
                      int64_t term, int64_t now)
{
    struct core *core = g_new0(struct core, 1);

    *core = (struct core){
        .conf = conf,
        .effects = effects,
        .data = data,
        .now = now,
        .term = term,
        .began = now,
        .serial = term << EPOCH_BITS,
        .epoch = term << EPOCH_BITS,
        .timers = g_sequence_new(nullptr),
        .domains = g_new0(struct domain, conf->fabric_count),
        .nodes = g_new0(struct node, conf->node_count),
        .hosts = g_new0(struct host, conf->port_count),
        .devices = g_ptr_array_new_with_free_func(device_free),
        .orders = g_ptr_array_new_with_free_func(order_free),
        .names = text_table_new(g_free),
        .by_uuid = text_table_new(nullptr),
        .runs = g_hash_table_new(g_str_hash, g_str_equal),
        .market = {.task.kind = TASK_MARKET, .offers = g_ptr_array_new()},
        .wishes = g_hash_table_new(g_str_hash, g_str_equal),
        .changed_domains = g_ptr_array_new(),
        .changed_hosts = g_ptr_array_new(),
        .changed_devices = g_ptr_array_new(),
        .hinted_stocks = g_ptr_array_new(),
        .changes = g_array_new(FALSE, FALSE, sizeof(struct store_change)),
        .unsaved_devices = g_ptr_array_new(),
        .unsaved_holds = g_ptr_array_new(),
        .calls = g_array_new(FALSE, FALSE, sizeof(struct core_call)),
    };
    g_array_set_clear_func(core->changes, change_clear);
    for (size_t i = 0; i < conf->fabric_count; i++)
        domain_init(core, (int)i);
    for (size_t i = 0; i < conf->node_count; i++)
        node_init(core, i);
    reserve_names(core);
    circuits_init(core);
    attributes_init(core);
    site_start(core);
    return core;
}

void core_free(struct core *core)
{
    if (!core)
        return;
    g_autoptr(GList) runs = g_hash_table_get_values(core->runs);

    for (const GList *run = runs; run; run = run->next)
        run_free(core, run->data);
    while (core->market.offers->len > 0)
        offer_free(core, core->market.offers->pdata[0]);
    g_ptr_array_unref(core->market.offers);
    g_hash_table_unref(core->wishes);
    attributes_clear(core);
    for (size_t i = 0; i < core->conf->node_count; i++)
        node_clear(&core->nodes[i]);
    for (size_t i = 0; i < core->conf->fabric_count; i++)
        domain_clear(core, &core->domains[i]);
    circuits_clear(core);
    history_clear(core);
    site_stop(core);
    g_sequence_free(core->timers);
    g_free(core->domains);
    g_free(core->nodes);
    g_free(core->hosts);
    g_ptr_array_unref(core->devices);
    g_ptr_array_unref(core->orders);
    g_hash_table_unref(core->names);
    g_hash_table_unref(core->by_uuid);
    g_hash_table_unref(core->runs);
    g_ptr_array_unref(core->changed_domains);
    g_ptr_array_unref(core->changed_hosts);
    g_ptr_array_unref(core->changed_devices);
    g_ptr_array_unref(core->hinted_stocks);
    g_array_unref(core->changes);
    g_ptr_array_unref(core->unsaved_devices);
    g_ptr_array_unref(core->unsaved_holds);
    g_array_unref(core->calls);
    json_decref(core->waiting);
    g_free(core->store_problem);
    g_free(core);
}

void core_set_time(struct core *core, int64_t now)
{
    core->now = now;
}

void core_set_standbys(struct core *core, int count)
{
    core->standby_known = count >= 0;
    core->standby_up = count > 0;
}

int64_t core_settle(struct core *core)
{
    if (!core->started)
        history_start(core);
    const int64_t next = task_run_all(core);
    const bool was_failing = core->store_problem;
    const bool durable = persist_commit(core);

    core->started = true;
    /* What slurmctld hears promises nothing, and with a failing store it must
     * still learn which runs cannot start. */
    mirror_publish(core);
    if (core->controller)
        peer_flush(core, core->controller);
    if (!durable)
        return MIN(next, core->save_after);
    if (was_failing)
        fence_doubt(core);
    for (guint i = 0; i < core->calls->len; i++)
        core->effects->call(core->data,
                            &g_array_index(core->calls, struct core_call, i));
    g_array_set_size(core->calls, 0);
    while (core->talking.head)
        peer_flush(core, core->talking.head->data);
    return was_failing ? core->now : next;
}
