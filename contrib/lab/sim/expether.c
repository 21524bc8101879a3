/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The REST API of NEC's ExpEther Manager. Where its clients leave a behaviour
 * open, this takes the one that protects the caller least: update_time guards
 * nothing, a group can be overwritten, and a detach names no host.
 */
#include "api.h"
#include "expether-record.h"

#include <string.h>

#define BASE_PATH "/eem"
#define CARD_PATH BASE_PATH "/devices/"

/* The card that a path names, and the rest of that path. */
struct target {
    struct adapter *eesv;
    struct device *eeio;
    const char *rest;
};

static void refuse(struct reply *reply, unsigned status, const char *message)
{
    reply_json(reply, status,
               json_pack("{so ss}", "code", json_sprintf("%u00", status),
                         "message", message));
}

static json_t *now(void)
{
    return expether_number(g_get_real_time() / 1000);
}

static bool is(const struct request *request, const char *method)
{
    return g_str_equal(request->method, method);
}

/* Takes the id. */
static bool names(const char *path, char *id, struct target *target)
{
    bool match = g_str_has_prefix(path, id) && strchr("/", path[strlen(id)]);

    if (match)
        target->rest = path + strlen(id);
    g_free(id);
    return match;
}

static struct target find_target(const struct fabric *fabric, const char *path)
{
    const GPtrArray *devices = fabric->world->devices;
    struct target target = {};

    if (!g_str_has_prefix(path, CARD_PATH))
        return target;
    path += strlen(CARD_PATH);
    for (unsigned i = 0; !target.rest && i < devices->len; i++) {
        struct device *device = devices->pdata[i];
        if (device->fabric == fabric && names(path, eeio_id(device), &target))
            target.eeio = device;
    }
    for (unsigned i = 0; !target.rest && i < fabric->adapters->len; i++)
        if (names(path, eesv_id(fabric->adapters->pdata[i]), &target))
            target.eesv = fabric->adapters->pdata[i];
    return target;
}

static struct adapter *find_group(const struct fabric *fabric, unsigned group)
{
    for (unsigned i = 0; group && i < fabric->adapters->len; i++) {
        struct adapter *adapter = fabric->adapters->pdata[i];
        if (adapter->zone == group)
            return adapter;
    }
    return nullptr;
}

/* Sets *group to 0 when the body leaves the choice to the manager. */
static bool parse_group(const struct request *request, unsigned *group)
{
    const char *type = request_header(request, "Content-Type");
    g_autoptr(json_t) body = json_loads(request->body, 0, nullptr);
    const json_t *value = json_object_get(body, "group_id");
    guint64 number = 0;

    *group = 0;
    if (!*request->body)
        return true;
    if (!type || !g_str_has_prefix(type, "application/json") ||
        !json_is_object(body))
        return false;
    if (!value || json_is_null(value))
        return true;
    if (!json_is_string(value) ||
        !g_ascii_string_to_unsigned(json_string_value(value), 10, GROUP_FIRST,
                                    GROUP_LAST, &number, nullptr))
        return false;
    *group = (unsigned)number;
    return true;
}

static void classify(const struct request *request, struct call *call)
{
    struct target target = find_target(call->fabric, request->path);
    unsigned group = 0;

    call->device = target.eeio;
    if (target.eesv || target.eeio)
        call->host = target.eesv ? target.eesv->host : target.eeio->host;
    if (!target.eeio || !g_str_equal(target.rest, "/group_id"))
        return;
    if (is(request, "DELETE"))
        call->kind = CALL_DETACH;
    if (is(request, "PUT") && parse_group(request, &group) &&
        find_group(call->fabric, group)) {
        call->kind = CALL_ATTACH;
        call->host = find_group(call->fabric, group)->host;
    }
}

static bool passes(const struct request *request, const json_t *record,
                   const char *key)
{
    const char *wanted = request_query(request, key);

    return !wanted ||
           g_str_equal(wanted, json_string_value(json_object_get(record, key)));
}

/* Takes the record. */
static void list_card(const struct request *request, json_t *list,
                      json_t *record, bool detail)
{
    if (passes(request, record, "status") &&
        passes(request, record, "group_id"))
        json_array_append_new(
            list, detail
                      ? json_incref(record)
                      : json_pack("{sO}", "id", json_object_get(record, "id")));
    json_decref(record);
}

/* The manager promises no order, so the devices come last to first. */
static json_t *list_cards(const struct fabric *fabric,
                          const struct request *request, bool detail)
{
    const GPtrArray *devices = fabric->world->devices;
    json_t *list = json_array();

    for (unsigned i = devices->len; i-- > 0;) {
        const struct device *device = devices->pdata[i];
        if (device->fabric == fabric)
            list_card(request, list, eeio_record(device), detail);
    }
    for (unsigned i = 0; i < fabric->adapters->len; i++)
        list_card(request, list, eesv_record(fabric->adapters->pdata[i]),
                  detail);
    return json_pack("{so so}", "devices", list, "timestamp", now());
}

static json_t *list_groups(const struct fabric *fabric)
{
    json_t *list = json_array();

    for (unsigned i = 0; i < fabric->adapters->len; i++) {
        unsigned group = eesv_group(fabric->adapters->pdata[i]);
        if (group != GROUP_UNSET_EESV)
            json_array_append_new(
                list, json_pack("{so}", "id", expether_number(group)));
    }
    return json_pack("{so}", "groups", list);
}

/* Returns NULL when there is no such resource. */
static json_t *read_resource(const struct fabric *fabric,
                             const struct request *request,
                             const struct target *target)
{
    if (g_str_equal(request->path, BASE_PATH "/api_version"))
        return json_pack("{ss}", "version_number", "v1.0.8");
    if (g_str_equal(request->path, BASE_PATH "/devices"))
        return list_cards(fabric, request, false);
    if (g_str_equal(request->path, BASE_PATH "/devices/detail"))
        return list_cards(fabric, request, true);
    if (g_str_equal(request->path, BASE_PATH "/groups"))
        return list_groups(fabric);
    if (!target->rest || *target->rest)
        return nullptr;
    return json_pack("{so so}", "device",
                     target->eesv ? eesv_record(target->eesv)
                                  : eeio_record(target->eeio),
                     "timestamp", now());
}

static void reply_group(struct reply *reply, unsigned group)
{
    reply_json(reply, MHD_HTTP_OK,
               json_pack("{so so}", "group_id", expether_number(group),
                         "update_time", now()));
}

static void reply_done(struct reply *reply)
{
    reply_json(reply, MHD_HTTP_OK, json_pack("{so}", "update_time", now()));
}

static void set_host_group(struct adapter *eesv, const struct request *request,
                           struct reply *reply)
{
    unsigned group = 0;

    if (eesv->zone || !parse_group(request, &group) ||
        find_group(eesv->fabric, group)) {
        refuse(reply, MHD_HTTP_BAD_REQUEST, "cannot set that group");
        return;
    }
    if (!group)
        for (group = GROUP_FIRST; find_group(eesv->fabric, group);)
            group++;
    eesv->zone = group;
    reply_group(reply, group);
}

/* Returns false when the path names no port of the host. */
static bool forget_port(struct adapter *eesv, const char *rest,
                        struct reply *reply)
{
    for (unsigned port = 0; port < eesv->fabric->host_limit; port++) {
        g_autofree char *path =
            g_strdup_printf("/ports/%u/eeio_mac_address", port);

        if (!g_str_equal(rest, path))
            continue;
        if (eesv->wired[port]) {
            refuse(reply, MHD_HTTP_BAD_REQUEST, "the port is in use");
        } else {
            eesv->last[port] = nullptr;
            reply_done(reply);
        }
        return true;
    }
    return false;
}

/* Returns false when there is no such resource. */
static bool change_card(const struct target *target,
                        const struct request *request, struct reply *reply)
{
    if (is(request, "DELETE"))
        return target->eesv && forget_port(target->eesv, target->rest, reply);
    if (!is(request, "PUT"))
        return false;
    if (g_str_equal(target->rest, "/audit"))
        reply_done(reply);
    else if (!g_str_equal(target->rest, "/group_id"))
        return false;
    else if (target->eesv)
        set_host_group(target->eesv, request, reply);
    else
        refuse(reply, MHD_HTTP_BAD_REQUEST, "no host has that group");
    return true;
}

static void answer(const struct request *request, const struct call *call,
                   struct reply *reply)
{
    struct target target = find_target(call->fabric, request->path);
    json_t *resource = call->kind == CALL_READ
                           ? read_resource(call->fabric, request, &target)
                           : nullptr;

    if (resource)
        reply_json(reply, MHD_HTTP_OK, resource);
    else if (call->kind == CALL_ATTACH)
        reply_group(reply, eeio_group(call->device));
    else if (call->kind == CALL_DETACH)
        reply_done(reply);
    else if (!target.rest || !change_card(&target, request, reply))
        refuse(reply, MHD_HTTP_NOT_FOUND, "no such resource");
}

const struct front_end expether_front_end = {
    .name = "expether",
    .base_path = BASE_PATH,
    .host_id = eesv_id,
    .classify = classify,
    .answer = answer,
    .refuse = refuse,
};
