/* SPDX-License-Identifier: GPL-2.0-or-later */
/* NEC's Composable Disaggregated Infrastructure Manager. One service lists the
 * resources, and another applies a layout: a list of operations, in the
 * background, one list at a time. An apply of hotgres's that has not ended is
 * cancelled, so that it neither blocks others nor is resumed later. */
#include "broker/fabric/http.h"

struct cdim {
    const struct fabric *fabric;
    struct http *resources, *layouts;
};

/* A host's note has "cpu" and, in the commercial product, "adapter". */
struct listing {
    struct fabric_inventory *inventory;
    json_t *hosts;   /* notes, by node */
    json_t *nodes;   /* by the id of a CPU or adapter */
    json_t *upwards; /* for each device, what it is linked to, or null */
};

static char *explain(const json_t *body)
{
    const char *code = reply_text(body, "code");

    return code ? g_strjoin(", ", code, reply_text(body, "message"), nullptr)
                : g_strdup(reply_text(body, "message"));
}

static void close_cdim(void *state)
{
    struct cdim *cdim = state;

    http_free(cdim->resources);
    http_free(cdim->layouts);
    g_free(cdim);
}

static void *open_cdim(struct fabric *fabric, GError **error)
{
    static const struct http_vendor vendor = {.explain = explain};
    const struct conf_fabric *section = fabric->section;
    struct cdim *cdim = g_new0(struct cdim, 1);

    cdim->fabric = fabric;
    cdim->resources = http_new(fabric, "url", section->url, &vendor, error);
    if (cdim->resources)
        cdim->layouts =
            http_new(fabric, "apply_url",
                     section->apply_url ? section->apply_url : section->url,
                     &vendor, error);
    if (cdim->layouts)
        return cdim;
    close_cdim(cdim);
    return nullptr;
}

static const char *linked(const json_t *device, const char *type)
{
    REPLY_EACH (link, json_object_get(device, "links"))
        if (reply_is(link, "type", type))
            return reply_text(link, "deviceID");
    return nullptr;
}

static char *problem_of(const json_t *resource)
{
    const json_t *status =
        json_object_get(json_object_get(resource, "device"), "status");

    if (json_is_false(json_object_get(resource, "detected")))
        return g_strdup("the manager does not detect it");
    if (json_is_false(json_object_get(json_object_get(resource, "annotation"),
                                      "available")))
        return g_strdup("it is marked as not available in the manager");
    if (!reply_is(status, "state", "Enabled") ||
        !reply_is(status, "health", "OK"))
        return g_strdup("the manager does not have it as enabled and healthy");
    return nullptr;
}

static void note_host(struct listing *listing, const char *node,
                      const char *key, const char *id)
{
    if (!node || !id)
        return;
    if (!json_object_get(listing->hosts, node))
        json_object_set_new(listing->hosts, node, json_object());
    json_t *note = json_object_get(listing->hosts, node);
    if (!json_object_get(note, key))
        json_object_set_new(note, key, json_string(id));
    json_object_set_new(listing->nodes, id, json_string(node));
}

static void add_gpu(struct listing *listing, const json_t *resource,
                    const char *node)
{
    static const char *const kinds[] = {"destinationFabricAdapter", "eeio",
                                        "CPU"};
    const json_t *record = json_object_get(resource, "device");
    const char *box = reply_text(record, "deviceSwitchInfo");
    struct fabric_device *device =
        fabric_add_device(listing->inventory, reply_text(record, "deviceID"));
    const char *upward = nullptr;

    for (size_t i = 0; !upward && i < G_N_ELEMENTS(kinds); i++)
        upward = linked(record, kinds[i]);
    json_array_append_new(listing->upwards,
                          upward ? json_string(upward) : json_null());
    device->pci_id = reply_pci_id(record, "PCIeVendorId", "PCIeDeviceId");
    device->problem = problem_of(resource);
    device->enclosure = box ? fabric_quote(box) : nullptr;
    if (json_array_size(json_object_get(resource, "nodeIDs")) > 1)
        device->host = g_strdup("several nodes");
    else if (node)
        device->host = fabric_quote(node);
}

static bool add_resource(void *data, const json_t *resource, GError **error)
{
    const json_t *record = json_object_get(resource, "device");
    const json_t *nodes = json_object_get(resource, "nodeIDs");
    const char *node = json_string_value(json_array_get(nodes, 0));
    const char *id = reply_text(record, "deviceID");

    if (!id || !reply_text(record, "type") || !json_is_array(nodes) ||
        (json_array_size(nodes) > 0 && !node))
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "a resource lacks deviceID, type or nodeIDs");
    if (reply_is(record, "type", "GPU"))
        add_gpu(data, resource, node);
    else if (reply_is(record, "type", "CPU"))
        note_host(data, node, "cpu", id);
    else if (reply_is(record, "type", "sourceFabricAdapter"))
        note_host(data, node, "adapter",
                  linked(record, "destinationFabricAdapter"));
    return true;
}

/* A device is unplugged only once it has neither a node nor a link. */
static void finish_listing(const struct listing *listing)
{
    const char *id = nullptr;
    json_t *note = nullptr;

    json_object_foreach (listing->hosts, id, note)
        fabric_add_host(listing->inventory, id)->note = json_incref(note);
    REPLY_EACH (upward, listing->upwards) {
        struct fabric_device *device =
            listing->inventory->devices->pdata[upward_index];

        if (device->host || !json_is_string(upward))
            continue;
        id = reply_text(listing->nodes, json_string_value(upward));
        device->host = fabric_quote(id ? id : "an adapter without a node");
    }
}

static bool list(void *state, struct fabric_inventory *inventory,
                 GError **error)
{
    const struct cdim *cdim = state;
    g_autoptr(json_t) hosts = json_object();
    g_autoptr(json_t) nodes = json_object();
    g_autoptr(json_t) upwards = json_array();
    struct listing listing = {inventory, hosts, nodes, upwards};
    struct reply_records records = {"resources", add_resource, &listing, 0};

    if (!http_get_records(cdim->resources, "/resources?detail=true", &records,
                          error))
        return false;
    inventory->portless = true;
    finish_listing(&listing);
    return records.count > 0 || fabric_fail(error, FABRIC_ERROR_DOWN,
                                            "the manager lists no resource");
}

/* The operations are numbered from 1. */
static json_t *layout_of(const GPtrArray *steps)
{
    json_t *procedures = json_array();

    for (unsigned i = 0; i < steps->len; i++) {
        const struct fabric_step *step = steps->pdata[i];
        const char *adapter = reply_text(step->host->note, "adapter");

        json_array_append_new(
            procedures,
            json_pack("{si ss s[] ss ss}", "operationID", (int)i + 1,
                      "operation", step->attach ? "connect" : "disconnect",
                      "dependencies",
                      adapter ? "sourceDeviceID" : "targetCPUID",
                      adapter ? adapter : reply_text(step->host->note, "cpu"),
                      adapter ? "destinationDeviceID" : "targetDeviceID",
                      step->device->id));
    }
    return json_pack("{so}", "procedures", procedures);
}

/* Returns the path of the apply, once no other is running. */
static char *submit(const struct cdim *cdim, const GPtrArray *steps,
                    GError **error)
{
    g_autoptr(json_t) layout = layout_of(steps);
    g_auto(http_call)
        call = {.method = "POST", .path = "/layout-apply", .body = layout};
    const int64_t since = g_get_monotonic_time();

    while (!http_send(cdim->layouts, &call, error)) {
        if (call.status == 409)
            (*error)->code = FABRIC_ERROR_DOWN;
        if (call.status != 409 || !reply_is(call.reply, "code", "E40010") ||
            !transaction_yield(cdim->fabric, steps, since, error))
            return nullptr;
    }
    const char *id = reply_text(call.reply, "applyID");
    if (id)
        return http_path("/layout-apply/{}", id);
    fabric_fail(error, FABRIC_ERROR_UNKNOWN, "the manager gave no applyID");
    return nullptr;
}

static bool has_ended(const http_call *poll)
{
    return reply_is(poll->reply, "status", "COMPLETED") ||
           reply_is(poll->reply, "status", "SUSPENDED") ||
           ((reply_is(poll->reply, "status", "FAILED") ||
             reply_is(poll->reply, "status", "CANCELED")) &&
            !reply_is(poll->reply, "rollbackStatus", "IN_PROGRESS"));
}

static bool cancel(const struct cdim *cdim, const char *apply, GError **error)
{
    g_autofree char *path = g_strconcat(apply, "?action=cancel", nullptr);

    return http_change(cdim->layouts, "PUT", path, nullptr, nullptr, error);
}

/* Only an operation that itself failed speaks against its device. */
static void read_result(const struct cdim *cdim, const json_t *apply,
                        int number, struct fabric_step *step)
{
    const json_t *own = nullptr;

    REPLY_EACH (result, json_object_get(apply, "applyResult"))
        if (reply_number(result, "operationID") == number)
            own = result;
    if (reply_is(own, "status", "FAILED"))
        http_fail(cdim->layouts, json_object_get(own, "responseBody"),
                  FABRIC_ERROR_REFUSED, &step->error);
    else if (!reply_is(own, "status", "COMPLETED") ||
             reply_text(apply, "rollbackStatus"))
        fabric_fail(&step->error,
                    own ? FABRIC_ERROR_DOWN : FABRIC_ERROR_UNKNOWN,
                    "it was not completed");
    g_prefix_error(&step->error,
                   "the layout apply of %s failed: ", step->device->id);
}

static bool send_steps(void *state, const GPtrArray *steps, GError **error)
{
    const struct cdim *cdim = state;
    g_autofree char *apply = submit(cdim, steps, error);
    g_auto(http_call) poll = {.path = apply};

    if (!apply)
        return false;
    if (!http_await(cdim->layouts, &poll, has_ended, error)) {
        cancel(cdim, apply, nullptr);
        return false;
    }
    if (reply_is(poll.reply, "status", "COMPLETED"))
        return true;
    if (reply_is(poll.reply, "status", "SUSPENDED") &&
        !cancel(cdim, apply, error)) {
        g_prefix_error(error, "the layout apply is suspended: ");
        return fabric_doubt(error);
    }
    for (unsigned i = 0; i < steps->len; i++)
        read_result(cdim, poll.reply, (int)i + 1, steps->pdata[i]);
    return true;
}

const struct fabric_driver cdim_driver = {
    .name = "cdim",
    .keys = HTTP_KEYS | FABRIC_KEY_APPLY_URL,
    .open = open_cdim,
    .close = close_cdim,
    .list = list,
    .send = send_steps,
    .scope = FABRIC_SCOPE_ALL,
};
