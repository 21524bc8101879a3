/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * NEC's CDIM: its configuration manager and its layout apply, on one port.
 * "cdim" is the commercial product as CoHDI's client knows it, and "cdim-oss"
 * follows the open project's OpenAPI. A failed operation suspends its apply,
 * which then blocks all others until it is cancelled.
 */
#include "vendor.h"

#define BASE "/cdim/api/v1"

static bool has_adapters(const struct fabric *fabric)
{
    return fabric->front_end == &cdim_front_end;
}

static void fail(struct reply *reply, unsigned status, const char *code,
                 const char *message)
{
    reply_json(reply, status,
               json_pack("{ss ss}", "code", code, "message", message));
}

static void refuse(struct reply *reply, unsigned status, const char *message)
{
    fail(reply, status, "E40001", message);
}

static json_t *link_to(const char *type, const char *prefix,
                       const struct host *host)
{
    return host ? json_pack("[{ss ss+}]", "type", type, "deviceID", prefix,
                            host->name)
                : json_array();
}

/* Takes the id and the links. Returns the device's record, to add to. */
static json_t *add_resource(json_t *list, json_t *id, const char *type,
                            const struct host *host, json_t *links,
                            bool detected)
{
    json_t *record =
        json_pack("{so ss s{ss ss} so}", "deviceID", id, "type", type, "status",
                  "state", "Enabled", "health", "OK", "links", links);

    json_array_append_new(
        list, json_pack("{so s{sb} sb so}", "device", record, "annotation",
                        "available", true, "detected", detected, "nodeIDs",
                        host ? json_pack("[s]", host->name) : json_array()));
    return record;
}

static void add_adapter(json_t *list, const struct host *host, bool source)
{
    json_t *record =
        source
            ? add_resource(list, json_sprintf("eesv-%s", host->name),
                           "sourceFabricAdapter", host,
                           link_to("destinationFabricAdapter", "eeio-", host),
                           true)
            : add_resource(list, json_sprintf("eeio-%s", host->name),
                           "destinationFabricAdapter", host,
                           link_to("sourceFabricAdapter", "eesv-", host), true);

    json_object_set_new(record, "attribute",
                        json_pack("{s{ss}}", "deviceSpecificInformation",
                                  "status", source ? "eesv" : "eeio"));
}

static json_t *resources(const struct fabric *fabric)
{
    json_t *list = json_array();

    FOR_DEVICES (device, fabric) {
        json_t *record = add_resource(
            list, json_string(device->name),
            vendor_is_gpu(device) ? "GPU" : "storage", device->host,
            has_adapters(fabric)
                ? link_to("destinationFabricAdapter", "eeio-", device->host)
                : link_to("CPU", "cpu-", device->host),
            !device->dead);

        json_object_update_new(
            record,
            json_pack("{ss ss so so}", "model", device->model->type,
                      "deviceSwitchInfo", device->enclosure, "PCIeVendorId",
                      json_sprintf("%04x", device->model->vendor_id),
                      "PCIeDeviceId",
                      json_sprintf("%04x", device->model->device_id)));
    }
    FOR_HOSTS (host, fabric) {
        add_resource(list, json_sprintf("cpu-%s", host->name), "CPU", host,
                     json_array(), true);
        if (!has_adapters(fabric))
            continue;
        add_adapter(list, host, true);
        add_adapter(list, host, false);
    }
    return json_pack("{si so}", "count", (int)json_array_size(list),
                     "resources", list);
}

static bool add_procedure(struct batch *batch, const json_t *procedure)
{
    const bool adapters = has_adapters(batch->fabric);
    const char *operation = vendor_text(procedure, "operation");
    struct device *device = vendor_device(
        batch->fabric, vendor_text(procedure, adapters ? "destinationDeviceID"
                                                       : "targetDeviceID"));
    struct host *host = vendor_host(
        batch->fabric,
        adapters
            ? vendor_after(vendor_text(procedure, "sourceDeviceID"), "eeio-")
            : vendor_after(vendor_text(procedure, "targetCPUID"), "cpu-"));
    const bool attach = !g_strcmp0(operation, "connect");

    batch_add(batch, device, host, attach);
    return device && host && (attach || !g_strcmp0(operation, "disconnect")) &&
           json_is_array(json_object_get(procedure, "dependencies")) &&
           json_integer_value(json_object_get(procedure, "operationID")) ==
               batch->rewirings->len;
}

/* Returns NULL unless the request is a sound apply. */
static struct batch *parse(const struct request *request, struct fabric *fabric)
{
    g_autoptr(json_t) body = vendor_body(request);
    g_autoptr(batch_t) batch = batch_new(fabric);
    const json_t *procedures = json_object_get(body, "procedures");

    if (!vendor_is(request, "POST") || !json_is_array(procedures) ||
        !g_str_equal(request->path, BASE "/layout-apply"))
        return nullptr;
    for (size_t i = 0; i < json_array_size(procedures); i++)
        if (!add_procedure(batch, json_array_get(procedures, i)))
            return nullptr;
    return g_steal_pointer(&batch);
}

static void classify(const struct request *request, struct call *call)
{
    g_autoptr(batch_t) batch = parse(request, call->fabric);

    batch_classify(batch, call);
}

/* The fabric's state is the last apply that was cancelled while suspended. */
static const char *status_of(const struct batch *batch)
{
    const struct fabric *fabric = batch->fabric;

    if (!batch->done)
        return "IN_PROGRESS";
    if (!batch->failed)
        return "COMPLETED";
    return batch == batch_find(fabric, nullptr) && batch != fabric->state
               ? "SUSPENDED"
               : "FAILED";
}

static json_t *describe(const struct batch *batch, const char *id)
{
    json_t *results = json_array();

    for (unsigned i = 0; batch->done && batch_at(batch, i); i++) {
        const bool failed = batch_at(batch, i)->failed;

        json_array_append_new(
            results, json_pack("{si ss si so*}", "operationID", i + 1, "status",
                               failed ? "FAILED" : "COMPLETED", "statusCode",
                               failed ? 500 : 200, "responseBody",
                               failed ? json_pack("{ss ss}", "code",
                                                  "EF007BAS004", "message",
                                                  "the device did not respond")
                                      : nullptr));
    }
    return json_pack("{ss ss so}", "applyID", id, "status", status_of(batch),
                     "applyResult", results);
}

static void apply(const struct request *request, struct fabric *fabric,
                  struct reply *reply)
{
    g_autoptr(batch_t) batch = parse(request, fabric);
    const struct batch *last = batch_find(fabric, nullptr);

    if (!batch)
        refuse(reply, MHD_HTTP_BAD_REQUEST, "Invalid request body.");
    else if (last && !last->done)
        fail(reply, MHD_HTTP_CONFLICT, "E40010",
             "Already running. Cannot start multiple instances.");
    else if (last && g_str_equal(status_of(last), "SUSPENDED"))
        fail(reply, MHD_HTTP_CONFLICT, "E40027",
             "Suspended data exist. Please resume layoutapply.");
    else
        reply_json(reply, MHD_HTTP_ACCEPTED,
                   json_pack("{so}", "applyID",
                             json_sprintf("%010u", batch_start(g_steal_pointer(
                                                       &batch)))));
}

static void answer(const struct request *request, const struct call *call,
                   struct reply *reply)
{
    struct fabric *fabric = call->fabric;
    const char *id = vendor_after(request->path, BASE "/layout-apply/");
    struct batch *batch = id ? batch_find(fabric, id) : nullptr;

    if (batch && vendor_is(request, "PUT") &&
        !g_strcmp0(request_query(request, "action"), "cancel")) {
        if (g_str_equal(status_of(batch), "SUSPENDED"))
            fabric->state = batch;
        reply_json(reply, batch->done ? MHD_HTTP_OK : MHD_HTTP_ACCEPTED,
                   json_pack("{ss}", "status",
                             batch->done ? status_of(batch) : "CANCELING"));
    } else if (batch && call->kind == CALL_READ) {
        reply_json(reply, MHD_HTTP_OK, describe(batch, id));
    } else if (vendor_is(request, "POST")) {
        apply(request, fabric, reply);
    } else if (call->kind == CALL_READ &&
               g_str_equal(request->path, BASE "/resources") &&
               !g_strcmp0(request_query(request, "detail"), "true")) {
        reply_json(reply, MHD_HTTP_OK, resources(fabric));
    } else {
        refuse(reply, MHD_HTTP_NOT_FOUND, "no such resource");
    }
}

#define FRONT_END(api)                                                         \
    {.name = (api),                                                            \
     .driver = "cdim",                                                         \
     .base_path = BASE,                                                        \
     .acts = true,                                                             \
     .host_id = vendor_host_name,                                              \
     .classify = classify,                                                     \
     .answer = answer,                                                         \
     .refuse = refuse}

const struct front_end cdim_front_end = FRONT_END("cdim");
const struct front_end cdim_oss_front_end = FRONT_END("cdim-oss");
