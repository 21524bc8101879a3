/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes down what slurmctld says. It is the authority on which runs exist, but
 * its silence ends none: only `end`, or a `synced` without them, does. */
#include "broker/state.h"

static void clear_hints(struct core *core)
{
    FOR_EACH (struct stock, stock, core->hinted_stocks)
        g_array_set_size(stock->hints, 0);
    g_ptr_array_set_size(core->hinted_stocks, 0);
}

static void wake_orders(struct core *core)
{
    FOR_EACH (struct order, order, core->orders)
        task_wake(core, &order->task);
}

void controller_leave(struct core *core)
{
    core->controller = nullptr;
    core->synced = false;
    g_clear_pointer(&core->waiting, json_decref);
    clear_hints(core);
    wake_orders(core);
}

static bool check_demand(json_t *demand, struct err *err)
{
    json_t *entry = nullptr;
    json_t *slot = nullptr;
    size_t i = 0;
    size_t j = 0;

    if (!json_is_array(demand))
        return err_set(err, "demand is not a list");
    json_array_foreach (demand, i, entry) {
        json_t *slots = json_object_get(entry, "slots");

        if (!text_of(entry, "node") || !text_of(entry, "type") ||
            !json_is_array(slots))
            return err_set(err, "a demand needs a node, a type and slots");
        json_array_foreach (slots, j, slot)
            if (!json_is_integer(slot) || json_integer_value(slot) < 0 ||
                json_integer_value(slot) >= SLOT_MAX)
                return err_set(err, "a slot must be from 0 to %d",
                               SLOT_MAX - 1);
    }
    return true;
}

static void add_demand(struct core *core, struct run *run, const json_t *entry)
{
    const char *fabric = text_of(entry, "fabric");
    const int type = conf_find_type(core->conf, text_of(entry, "type"));
    struct node *node = node_find(core, text_of(entry, "node"));
    struct host *host = host_find(node, domain_find(core, fabric));
    struct hold *hold = node ? hold_get(core, run, node) : nullptr;
    json_t *slot = nullptr;
    size_t i = 0;

    if (hold)
        hold->renewed = core->serial;
    if (!hold || type < 0 || (fabric && !host))
        run_fail(core, run, "the broker's %s has no %s for %s%s%s",
                 core->conf->path, text_of(entry, "type"),
                 text_of(entry, "node"), fabric ? " on fabric " : "",
                 fabric ? fabric : "");
    else if (hold->ending)
        run_fail(core, run, "its devices on %s have been released", node->name);
    else if (hold->born == core->serial)
        json_array_foreach (json_object_get(entry, "slots"), i, slot)
            hold_want(hold, (int)json_integer_value(slot), type, host);
}

static bool on_run(struct core *core, struct peer *, json_t *message,
                   struct err *err)
{
    const char *name = nullptr;
    json_t *demand = nullptr;
    json_t *entry = nullptr;
    json_int_t job = 0;
    json_int_t uid = 0;
    size_t i = 0;

    if (!peer_unpack(message, err, "{s:s, s:I, s:I, s:o}", "run", &name, "job",
                     &job, "uid", &uid, "demand", &demand) ||
        !check_demand(demand, err))
        return false;
    struct run *run = run_get(core, name, job, uid);

    text_share(&run->account, text_of(message, "account"));
    run->epoch = number_of(message, "epoch");
    run->session = core->session;
    run->ended = false;
    core->serial++;
    json_array_foreach (demand, i, entry)
        add_demand(core, run, entry);
    for (i = run->holds->len; i-- > 0;) {
        struct hold *hold = run->holds->pdata[i];

        if (hold->renewed != core->serial)
            hold_end(core, hold);
    }
    ask_start(core, run, message);
    task_wake(core, &run->task);
    return true;
}

/* *run is NULL for a run that the broker does not have, which is no error. */
static bool find_run(struct core *core, json_t *message, struct run **run,
                     struct err *err)
{
    const char *name = nullptr;

    if (!peer_unpack(message, err, "{s:s}", "run", &name))
        return false;
    *run = g_hash_table_lookup(core->runs, name);
    return true;
}

static bool on_stop(struct core *core, struct peer *, json_t *message,
                    struct err *err)
{
    struct run *run = nullptr;

    if (!find_run(core, message, &run, err))
        return false;
    if (run && run_awaits_grant(run))
        run_deny(core, run,
                 run->failure ? run->failure
                              : "the job ended before its devices were ready");
    return true;
}

static bool on_end(struct core *core, struct peer *, json_t *message,
                   struct err *err)
{
    struct run *run = nullptr;

    if (!find_run(core, message, &run, err))
        return false;
    if (run)
        run_end(core, run);
    return true;
}

static bool on_handled(struct core *core, struct peer *, json_t *message,
                       struct err *err)
{
    struct run *run = nullptr;

    if (!find_run(core, message, &run, err))
        return false;
    if (run && run->failure)
        run_deny(core, run, run->failure);
    return true;
}

static bool on_synced(struct core *core, struct peer *, json_t *, struct err *)
{
    struct run *run = nullptr;
    GHashTableIter iter;

    core->synced = core->mirror_afresh = true;
    ask_forget_stale(core);
    g_hash_table_iter_init(&iter, core->runs);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&run)) {
        FOR_EACH (struct hold, hold, run->holds)
            task_wake(core, &hold->node->task);
        if (run->session != core->session)
            run_end(core, run);
        task_wake(core, &run->task);
    }
    for (size_t i = 0; i < core->conf->node_count; i++)
        if (core->nodes[i].drain)
            task_wake(core, &core->nodes[i].task);
    return true;
}

static bool on_ack(struct core *core, struct peer *, json_t *message,
                   struct err *err)
{
    json_int_t epoch = 0;

    if (!peer_unpack(message, err, "{s:I}", "epoch", &epoch))
        return false;
    core->acked = MIN(epoch, core->epoch);
    wake_orders(core);
    offers_wake(core);
    return true;
}

/* A hint is advice, so what cannot be followed is passed over. */
static bool on_hint(struct core *core, struct peer *, json_t *message,
                    struct err *)
{
    json_t *entry = nullptr;
    size_t i = 0;

    clear_hints(core);
    json_array_foreach (json_object_get(message, "demand"), i, entry) {
        const int type = conf_find_type(core->conf, text_of(entry, "type"));
        const struct hint hint = {
            host_find(node_find(core, text_of(entry, "node")),
                      domain_find(core, text_of(entry, "fabric"))),
            (int)CLAMP(number_of(entry, "count"), 0, SLOT_MAX),
        };

        if (type < 0 || !hint.host)
            continue;
        struct stock *stock = &hint.host->domain->stocks[type];
        if (stock->hints->len == 0)
            g_ptr_array_add(core->hinted_stocks, stock);
        g_array_append_val(stock->hints, hint);
        task_wake(core, &stock->task);
    }
    return true;
}

static bool on_waiting(struct core *core, struct peer *, json_t *message,
                       struct err *err)
{
    json_t *demand = json_object_get(message, "demand");

    if (!json_is_array(demand) || json_array_size(demand) > CONF_TYPES_MAX + 1)
        return err_set(err, "demand is not a list with an entry to a type");
    json_decref(core->waiting);
    core->waiting = json_incref(demand);
    return true;
}

const struct handler controller_handlers[] = {
    {"run", on_run},       {"stop", on_stop},
    {"end", on_end},       {"handled", on_handled},
    {"synced", on_synced}, {"ack", on_ack},
    {"hint", on_hint},     {"waiting", on_waiting},
    {"ask", ask_request},  {"withdraw", ask_withdraw},
    {nullptr, nullptr},
};
