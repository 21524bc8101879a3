/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Answers the questions that any user may ask. None changes the pool. */
#include "broker/client.h"

#include "broker/attribute.h"
#include "broker/circuits/circuits.h"
#include "broker/history.h"

enum {
    LISTINGS_MAX = 4, /* of the whole pool or history, on one connection */
    STALE_MAX = 16,
};

bool client_refuse(struct core *core, const struct peer *peer,
                   const char *format, ...)
{
    va_list args;

    va_start(args, format);
    json_t *text = json_vsprintf(format, args);
    va_end(args);
    core->effects->send(
        peer->link, json_pack("{s:s, s:o}", "op", "error", "message", text));
    return true;
}

bool client_refuse_for(struct core *core, const struct peer *peer,
                       const struct err *cause)
{
    g_autofree char *text = g_utf8_make_valid(cause->text, -1);

    return client_refuse(core, peer, "%s", text);
}

struct device *client_device(struct core *core, const struct peer *peer,
                             const char *name)
{
    g_autofree char *key = nullptr;

    text_set(&key, name ? name : "");
    struct device *device = g_hash_table_lookup(core->names, key);
    if (!device && !(device = g_hash_table_lookup(core->by_uuid, key)))
        client_refuse(core, peer, "there is no device %s", key);
    return device;
}

static bool on_info(struct core *core, struct peer *peer, json_t *,
                    struct err *)
{
    core->effects->send(peer->link, report_info(core));
    return true;
}

static bool may_list(struct peer *peer, struct err *err)
{
    return ++peer->listings <= LISTINGS_MAX ||
           err_set(err, "more than %d on one connection", LISTINGS_MAX);
}

static bool on_history(struct core *core, struct peer *peer, json_t *message,
                       struct err *err)
{
    if (!may_list(peer, err))
        return false;
    query_history(core, peer, message);
    return true;
}

static bool on_usage(struct core *core, struct peer *peer, json_t *message,
                     struct err *err)
{
    if (!may_list(peer, err))
        return false;
    query_usage(core, peer, message);
    return true;
}

static bool on_circuits(struct core *core, struct peer *peer, json_t *message,
                        struct err *err)
{
    if (!may_list(peer, err))
        return false;
    query_send(core, peer, "circuits",
               circuits_list(core, peer, number_of(message, "job")));
    return true;
}

static bool on_cables(struct core *core, struct peer *peer, json_t *,
                      struct err *err)
{
    if (!may_list(peer, err))
        return false;
    query_send(core, peer, "cables", circuits_list_cables(core));
    return true;
}

/* The first nodes that take no device because of a stale mapping. */
static json_t *list_stale(const struct core *core, struct peer *peer)
{
    json_t *list = json_array();

    for (size_t i = 0;
         i < core->conf->node_count && json_array_size(list) < STALE_MAX; i++) {
        const struct node *node = &core->nodes[i];

        if (!node->stale)
            continue;
        const char *reason =
            node_staleness(node, privacy_allows(core, peer, SECRET_JOBS, -1));
        json_array_append_new(list, json_pack("{s:s, s:s}", "node", node->name,
                                              "reason", reason));
    }
    return list;
}

static bool on_ping(struct core *core, struct peer *peer, json_t *,
                    struct err *err)
{
    if (!may_list(peer, err))
        return false;
    json_t *away = json_array();
    for (size_t i = 0; i < core->conf->node_count; i++)
        if (!core->nodes[i].synced)
            json_array_append_new(away, json_string(core->nodes[i].name));
    core->effects->send(peer->link,
                        json_pack("{s:s, s:s?, s:o, s:o, s:o*}", "op", "pong",
                                  "store", core->store_problem, "away", away,
                                  "stale", list_stale(core, peer), "standby",
                                  core->standby_known
                                      ? json_boolean(core->standby_up)
                                      : nullptr));
    return true;
}

static bool on_list(struct core *core, struct peer *peer, json_t *message,
                    struct err *err)
{
    const char *name = text_of(message, "name");
    const struct device *device = nullptr;

    if (!name && !may_list(peer, err))
        return false;
    if (!name)
        report_all_devices(core, peer,
                           json_is_true(json_object_get(message, "brief")));
    else if ((device = client_device(core, peer, name)))
        core->effects->send(
            peer->link,
            json_pack("{s:s, s:[o], s:b}", "op", "devices", "devices",
                      report_in_full(core, peer, device), "more", false));
    return true;
}

static bool on_possible(struct core *core, struct peer *peer, json_t *message,
                        struct err *err)
{
    struct err cause;

    if (!may_list(peer, err))
        return false;
    json_t *answer = match_check(core, message, &cause);
    if (!answer)
        return client_refuse_for(core, peer, &cause);
    core->effects->send(peer->link, answer);
    return true;
}

static bool on_match(struct core *core, struct peer *peer, json_t *message,
                     struct err *err)
{
    struct err cause;

    return may_list(peer, err) && (match_list(core, peer, message, &cause) ||
                                   client_refuse_for(core, peer, &cause));
}

static bool on_wished(struct core *core, struct peer *peer, json_t *message,
                      struct err *)
{
    core->effects->send(peer->link,
                        ask_report(core, peer, number_of(message, "job")));
    return true;
}

const struct handler client_handlers[] = {
    {"info", on_info},       {"list", on_list},     {"ping", on_ping},
    {"history", on_history}, {"usage", on_usage},   {"possible", on_possible},
    {"match", on_match},     {"wished", on_wished}, {"circuits", on_circuits},
    {"cables", on_cables},   {nullptr, nullptr},
};
