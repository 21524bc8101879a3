/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An invented manager that no driver knows, for the example of the script
 * driver. GET /state has the wiring, and POST /patch takes a list of
 * {card, server, connect} and answers with true or false for each.
 */
#include "vendor.h"

static void refuse(struct reply *reply, unsigned status, const char *message)
{
    reply_json(reply, status, json_pack("{ss}", "reason", message));
}

static json_t *state(const struct fabric *fabric)
{
    json_t *servers = json_array();
    json_t *cards = json_array();

    FOR_HOSTS (host, fabric)
        json_array_append_new(servers, json_pack("{ss si}", "name", host->name,
                                                 "slots", fabric->host_limit));
    FOR_DEVICES (device, fabric) {
        json_array_append_new(
            cards,
            json_pack(
                "{ss so ss sb ss? so?}", "name", device->name, "pci",
                json_sprintf("%04x:%04x", device->model->vendor_id,
                             device->model->device_id),
                "drawer", device->enclosure, "present", !device->dead, "server",
                device->host ? device->host->name : nullptr, "bridge",
                device->host ? json_sprintf("%02x.0", device->port) : nullptr));
    }
    return json_pack("{so so}", "servers", servers, "cards", cards);
}

/* Returns NULL unless the request is a sound patch. */
static struct batch *parse(const struct request *request, struct fabric *fabric)
{
    g_autoptr(json_t) body = vendor_body(request);
    g_autoptr(batch_t) batch = batch_new(fabric);
    const json_t *line = nullptr;
    size_t i = 0;

    if (!vendor_is(request, "POST") || !g_str_equal(request->path, "/patch") ||
        !json_is_array(body))
        return nullptr;
    json_array_foreach (body, i, line) {
        struct device *device =
            vendor_device(fabric, vendor_text(line, "card"));
        struct host *host = vendor_host(fabric, vendor_text(line, "server"));

        if (!device || !host)
            return nullptr;
        batch_add(batch, device, host,
                  json_is_true(json_object_get(line, "connect")));
    }
    return g_steal_pointer(&batch);
}

static void classify(const struct request *request, struct call *call)
{
    g_autoptr(batch_t) batch = parse(request, call->fabric);

    batch_classify(batch, call);
}

static void answer(const struct request *request, const struct call *call,
                   struct reply *reply)
{
    g_autoptr(batch_t) batch = parse(request, call->fabric);

    if (batch) {
        json_t *results = json_array();

        batch_run(batch);
        for (unsigned i = 0; batch_at(batch, i); i++)
            json_array_append_new(results,
                                  json_boolean(!batch_at(batch, i)->failed));
        reply_json(reply, MHD_HTTP_OK, results);
    } else if (call->kind == CALL_READ &&
               g_str_equal(request->path, "/state")) {
        reply_json(reply, MHD_HTTP_OK, state(call->fabric));
    } else {
        refuse(reply, MHD_HTTP_BAD_REQUEST, "no such request, card or server");
    }
}

const struct front_end switchboard_front_end = {
    .name = "script",
    .base_path = "",
    .setting = "command=/usr/bin/example-fabric",
    .acts = true,
    .host_id = vendor_host_name,
    .classify = classify,
    .answer = answer,
    .refuse = refuse,
};
